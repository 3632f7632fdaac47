"""Generalised linear models on arrays: links, families, and the loop that fits them."""
