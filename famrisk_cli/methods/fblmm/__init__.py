"""FBLMM: selected variants and regions, kinship and household, by variational Bayes."""
