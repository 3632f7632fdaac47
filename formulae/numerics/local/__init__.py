"""Fits that are made afresh around each point: local polynomials and kernel expansions."""
