"""Generalised linear models, the negative binomial among them."""
