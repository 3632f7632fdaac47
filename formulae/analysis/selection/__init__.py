"""Choosing among the submodels of one fit: stepwise, a term at a time, or by best subsets."""
