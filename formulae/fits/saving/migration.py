"""Files of version 1, which formulae 0.1.0 wrote, as the state of version 2.

Version 1 nests records, each `{"kind": {"field": value}}`. Its plain values have the tags of
version 2, without the `$`.
"""

from typing import Any

import numpy as np

from formulae.core.estimates import along
from formulae.core.protocols import HasNullModel, supplies
from formulae.design.blueprint import Blueprint
from formulae.design.expressions.methods import STORED_UNIT
from formulae.design.groups import GIVEN_GROUPS
from formulae.design.options import Functions
from formulae.fits.saving.samples import TERM_LISTS, read_as_written, sample_from_state
from formulae.fits.saving.schema import Pairs, State
from formulae.fits.saving.values import READERS, transform_from_state
from formulae.formula.hierarchy import complete
from formulae.numerics.arrays import Array, BoolArray
from formulae.numerics.inference.distributions import chi2_p_value

_TRANSFORMS = (
    *("scale", "center", "standardize", "poly", "cut"),
    *("bs", "ns", "cr", "cc", "rbf", "s", "te"),
)
_REGISTERED = "transform "
_FIRTH = "Estimates, tests and profiles are those of Firth's penalised likelihood."
_HUGE_SE = 50  # of a linear predictor, such as a log-odds
_SELECTION = "The terms were chosen "

_ESTIMATES = {"coef": "coefficients", "root": "covariance_root"}
_FAMILY = {"family_name": "family", "link_name": "link"}
_RENAMED = {
    "linear model": {"has_known_noise": "known_sd"},
    "linear fit": {"solution": "least_squares"},
    "bayes fit": {"likeliest": "mle", "means": "prior_means", "sds": "prior_sds"},
    "multinomial fit": {
        "root": "cholesky",
        "totals": "class_totals",
        "least_deviance": "deviance",
        "n_iterations": "iterations",
        "has_converged": "converged",
    },
    "shrinkage fit": {"coef": "coefficients", "spreads": "column_sds", "validated": "path"},
    "gam fit": {"totals": "response", "by_smooth": "smooths"},
    **{f"{x} fit": {"totals": "response"} for x in ("glm", "negative binomial")},
    **{f"{x} model": _FAMILY for x in ("glm", "negative binomial", "gam")},
    **{f"{x}estimates": _ESTIMATES for x in ("", "unsettled ", "class ", "curve ")},
    "curve step": {"what": "value"},
    "solution": {"coef": "coefficients", "root": "cholesky", "norms": "column_norms"},
    "root": {"matrix": "factor"},
    "optimum": {"coef": "coefficients", "pearson": "pearson_chi2", "solution": "least_squares"},
    "totals": {"is_fractional": "fractional"},
    "tuning": {"penalties": "penalty"},
    "path": {"coefs": "coefficients"},
    "gam figures": {"charged_df": "aic_df"},
    "dropped": {"cause": "missing_by_cause", "zero": "zero_weight"},
}


def from_version_1(contents: Any, functions: Functions) -> State:
    """The state of the fit in a file of version 1."""
    state = _decoded(contents)
    settings = state.pop("model")
    sample = _sample(settings.pop("sample"), functions)
    options = state.pop("options")
    if options.get("cov_type") == "cluster":
        options.setdefault("groups", GIVEN_GROUPS)
    state |= state.pop("optimum", {}) | state.pop("overall", {})
    if estimates := state.pop("estimates", None):
        if (marked := estimates.pop("unsettled", None)) is not None and marked.any():
            estimates["unbounded"] = _unbounded(marked, estimates, state, "cov_type" in options)
        _label(estimates, settings["backend"], sample_from_state(sample, functions).blueprint)

    remarks = state.pop("remarks") + ((_FIRTH,) if settings.get("firth") else ())
    selection = [x for x in (*sample["remarks"], *remarks) if x.startswith(_SELECTION)]
    sample["remarks"] = tuple(x for x in sample["remarks"] if x not in selection)
    history = {
        "remarks": tuple(x for x in remarks if x not in selection),
        "selection": " ".join(dict.fromkeys(selection)),
        "steps": state.pop("steps"),
    }

    settings |= settings.pop("tuning", {})
    if "firth" in settings:
        state["penalised"] = settings["firth"]
    for name in settings.keys() & {"start", "prior_mean", "prior_sd"}:
        settings[name] = Pairs().write(settings[name])
    return {
        "backend": settings.pop("backend"),
        "registered": False,
        "settings": settings,
        "options": options,
        "sample": sample,
        "estimates": estimates,
        "history": history,
        "state": state,
    }


