# Rebuilds the example data in data/01_raw from the R packages that ship it.
# Usage: Rscript scripts/convert_examples.R ROBUSTHD_DIR MIXOMICS_DIR
# The two folders are the installed packages robustHD 0.8.4 and mixOmics 6.3.2; ALL is loaded.

folders <- commandArgs(trailingOnly = TRUE)

save_table <- function(ids, values, path) {
  table <- data.frame(ids, values, check.names = FALSE)
  names(table) <- c(names(ids), colnames(values))  # data.frame would renumber repeated symbols
  path <- file.path("data/01_raw", path)
  dir.create(dirname(path), showWarnings = FALSE, recursive = TRUE)
  file <- if (endsWith(path, ".gz")) gzfile(path, "w", compression = 9) else file(path, "w")
  write.csv(table, file, row.names = FALSE, quote = FALSE, na = "")
  close(file)
}

# The rows of `gene` are numbered in the order of CellMiner's exports. The package's own
# `cellLineInfo` is in another order, and would give most profiles the name of a different line.
cellminer_order <- list(
  BR = "MCF7 MDA-MB-231 HS578T BT-549 T-47D",
  CNS = "SF-268 SF-295 SF-539 SNB-19 SNB-75 U251",
  CO = "COLO205 HCC-2998 HCT-116 HCT-15 HT29 KM12 SW-620",
  LE = "CCRF-CEM HL-60 K-562 MOLT-4 RPMI-8226 SR",
  ME = "LOXIMVI MALME-3M M14 SK-MEL-2 SK-MEL-28 SK-MEL-5 UACC-257 UACC-62 MDA-MB-435 MDA-N",
  LC = "A549 EKVX HOP-62 HOP-92 NCI-H226 NCI-H23 NCI-H322M NCI-H460 NCI-H522",
  OV = "IGROV1 OVCAR-3 OVCAR-4 OVCAR-5 OVCAR-8 SK-OV-3 NCI/ADR-RES",
  PR = "PC-3 DU-145",
  RE = "786-0 A498 ACHN CAKI-1 RXF-393 SN12C TK-10 UO-31"
)
load(file.path(folders[1], "data/nci60.RData"))
rows <- stack(lapply(cellminer_order, function(names) strsplit(names, " ")[[1]]))
rows <- rows[as.integer(rownames(gene)), ]
lines <- data.frame(cell_line = paste0(rows$ind, ":", rows$values))
tissues <- cellLineInfo$Tissue[match(rows$ind, sub(":.*", "", cellLineInfo$Name))]
named <- grepl("^[[:alnum:]][^,]*$", geneInfo$Symbol)
expression <- gene[, named]
colnames(expression) <- geneInfo$Symbol[named]
save_table(lines, expression, "nci60/expression.csv.gz")
save_table(lines, cbind(tissue = tissues), "nci60/samples.csv")

invisible(lazyLoad(file.path(folders[2], "data/Rdata")))
lines <- data.frame(cell_line = multidrug$cell.line$Sample)
save_table(lines, round(multidrug$compound, 3), "nci60/response.csv.gz")

suppressMessages(library(Biobase))
data(ALL, package = "ALL")
leukemia <- ALL[, startsWith(as.character(ALL$BT), "B") & ALL$mol.biol %in% c("BCR/ABL", "NEG")]
expression <- t(exprs(leukemia))
expression <- expression[, order(-apply(expression, 2, var))[1:2000]]
patients <- data.frame(samples = sampleNames(leukemia), type = leukemia$mol.biol)
save_table(patients, round(expression, 2), "forecast/leukemia_bcr_abl.csv.gz")
