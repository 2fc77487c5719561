# Rscript bglr_bayes_b.R PREFIX OUT: BayesB and ridge predictions for everyone in a PLINK fileset,
# from the outcomes in its .fam.
suppressMessages(library(BGLR))
arguments <- commandArgs(TRUE)
fam <- read.table(paste0(arguments[1], ".fam"))
bed <- read_bed(
  paste0(arguments[1], ".bed"), paste0(arguments[1], ".bim"), paste0(arguments[1], ".fam")
)
calls <- matrix(c(2, 1, NA, 0)[bed$x + 1], nrow(fam))
calls <- scale(calls[, abs(colMeans(calls, na.rm = TRUE) / 2 - 0.5) <= 0.49], scale = FALSE)
calls[is.na(calls)] <- 0
known <- !is.na(fam$V6)
fit <- function(term, rows) {
  set.seed(1)
  BGLR(fam$V6[rows], ETA = list(term), nIter = 3000, burnIn = 500, verbose = FALSE,
       saveAt = file.path(tempdir(), "bglr"))
}
bayes_b <- calls %*% fit(list(X = calls[known, ], model = "BayesB"), known)$ETA[[1]]$b
ridge <- fit(list(K = tcrossprod(calls) / ncol(calls), model = "RKHS"), TRUE)$yHat
write.csv(data.frame(bayes_b, ridge), arguments[2], row.names = FALSE)
