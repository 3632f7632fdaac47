"""`gee` and `gls`: correlated responses, without random effects."""
