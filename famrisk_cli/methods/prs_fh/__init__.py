"""PRS-FH (Hujoel et al. 2022): risk from scores, family history and covariates."""
