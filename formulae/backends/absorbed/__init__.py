"""Least squares and generalised linear models with factors absorbed after a bar."""
