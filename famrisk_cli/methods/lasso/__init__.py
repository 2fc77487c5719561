"""LASSO and elastic-net scores; docs/methods/lasso.md has the formulas."""
