"""Rows as the solvers see them: the design that is never built, its sources and its folds."""
