"""Covariances, tests, intervals and the distributions behind them."""
