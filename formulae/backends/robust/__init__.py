"""Regressions that resist outliers: quantiles, and M- and MM-estimators."""
