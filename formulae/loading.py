"""Opening a saved fit."""

import math
import os
from dataclasses import replace
from typing import Any

from formulae.backends.absorbed.linear import AbsorbedLinearFit
from formulae.backends.additive.fit import GAMFit
from formulae.backends.additive.model import GAMModel
from formulae.backends.bayes import BayesFit, BayesModel
from formulae.backends.correlated.gee import GEEFit, GEEModel
from formulae.backends.correlated.gls import GLSFit, GLSModel
from formulae.backends.glm.absorbed import AbsorbedGLMFit
from formulae.backends.glm.fit import GLMFit
from formulae.backends.glm.model import GLMModel
from formulae.backends.glm.negative_binomial import (
    AbsorbedNegativeBinomialFit,
    NegativeBinomialFit,
    NegativeBinomialModel,
)
from formulae.backends.instruments.fit import AbsorbedIVFit, IVFit
from formulae.backends.instruments.model import IVModel
from formulae.backends.linear import LinearFit, LinearModel
from formulae.backends.mixed.glm import MixedGLMModel
from formulae.backends.mixed.glm_fit import MixedGLMFit
from formulae.backends.mixed.linear import LinearMixedModel
from formulae.backends.mixed.linear_fit import LinearMixedFit
from formulae.backends.multinomial import MultinomialFit, MultinomialModel
from formulae.backends.multivariate.classifier_fit import ClassifierFit, LDAFit, NaiveBayesFit
from formulae.backends.multivariate.classifiers import DiscriminantModel, NaiveBayesModel
from formulae.backends.multivariate.pca import PCAFit, PCAModel
from formulae.backends.multivariate.regression import ReducedFit, ReducedModel
from formulae.backends.nonlinear.fit import NonlinearFit
from formulae.backends.nonlinear.model import NonlinearModel
from formulae.backends.robust.quantreg import QuantileFit, QuantileModel
from formulae.backends.robust.rlm import RobustFit, RobustModel
from formulae.backends.shrinkage.fit import ShrinkageFit
from formulae.backends.shrinkage.model import ShrinkageModel
from formulae.backends.survival.conditional import ConditionalLogitFit, ConditionalLogitModel
from formulae.backends.survival.cox import CoxFit, CoxModel
from formulae.backends.survival.kaplan_meier import KaplanMeierFit, KaplanMeierModel
from formulae.design.options import Functions
from formulae.errors import DataError, FormulaError
from formulae.fits.model import Model
from formulae.fits.saving.files import read_file, shared_fields
from formulae.fits.saving.migration import from_version_1, keep_likelihood_ratio
from formulae.fits.saving.samples import sample_from_state
from formulae.fits.saving.schema import State
from formulae.fits.saving.values import decode
from formulae.registry import BACKENDS, take_options

_BUILT_IN: dict[str, tuple[type[Model], Any]] = {
    **dict.fromkeys(("ols", "wls"), (LinearModel, LinearFit)),
    **dict.fromkeys(("glm", "logit", "probit", "poisson"), (GLMModel, GLMFit)),
    **dict.fromkeys(("ridge", "lasso", "elastic_net"), (ShrinkageModel, ShrinkageFit)),
    "iv": (IVModel, IVFit),
    "negativebinomial": (NegativeBinomialModel, NegativeBinomialFit),
    "mixedlm": (LinearMixedModel, LinearMixedFit),
    "mixedglm": (MixedGLMModel, MixedGLMFit),
    "gee": (GEEModel, GEEFit),
    "gls": (GLSModel, GLSFit),
    "mnlogit": (MultinomialModel, MultinomialFit),
    "bayes_ols": (BayesModel, BayesFit),
    "quantreg": (QuantileModel, QuantileFit),
    "rlm": (RobustModel, RobustFit),
    "lda": (DiscriminantModel, LDAFit),
    "qda": (DiscriminantModel, ClassifierFit),
    "naive_bayes": (NaiveBayesModel, NaiveBayesFit),
    "pca": (PCAModel, PCAFit),
    **dict.fromkeys(("pcr", "pls"), (ReducedModel, ReducedFit)),
    "nls": (NonlinearModel, NonlinearFit),
    "conditional_logit": (ConditionalLogitModel, ConditionalLogitFit),
    "coxph": (CoxModel, CoxFit),
    "kaplan_meier": (KaplanMeierModel, KaplanMeierFit),
    "gam": (GAMModel, GAMFit),
}
_ABSORBING = {
    LinearFit: AbsorbedLinearFit,
    GLMFit: AbsorbedGLMFit,
    NegativeBinomialFit: AbsorbedNegativeBinomialFit,
    IVFit: AbsorbedIVFit,
}


def load(path: str | os.PathLike[str], *, functions: Functions = None) -> Any:
    """Open a fit that `fit.save` wrote. No code in the file is run.

    The fit gives the same summary, predictions and intervals as before. It has no rows, so what
    needs them, such as `resid` or `update`, is refused.

    Parameters
    ----------
    path : str or path
    functions : dict, optional
        Any functions of your own that the formula calls, by name.

    Returns
    -------
    Fit

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import formulae as fm
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "line.json")
    ...     fm.ols("mpg ~ wt", fm.datasets.load("mtcars")).fit().save(path)
    ...     fm.load(path).predict({"wt": [3]}).round(2).tolist()
    [21.25]
    """
    version, contents = read_file(path)
    try:
        saved = from_version_1(contents, functions) if version == 1 else decode(contents)
        fit = _restored(saved, functions)
        vars(fit)["max_leverage"] = float(saved.get("max_leverage", math.inf))
        if version == 1:
            keep_likelihood_ratio(fit)
        str(fit.summary())  # a file with a part missing or amiss fails now, not on first use
    except (DataError, FormulaError):
        raise
    except Exception as error:
        raise DataError(f"{path} is damaged: {error}.") from error
    return fit


def _restored(saved: State, functions: Functions) -> Any:
    backend = saved["backend"]
    settings = saved["settings"]
    sample = sample_from_state(saved["sample"], functions)
    if not saved["registered"]:
        model_class, fit_class = _BUILT_IN[backend]
        if sample.blueprint.formula.absorbed_parts:
            fit_class = _ABSORBING.get(fit_class, fit_class)
        model = fit_class.saved_settings.build(
            model_class, settings, backend=backend, sample=sample
        )
        return fit_class.from_state(model, saved["state"], **shared_fields(saved))
    if (constructor := BACKENDS.get(backend)) is None:
        raise DataError(
            f"The model needs the back end `{backend}`: call fm.register_backend first."
        )
    keywords = take_options(dict(settings), constructor, leaving=settings)
    model = constructor(sample.recipe.formula, sample, **keywords)
    # A constructor may derive a field from its keywords, and the fit's own value must stand.
    model = replace(model, sample=sample, **settings)
    return model.from_state(saved["state"], **shared_fields(saved))
