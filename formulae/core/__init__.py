"""What every model shares: estimates, their covariances, and the protocols that fits follow."""
