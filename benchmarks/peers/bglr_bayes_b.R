# Rscript bglr_bayes_b.R PREFIX OUT: BayesB, with BGLR's defaults, on the outcomes in a PLINK
# fileset's .fam. Writes everyone's prediction.
suppressMessages(library(BGLR))
arguments <- commandArgs(TRUE)
files <- paste0(arguments[1], c(".bed", ".bim", ".fam"))
outcome <- read.table(files[3])$V6
known <- !is.na(outcome)
calls <- matrix(c(2, 1, NA, 0)[read_bed(files[1], files[2], files[3])$x + 1], length(outcome))
calls <- calls[, abs(colMeans(calls[known, ], na.rm = TRUE) / 2 - 0.5) <= 0.49]
calls <- sweep(calls, 2, colMeans(calls[known, ], na.rm = TRUE))
calls[is.na(calls)] <- 0
set.seed(1)
fit <- BGLR(outcome[known], ETA = list(list(X = calls[known, ], model = "BayesB")),
            verbose = FALSE, saveAt = file.path(tempdir(), "bglr"))
write.csv(data.frame(bayes_b = calls %*% fit$ETA[[1]]$b), arguments[2], row.names = FALSE)
