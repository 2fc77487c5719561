"""Risk given every informative relative, with their ages and scores."""
