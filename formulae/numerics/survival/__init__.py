"""Risk sets, and the likelihoods, curves and rank statistics that are sums over them."""
