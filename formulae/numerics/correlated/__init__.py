"""Regression with errors that are correlated within groups."""
