# Writes the simulated survival input of the tests, and what glmnet and survival make of it.
# Run in tests/data. survival_reference.py then adds the values of scikit-survival.
library(glmnet)
library(survival)
set.seed(1)
n <- 70
x <- round(matrix(rnorm(n * 90), n) + rnorm(n) %o% rnorm(90, sd = 0.5), 2)
colnames(x) <- paste0("g_", seq_len(ncol(x)))
ends <- cbind(rexp(n, exp(x[, 1] - x[, 2] + x[, 3] / 2)), rexp(n, 0.4))
time <- round(apply(ends, 1, min), 1) + 0.1
event <- as.integer(ends[, 1] < ends[, 2])
fold <- rep_len(1:5, n)
write.csv(data.frame(time, event, fold, x), "input_survival.csv", row.names = FALSE)
y <- Surv(time, event)
path <- function(alpha) {
  fit <- cv.glmnet(x, y, family = "cox", alpha = alpha, foldid = fold, thresh = 1e-13, nlambda = 30)
  kept <- seq_len(min(20, length(fit$lambda)))
  list(lambda = fit$lambda[kept], cvm = fit$cvm[kept], best = fit$lambda.min,
       coefficients = t(as.matrix(fit$glmnet.fit$beta))[kept, ])
}
plain <- coxph(y ~ x[, 1:3], ties = "breslow")
values <- list(
  ridge = path(0), elastic_net = path(0.5), coefficients = unname(coef(plain)),
  martingale = unname(residuals(plain)),
  harrell = concordance(y ~ round(x[, 1]), reverse = TRUE)$concordance,
  kaplan_meier = summary(survfit(y ~ 1), times = c(0.2, 0.5, 1, 2))$surv
)
jsonlite::write_json(values, "survival.json", digits = 7, auto_unbox = TRUE)
