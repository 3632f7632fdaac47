"""Smoothers that follow the nearby rows: LOESS, kernel smoothing and kernel ridge regression."""
