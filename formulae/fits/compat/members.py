"""The attributes and methods of statsmodels' results, as spellings of a fit's own."""

from collections.abc import Callable
from functools import partial
from types import MethodType
from typing import Any

import numpy as np
import pandas as pd

from formulae.analysis.anova.tables import anova
from formulae.arguments import check_choice
from formulae.core import covariance, protocols
from formulae.core.estimates import WaldTest
from formulae.core.protocols import require, supplies
from formulae.fits.compat.advice import for_member
from formulae.fits.compat.calls import check_use_t, uses_t
from formulae.fits.compat.results import get_influence, get_margeff, get_prediction
from formulae.keywords import advising
from formulae.report.hypothesis import HypothesisTest

_ANOVA_COLUMNS = {
    1: {"df": "df", "sum_sq": "sum_sq", "mean_sq": "mean_sq"},
    2: {"sum_sq": "sum_sq", "df": "df"},
    3: {"sum_sq": "sum_sq", "df": "df"},
}
_STEP_COLUMNS = {"df_resid": "df_resid", "rss": "ssr", "df": "df_diff", "sum_sq": "ss_diff"}


def anova_lm(*fits: Any, typ: int | str = 1, test: str = "F", robust: str | None = None) -> Any:
    """`anova` of linear models, as a frame with statsmodels' columns.

    Parameters
    ----------
    *fits
        One fit, or several nested ones.
    typ : {1, 2, 3, "I", "II", "III"}
        As `type` of `anova`. Type III tests are those of sum-to-zero coding.
    test : {"F"}
    robust : {None, "hc0", "hc1", "hc2", "hc3"}
        A covariance for the tests, in place of the fits' own.

    Returns
    -------
    DataFrame
        Its `attrs["notes"]` are the fits' caveats.

    Examples
    --------
    >>> import formulae as fm
    >>> fm.anova_lm(fm.ols("mpg ~ wt", fm.datasets.load("mtcars")).fit(), typ=2).round(1)
              sum_sq  df     F  PR(>F)
    wt         847.7   1  91.4     0.0
    Residual   278.3  30   NaN     NaN
    """
    check_choice("typ", typ, (1, 2, 3, "I", "II", "III"))
    check_choice("test", test, ("F",))
    for fit in fits:
        require("anova_lm", fit, protocols.LeastSquares, "linear models (fm.anova takes others)")
    if robust is not None:
        fits = tuple(get_robustcov_results(fit, robust) for fit in fits)
    kind: Any = len(typ) if isinstance(typ, str) else typ
    frame = anova(*fits, type=kind).frame
    if len(fits) == 1:
        names = _ANOVA_COLUMNS[kind] | {"statistic": "F", "p_value": "PR(>F)"}
        frame = frame.set_axis([*frame.index[:-1], "Residual"])
    else:
        names = _STEP_COLUMNS | {"statistic": "F", "p_value": "Pr(>F)"}
        frame = frame.reset_index(drop=True).fillna({"df": 0})
    frame = frame.reindex(columns=list(names)).rename(columns=names)
    frame.attrs["notes"] = list(dict.fromkeys(note for fit in fits for note in fit.caveats))
    return frame


def get_robustcov_results(
    fit: Any, cov_type: str = "HC1", use_t: bool | None = None, **cov_kwds: Any
) -> Any:
    """The same fit with another covariance: `fit(cov_type=...)`."""
    others = {name: x for name, x in fit.options.items() if name not in covariance.OPTIONS}
    robust = fit.model.fit(cov_type=cov_type, cov_kwds=cov_kwds, **others)
    check_use_t(robust, use_t)
    return fit.succeeded_by(robust)


def compare_f_test(fit: Any, restricted: Any) -> tuple[float, float, float]:
    """The F statistic against a smaller fit, its p-value and its degrees of freedom: `anova`."""
    step = anova_lm(restricted, fit).iloc[-1]
    if restricted.df_resid < fit.df_resid:
        raise ValueError("Call it on the larger fit: larger.compare_f_test(smaller).")
    return float(step["F"]), float(step["Pr(>F)"]), float(step["df_diff"])


