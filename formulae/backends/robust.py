"""The choice of a covariance."""

from formulae.core.covariance import Covariance, CovType

__all__ = ["CovType", "Covariance"]
