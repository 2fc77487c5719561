"""The mixture-of-normals score of BOLT-LMM (Loh et al. 2015), with a wider choice of priors."""
