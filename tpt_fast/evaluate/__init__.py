"""Accuracy, calibration and time of several methods on labelled pictures."""
