"""Checks of what a fit assumes."""
