# Usage: bigstatsr_lasso.R PREFIX TABLE CORES WEIGHTS
# Fits bigstatsr's penalised regression with five folds and its defaults to the table's y.
# Writes a weight per copy of the .bim's first allele, and prints the seconds of the fit alone.
# A dependency runs scontrol as it loads, which would search DNS for a cluster if it had no file.
Sys.setenv(SLURM_CONF = nullfile())
suppressPackageStartupMessages(library(bigsnpr))
arguments <- commandArgs(trailingOnly = TRUE)
cores <- as.integer(arguments[3])
options(bigstatsr.check.parallel.blas = FALSE)
set.seed(1)

converted <- snp_attach(snp_readBed(paste0(arguments[1], ".bed"), tempfile()))
calls <- snp_fastImputeSimple(converted$genotypes, "mean2")
people <- read.delim(arguments[2])
outcome <- people[match(converted$fam$sample.ID, people$IID), "y"]
regression <- if (all(outcome %in% 0:1)) big_spLogReg else big_spLinReg

seconds <- system.time(fit <- regression(calls, outcome, K = 5, ncores = cores))[["elapsed"]]
weights <- numeric(ncol(calls))
weights[attr(fit, "ind.col")] <- summary(fit, best.only = TRUE)$beta[[1]]
writeLines(format(weights, digits = 12), arguments[4])
print(summary(fit))
cat("Seconds of fitting:", seconds, "\n")
