# R's side of the comparison with camera in blocks.py, which writes the files that this reads.
n_samples <- as.integer(commandArgs(trailingOnly = TRUE)[1])
read_columns <- function(name) matrix(readBin(name, "double", file.size(name) / 8), ncol = n_samples)
genes <- read_columns("genes")
outcomes <- read_columns("outcomes")
sets <- lapply(strsplit(readLines("sets"), " "), as.integer)
p_values <- sapply(c(0.01, NA), function(correlation) {
  apply(outcomes, 1, function(y) {
    limma::camera(genes, sets, cbind(1, y), inter.gene.cor = correlation, sort = FALSE)$PValue
  })
})
writeBin(as.vector(p_values), "p_values")
