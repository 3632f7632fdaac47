"""The records that the fits of several back ends hold."""

from formulae.core.estimates import Estimates
from formulae.core.search import Steps
from formulae.fits.saving.schema import Pairs, Record
from formulae.numerics.inference.bias_reduced import Satterthwaite
from formulae.numerics.linear.centring import Centring
from formulae.numerics.linear.least_squares import Solution
from formulae.numerics.linear.triangular import CholeskyFactor

CENTRING = Record(Centring, "centres", "steps", "coarseness", "response", "constant")
_ESTIMATES = Record(
    Estimates,
    *("names", "equations", "columns", "scale", "df", "kept", "clusters"),
    *("null_direction", "unbounded", "unsupported", "confounded"),
    coefficients="coef",
    covariance_root="root",
    terms=("terms", Pairs()),
    satterthwaite=("satterthwaite", Record(Satterthwaite, "bread", "own", "left", "right")),
)
ESTIMATES = _ESTIMATES.extended(centring=("centring", CENTRING), centred=("of_centred", _ESTIMATES))
STEPS = Record(Steps, "title", "moves", "columns")
CHOLESKY = Record(CholeskyFactor, "inverse", "kept", factor="matrix")

_UNCENTRED = Record(
    Solution,
    *("effects", "rss", "converged"),
    coefficients="coef",
    cholesky=("root", CHOLESKY),
    column_norms="norms",
)
LEAST_SQUARES = _UNCENTRED.extended(
    centring=("centring", CENTRING), centred=("of_centred", _UNCENTRED)
)
