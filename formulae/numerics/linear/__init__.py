"""Least squares, from the pass over the rows to the solution."""
