"""The classes that a saved file may hold, under the names that it calls them.

These names and the classes' fields are the format. To change one, raise `VERSION` in files.py and
migrate the older files there.
"""

from formulae.backends import bayes, linear
from formulae.backends.additive import fit as additive_fit
from formulae.backends.additive.model import GAMModel
from formulae.backends.coefficients import Estimates
from formulae.backends.likelihood import multinomial, negative_binomial
from formulae.backends.likelihood.fit import GLMFit
from formulae.backends.likelihood.model import GLMModel
from formulae.backends.likelihood.outcome import UnsettledEstimates
from formulae.backends.likelihood.response import Totals
from formulae.backends.nonlinear.fit import CurveEstimates, NonlinearFit
from formulae.backends.nonlinear.model import NonlinearModel
from formulae.backends.shrinkage.fit import ShrinkageFit
from formulae.backends.shrinkage.model import ShrinkageModel
from formulae.backends.shrinkage.options import Tuning
from formulae.backends.steps import Steps
from formulae.design import radial, smooths, splines, transforms
from formulae.design.contrasts import Contrast
from formulae.design.curve import CurveRecipe
from formulae.design.learning import Dropped, Recipe
from formulae.design.variables import Variable
from formulae.numerics.centring import Centring
from formulae.numerics.curves import Step
from formulae.numerics.glm.irls import Optimum
from formulae.numerics.least_squares import Solution
from formulae.numerics.penalised.tuning import Path
from formulae.numerics.triangular import Root

FITS: dict[str, type] = {
    "linear fit": linear.LinearFit,
    "bayes fit": bayes.BayesFit,
    "glm fit": GLMFit,
    "negative binomial fit": negative_binomial.NegativeBinomialFit,
    "multinomial fit": multinomial.MultinomialFit,
    "nonlinear fit": NonlinearFit,
    "shrinkage fit": ShrinkageFit,
    "gam fit": additive_fit.GAMFit,
}

RECORDS: dict[str, type] = {
    **FITS,
    "linear model": linear.LinearModel,
    "bayes model": bayes.BayesModel,
    "glm model": GLMModel,
    "negative binomial model": negative_binomial.NegativeBinomialModel,
    "multinomial model": multinomial.MultinomialModel,
    "nonlinear model": NonlinearModel,
    "shrinkage model": ShrinkageModel,
    "gam model": GAMModel,
    # What fits hold
    "estimates": Estimates,
    "unsettled estimates": UnsettledEstimates,
    "class estimates": multinomial.ClassEstimates,
    "curve estimates": CurveEstimates,
    "curve step": Step,
    "solution": Solution,
    "centring": Centring,
    "root": Root,
    "optimum": Optimum,
    "totals": Totals,
    "steps": Steps,
    "tuning": Tuning,
    "path": Path,
    "gam figures": additive_fit.Overall,
    "smooth figures": additive_fit.SmoothFigures,
    # What samples hold
    "recipe": Recipe,
    "curve recipe": CurveRecipe,
    "dropped": Dropped,
    "variable": Variable,
    "contrast": Contrast,
    "scale": transforms.Scale,
    "center": transforms.Center,
    "standardize": transforms.Standardize,
    "poly": transforms.Poly,
    "cut": transforms.Cut,
    "bs": splines.BSpline,
    "ns": splines.NaturalSpline,
    "cr": splines.CubicSpline,
    "cc": splines.CyclicSpline,
    "rbf": radial.RadialBasis,
    "s": smooths.Smooth,
    "te": smooths.TensorSmooth,
}

# Cached properties that come from the rows, and so are saved beside the fields.
FROM_ROWS = ("residual_quartiles", "null_deviance", "llnull", "llr")

# Fields that are left at their defaults: a search names unused columns, and needs the rows, and
# no back end with coefficients keeps missing predictors.
UNSAVED = ("search", "keep_missing")