def wald_test(
    fit: Any, r_matrix: Any, *, use_f: bool | None = None, scalar: bool = True
) -> HypothesisTest:
    """`f_test`, as a chi-squared test where the fit has z tests or `use_f` is False."""
    test: HypothesisTest = fit.f_test(r_matrix)
    if uses_t(fit) if use_f is None else use_f:
        return test
    normal = WaldTest(test.statistic, int(test.df), np.inf)
    chi2 = test.statistic * test.df
    return HypothesisTest(
        "Wald test", [], "chi-squared", chi2, normal.p_value, df=test.df, notes=fit.caveats
    )


def pred_table(fit: Any, threshold: float | None = None) -> Any:
    """The counts of `confusion_matrix`, with a row for each true class."""
    return fit.confusion_matrix(threshold=threshold).to_numpy(float)


def _scale(fit: Any) -> float:
    return float(fit.dispersion if fit.noise_variance is None else fit.noise_variance)


def _robust_errors(cov_type: str, fit: Any) -> "pd.Series[float]":
    return get_robustcov_results(fit, cov_type).bse  # type: ignore[no-any-return]


def _method(function: Callable[..., Any]) -> Callable[[Any], Any]:
    return partial(MethodType, advising(function))


# Each name, with the protocol that it needs, and its value for a fit.
_MEMBERS: dict[str, tuple[Any, Callable[[Any], Any]]] = {
    "ssr": (protocols.HasSumsOfSquares, lambda fit: fit.rss),
    "mse_resid": (protocols.HasSumsOfSquares, lambda fit: fit.rss / (fit.df_resid or np.nan)),
    "mse_model": (protocols.LeastSquares, lambda fit: fit.ess / (fit.df_model or np.nan)),
    "mse_total": (protocols.LeastSquares, lambda fit: fit.tss / (fit.df_model + fit.df_resid)),
    "scale": (protocols.HasEstimates, _scale),
    "use_t": (protocols.HasEstimates, uses_t),
    "cov_type": (protocols.HasEstimates, lambda fit: fit.covariance.cov_type),
    "resid_response": (protocols.Predictive, lambda fit: fit.resid),
    "mu": (protocols.HasDeviance, lambda fit: fit.fittedvalues),
    **{
        f"{name}_se": (protocols.HasEstimates, partial(_robust_errors, name))
        for name in ("HC0", "HC1", "HC2", "HC3")
    },
    "get_robustcov_results": (protocols.HasEstimates, _method(get_robustcov_results)),
    "get_prediction": (protocols.Predictive, _method(get_prediction)),
    "get_influence": (protocols.Regression, _method(get_influence)),
    "get_margeff": (protocols.Restrictable, _method(get_margeff)),
    "compare_f_test": (protocols.LeastSquares, _method(compare_f_test)),
    "wald_test": (protocols.HasEstimates, _method(wald_test)),
    "pred_table": (protocols.Classifier, _method(pred_table)),
}
_INSTEAD = {
    "get_margeff": "See marginal_effects() or plot_effect().",
    "compare_f_test": "To test nested fits, write fm.anova(smaller, larger).",
}


def foreign_member(fit: Any, name: str) -> Any:
    """An attribute that a fit has only under another library's name; else an error with advice."""
    if name in _MEMBERS:
        protocol, value = _MEMBERS[name]
        if supplies(fit, protocol):
            return value(fit)
        reason = _INSTEAD.get(name) or fit.why_no(name, protocol)
    else:
        reason = for_member(fit, name)
    owner = f"`{fit.model.backend}`" if "model" in vars(fit) else "A fit"  # as it is unpickled
    raise AttributeError(f"{owner} has no `{name}`. {reason}".rstrip(), name=name, obj=fit)
