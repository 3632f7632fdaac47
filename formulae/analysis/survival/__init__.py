"""Survival curves, and the checks of a model of censored times."""
