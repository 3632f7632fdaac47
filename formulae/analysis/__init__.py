"""Functions of fits: tests, comparisons, selection and tables."""
