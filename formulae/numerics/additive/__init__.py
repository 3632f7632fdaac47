"""Additive models: penalised fits whose smoothness is chosen by REML, and their inference."""
