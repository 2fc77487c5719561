"""Polygenic scores: from matched weights to sums."""
