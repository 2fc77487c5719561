# Usage: Rscript glm_folds.R TABLE OUT THREADS
# Fits the four logistic models on everyone and on each fold's training people, and prints the
# seconds that this took. Reading and writing are not timed.
arguments <- commandArgs(trailingOnly = TRUE)
people <- data.table::fread(arguments[1], data.table = FALSE)
covariates <- c("age", "sex", "bmi", paste0("PC", 1:20))
history <- c("mother", "father", "sibling", "n_siblings")
models <- list(
  covariates = covariates,
  prs = c(covariates, "score"),
  fh_log = c(covariates, history),
  prs_fh_log = c(covariates, history, "score")
)

# Fold 0 holds nobody out.
held_out_risks <- function(fold) {
  training <- people[people$fold != fold, ]
  held_out <- people[people$fold == fold, ]
  risks <- lapply(models, function(terms) {
    fit <- glm(reformulate(terms, "status"), binomial(), training)
    if (fold > 0) predict(fit, held_out, type = "response") else numeric()
  })
  data.frame(IID = held_out$IID, risks)
}

seconds <- system.time(
  risks <- parallel::mclapply(0:max(people$fold), held_out_risks, mc.cores = as.integer(arguments[3]))
)[["elapsed"]]
data.table::fwrite(data.table::rbindlist(risks), arguments[2], sep = "\t")
cat(seconds, "\n")
