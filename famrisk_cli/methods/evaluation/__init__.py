"""Accuracy and calibration of scores and risks, with jackknife errors."""
