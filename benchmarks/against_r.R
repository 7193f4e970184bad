# R's side of against_r.py, which writes the files that this reads.
suppressMessages({
  for (name in c("igraph", "psych", "randomForest", "e1071", "MASS", "class", "affy", "makecdfenv")) {
    library(name, character.only = TRUE)
  }
})
clock <- function(task, work) cat("\ntime", task, sum(system.time(work)[1:2]), "\n")
data <- as.matrix(read.table("data.txt"))
y <- factor(data[, 1])
x <- data[, -1]

clock("characteristics", {
  tests <- apply(x, 2, function(gene) unlist(t.test(gene ~ y, var.equal = TRUE)[c(1, 3)]))
  list(describe(tests[1, ]), quantile(tests[1, ], 0.9 + 0:4 / 50), p.adjust(tests[2, ], "BH"))
  g <- graph_from_adjacency_matrix(abs(cor(x)) >= 0.5, "undirected", diag = FALSE)
  list(
    components(g), diameter(g), mean_distance(g), transitivity(g), transitivity(g, "local"),
    assortativity_degree(g), centr_degree(g), centr_betw(g), coreness(g)
  )
  lapply(2:4, function(k) kmeans(x, k, nstart = 20))
})

clock("classifiers", {
  folds <- sample(rep_len(1:10, length(y)))
  for (fold in 1:10) {
    train <- folds != fold
    predict(randomForest(x[train, ], y[train]), x[!train, ])
    predict(svm(x[train, ], y[train]), x[!train, ])
    predict(suppressWarnings(lda(x[train, ], y[train])), x[!train, ])
    knn(x[train, ], x[!train, ], y[train], k = 5)
  }
})

clock("mas5", {
  layout <- make.cdf.env("chip.cdf", verbose = FALSE)
  mas5(ReadAffy(filenames = "chip.CEL", cdfname = "layout"), sc = 100, verbose = FALSE)
})
