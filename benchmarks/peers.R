# R's side of peers.py, which writes the files that this reads.
arguments <- commandArgs(trailingOnly = TRUE)
package <- arguments[1]
learner <- arguments[2]
is_regression <- arguments[3] == "regression"
is_survival <- arguments[3] == "survival"
n_genes <- as.integer(arguments[4])
n_trees <- as.integer(arguments[5])
n_penalties <- as.integer(arguments[6])
seconds_of_repeats <- as.numeric(arguments[7])
suppressMessages(library(package, character.only = TRUE))

numbers <- function(name) readBin(name, "double", file.size(name) / 8)
genes <- function(name) {
  matrix(numbers(name), ncol = n_genes, byrow = TRUE, dimnames = list(NULL, paste0("g", 1:n_genes)))
}
x <- genes("X")
test <- genes("test")
folds <- numbers("inner_folds") + 1
y <- if (is_regression) numbers("y") else factor(numbers("y"))
if (is_survival) y <- survival::Surv(abs(numbers("y")), numbers("y") > 0)

tuned_svm <- function() {
  scaled <- scale(x)
  new <- scale(test, attr(scaled, "scaled:center"), attr(scaled, "scaled:scale"))
  target <- if (is_regression) (y - mean(y)) / sd(y) else y
  fit <- function(value, rows) {
    settings <- if (is_regression) {
      list(epsilon = value)
    } else {
      list(cost = value, class.weights = 1 / table(y[rows]))
    }
    do.call(svm, c(list(scaled[rows, ], target[rows], scale = FALSE, fitted = FALSE), settings))
  }
  loss <- function(value, fold) {
    predicted <- predict(fit(value, folds != fold), scaled[folds == fold, , drop = FALSE])
    truth <- target[folds == fold]
    if (is_regression) sum((predicted - truth)^2) else sum(predicted != truth)
  }
  grid <- if (is_regression) c(0.1, 0.2) else c(4, 8, 16)
  losses <- sapply(grid, function(value) sum(sapply(unique(folds), loss, value = value)))
  predicted <- predict(fit(grid[which.min(losses)], folds > 0), new)
  if (is_regression) predicted * sd(y) + mean(y) else predicted
}

cox_path <- function() {
  is_ridge <- learner == "ridge"  # for which beatnull fits a quarter of the penalties
  fit <- suppressWarnings(cv.glmnet(
    x, y,
    family = "cox", alpha = if (is_ridge) 0 else 0.5, foldid = folds,
    nlambda = max(2, n_penalties %/% if (is_ridge) 4 else 1)
  ))
  predict(fit, test, s = "lambda.min")
}

survival_forest <- function() {
  # Rank statistics are ranger's fastest rule that tries every cut, and the nearest to beatnull's.
  fit <- ranger(
    x = x, y = y, num.trees = n_trees, splitrule = "maxstat", oob.error = FALSE, num.threads = 1,
    verbose = FALSE
  )
  rowSums(predict(fit, test, num.threads = 1)$chf)
}

path <- function() {
  fit <- suppressWarnings(cv.glmnet(
    x, y,
    family = if (is_regression) "gaussian" else "binomial",
    alpha = if (is_regression) 0.5 else 1, nlambda = n_penalties, foldid = folds
  ))
  predict(fit, test, type = if (is_regression) "link" else "class")
}

fast_forest <- function() {
  mtry <- max(1, floor(if (is_regression) n_genes / 3 else sqrt(n_genes)))
  fit <- ranger(
    x = x, y = y, num.trees = n_trees, mtry = mtry, oob.error = FALSE, num.threads = 1,
    verbose = FALSE
  )
  predict(fit, test, num.threads = 1)$predictions
}

work <- switch(package,
  e1071 = tuned_svm,
  glmnet = if (is_survival) cox_path else path,
  ranger = if (is_survival) survival_forest else fast_forest,
  randomForest = function() randomForest(x, y, xtest = test, ntree = n_trees)$test$predicted,
  stats = function() predict(prcomp(x, rank. = 5), test)
)
set.seed(0)
invisible(gc())
cat("loaded\n")
flush(stdout())
times <- c()
while (sum(times) < seconds_of_repeats) {
  times <- c(times, sum(system.time(predicted <- work(), gcFirst = FALSE)[1:2]))
}
writeBin(c(max(min(times), 0.001), as.numeric(as.character(predicted))), "result")
