"""The genotype matrix, its streamer and the allele matcher."""