def keep_likelihood_ratio(fit: Any) -> None:
    """Give a fit of version 1 the `llr_pvalue` that it had, which ignores a robust covariance."""
    if (
        supplies(fit, HasNullModel)
        and fit.covariance.is_robust
        and (fit.converged or fit.separated)
    ):
        vars(fit)["llr_pvalue"] = float(chi2_p_value(fit.llr, fit.df_model))


def _decoded(saved: Any) -> Any:
    """Plain data, in which a record is a dict with the keys of version 2."""
    if isinstance(saved, list):
        return tuple(map(_decoded, saved))
    if not isinstance(saved, dict):
        return saved
    ((kind, contents),) = saved.items()
    if kind in READERS:
        return READERS[kind](_decoded(contents))
    renamed = _RENAMED.get(kind, {})
    state = {renamed.get(field, field): _decoded(part) for field, part in contents.items()}
    if kind in _TRANSFORMS or kind.startswith(_REGISTERED):
        return transform_from_state(kind.removeprefix(_REGISTERED), kind not in _TRANSFORMS, state)
    return state


def _sample(old: State, functions: Functions) -> State:
    """A sample that states its terms: those that version 1's hierarchy principle gave."""
    call = old.pop("recipe")
    sample: State = old | call.pop("scope")
    sample |= {"parameters": call.pop("parameters", None), "aliases": (), "time_zones": {}}
    sample["call"] = call
    if ".astype(" in call["formula"]:
        sample["constants"] = {**dict(sample["constants"]), STORED_UNIT: True}
    _, written, factors = read_as_written(sample, functions)
    formula = complete(written, call["hierarchy"], factors)
    return sample | {name: tuple(x.label for x in getattr(formula, name)) for name in TERM_LISTS}


def _unbounded(marked: BoolArray, estimates: State, state: State, is_robust: bool) -> Array:
    """The direction without a maximum, where version 1 only marked the coefficients.

    Under separation the model's own covariance is huge along that direction, and no other.
    """
    root = None if is_robust else estimates["covariance_root"]
    if "least_squares" in state:
        root = state["least_squares"]["cholesky"]["inverse"]
    if root is None or not state["separated"]:
        return along(marked)
    generic = np.random.default_rng(0).uniform(1, 2, root.shape[1])
    return np.where(marked, root @ generic / _HUGE_SE, 0.0)


def _label(estimates: State, backend: str, blueprint: Blueprint) -> None:
    """Give estimates their terms and equations."""
    if backend == "nls":
        return
    layout = blueprint.layout
    starts = np.arange(0, len(estimates["coefficients"]), len(layout.names))
    terms = ((label, np.add.outer(starts, own).ravel()) for label, own in layout.columns.items())
    estimates |= {"terms": tuple(terms), "names": layout.names * len(starts)}
    if backend == "mnlogit":
        assert blueprint.response is not None
        others = (blueprint.response.levels or ())[1:]
        estimates["equations"] = tuple(level for level in others for _ in layout.names)
        if (direction := estimates["null_direction"]) is not None:
            generic = np.random.default_rng(0).uniform(1, 2, len(others))
            estimates["null_direction"] = np.kron(generic, direction)
