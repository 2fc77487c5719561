"""Machine-code loops, compiled from Python by numba."""
