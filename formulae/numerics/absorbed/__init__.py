"""Absorbed factors: partialling them out of columns, and the fits that rest on that."""
