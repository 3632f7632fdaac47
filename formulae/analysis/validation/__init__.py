"""Judging any models of one response by their errors on rows that they were not fitted to."""
