"""What `get_prediction`, `get_influence` and `get_margeff` return.

The first two are `predict` and `augment` under other names.
`get_margeff` moves each column of the design alone, as statsmodels does.
`marginal_effects` moves a column of the data instead, and with it every term that reads it.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from formulae.arguments import check_choice
from formulae.core.protocols import LeastSquares, supplies
from formulae.design.terms.layout import INTERCEPT
from formulae.keywords import advising
from formulae.numerics.arrays import Array
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows
from formulae.numerics.inference.distributions import f_p_value
from formulae.report.estimates import EstimateTable

_MEAN_COLUMNS = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"]
_DISCRETE_COLUMNS = ["predicted", "se", "ci_lower", "ci_upper"]
_DISCRETE = ("logit", "probit", "poisson", "negativebinomial")  # whose columns have those names
_STEP = 1e-5  # of a column's spread, for a central difference
_TITLES = {"dydx": "dy/dx", "eyex": "d(lny)/d(lnx)", "dyex": "dy/d(lnx)", "eydx": "d(lny)/dx"}
_COLUMNS = ("Std. Err.", "z", "Pr(>|z|)", "Conf. Int. Low", "Cont. Int. Hi.")  # as it spells them
_ALONE = (
    "Each column of the design moves alone. For the effect of a variable through its powers, "
    "interactions and levels, use marginal_effects()."
)


class Results(SimpleNamespace):
    """Arrays and functions under statsmodels' names."""

    def __init__(self, **members: Any) -> None:
        super().__init__(**{k: advising(x, k) if callable(x) else x for k, x in members.items()})

    def __repr__(self) -> str:
        return repr(self.summary_frame())

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"These results have no `{name}`. They have {', '.join(vars(self))}.")


def get_prediction(
    fit: Any, exog: Any = None, *, weights: Any = None, offset: Any = None, exposure: Any = None
) -> Results:
    """`predict` with intervals, as `predicted_mean`, `se_mean`, `conf_int` and `summary_frame`."""
    if len(fit.classes or ()) > 2:
        raise ValueError('For three or more classes, write predict(new, interval="confidence").')
    predict: Callable[..., pd.DataFrame] = partial(
        fit.predict, exog, offset=offset, exposure=exposure
    )

    def conf_int(obs: bool = False, alpha: float = 0.05) -> Array:
        if obs:
            return predict("prediction", alpha, weights=weights)[["lower", "upper"]].to_numpy()
        return predict("confidence", alpha)[["lower", "upper"]].to_numpy()

    def summary_frame(alpha: float = 0.05) -> pd.DataFrame:
        names = _DISCRETE_COLUMNS if fit.model.backend in _DISCRETE else _MEAN_COLUMNS
        frame = predict("confidence", alpha)[["fit", "se", "lower", "upper"]].set_axis(
            names, axis=1
        )
        if fit.family is None and fit.noise_variance is not None:
            frame[["obs_ci_lower", "obs_ci_upper"]] = conf_int(True, alpha)
        return frame

    mean, se = predict("confidence")[["fit", "se"]].to_numpy().T
    values = {"predicted_mean": mean, "predicted": mean, "se_mean": se, "se": se}
    return Results(**values, conf_int=conf_int, summary_frame=summary_frame)


def get_influence(fit: Any) -> Results:
    """The measures of `augment`, and each row's sway on each coefficient, as arrays."""
    observations = fit.sample.observations
    figures = fit.row_figures(observations)
    hat = figures["leverage"]
    cooks = figures["cooks_d"]
    room = np.where(hat < 1, 1 - hat, np.nan)
    rows = fit.working(observations.rows).unrepeated
    root = fit.solution.root.inverse
    step = rows.weigh(rows.response) / room
    dfbeta = rows.design @ fit.solution.centred.root.inverse @ root.T * step[:, None]
    dfbeta[:, ~fit.estimates.kept] = np.nan
    dfbetas = dfbeta / np.sqrt(fit.scale * np.vecdot(root, root))
    if supplies(fit, LeastSquares):
        internal = figures["std_resid"]
        external = figures["student_resid"]
        with np.errstate(divide="ignore", invalid="ignore"):
            # Of sigma, without the row.
            shrinkage = np.where(internal == 0, 1.0, internal / external)
            dfbetas /= shrinkage[:, None]
        dffits = {"dffits_internal": internal * np.sqrt(hat / room), "dffits": figures["dffits"]}
        own = {
            "resid_studentized_internal": internal,
            "resid_studentized_external": external,
            "resid_press": figures["resid"] / room,
            "cov_ratio": shrinkage ** (2 * fit.rank) / room,
            **{name: (x, 2 * np.sqrt(fit.rank / fit.nobs)) for name, x in dffits.items()},
        }
        columns = {"dffits_internal": dffits["dffits_internal"], "student_resid": external} | dffits
    else:
        internal = figures["pearson_resid"] / np.sqrt(fit.scale * room)
        own = {"d_params": dfbeta}
        columns = {"dffits_internal": internal * np.sqrt(hat / room)}
    sways = {f"dfb_{name}": x for name, x in zip(fit.estimates.names, dfbetas.T, strict=True)}
    columns = sways | {"cooks_d": cooks, "standard_resid": internal, "hat_diag": hat} | columns
    return Results(
        hat_matrix_diag=hat,
        cooks_distance=(cooks, f_p_value(cooks, fit.rank, fit.df_resid)),
        resid_studentized=internal,
        dfbeta=dfbeta,
        dfbetas=dfbetas,
        **own,
        summary_frame=lambda: observations.labelled(columns),
    )


def get_margeff(
    fit: Any, at: str = "overall", method: str = "dydx", *, dummy: bool = False
) -> Results:
    """The derivatives of the mean in each column of the design.

    They are averaged over the rows, or taken `at` the columns' "mean" or at "zero". `method` may
    ask for elasticities. With `dummy`, a column of 0 and 1 gets the change from 0 to 1. As in
    statsmodels, an offset is taken as 0 and an exposure as 1.
    """
    check_choice("at", at, ("overall", "mean", "zero"))
    check_choice("method", method, _TITLES)
    if dummy and method.endswith("ex"):
        raise ValueError('A dummy has no logarithm. With dummy=True, use method="dydx" or "eydx".')
    if fit.blueprint.formula.absorbed_parts:
        raise TypeError("get_margeff has no place for absorbed effects. Use marginal_effects().")
    rows = fit.sample.observations.rows
    if rows.equations:
        raise TypeError("get_margeff has no place for a second equation. Use marginal_effects().")
    names = fit.blueprint.layout.names
    x = rows.design.dense()
    is_dummy = dummy & ((x == 0) | (x == 1)).all(axis=0)
    steps = _STEP * np.where(x.std(axis=0) > 0, x.std(axis=0), 1.0)
    shares = rows.weigh(np.full(rows.n_rows, 1 / rows.total_weight))
    if at != "overall":
        x = np.atleast_2d(shares @ x if at == "mean" else np.equal(names, INTERCEPT) * 1.0)
        shares = np.ones(1)

    def average(place: int, values: Array | float, weights: Array) -> Array:
        moved = x.copy(order="F")
        moved[:, place] = values
        changed = Rows(Design.of(moved), np.zeros(len(x)), None, None)
        return _average(fit, changed, weights, is_log=method.startswith("ey"))

    changes = {}
    for j, name in enumerate(names):
        if name != INTERCEPT:
            high, low = (1.0, 0.0) if is_dummy[j] else (x[:, j] + steps[j], x[:, j] - steps[j])
            weights = shares / (high - low) * (x[:, j] if method.endswith("ex") else 1)
            changes[name] = average(j, high, weights) - average(j, low, weights)
    if not changes:
        raise ValueError("The model has no terms, so it has no effects.")
    return _results(fit, changes, _TITLES[method])


def _average(fit: Any, rows: Rows, weights: Array, *, is_log: bool) -> Array:
    """For each class, a weighted sum of the means or their logarithms, and then its gradient."""
    predictions = fit.linearised(replace(fit.sample.observations, rows=rows))
    sums = np.zeros((len(predictions), 1 + len(fit.centred_estimates.coef)))
    for own, (values, jacobian) in zip(sums, predictions, strict=True):
        mean = fit.link.mean(values)
        slope = fit.link.slope(values) / (mean if is_log else 1)
        own[0] = weights @ (np.log(mean) if is_log else mean)
        own[1 : 1 + jacobian.n_columns] = jacobian.transpose_times(weights * slope)
    return sums


def _results(fit: Any, changes: dict[str, Array], title: str) -> Results:
    stacked = np.vstack(list(changes.values()))
    found = fit.centred_estimates.delta(stacked[:, 0], stacked[:, 1:])
    index: pd.Index[Any] = pd.Index(list(changes))
    shape: tuple[int, ...] = (len(changes),)
    if len(stacked) > len(changes):
        index = pd.MultiIndex.from_product([index, fit.classes], names=["exog", "endog"])
        shape = (len(changes), -1)

    def table(alpha: float) -> pd.DataFrame:
        return pd.DataFrame(found.table(alpha), index)

    notes = [_ALONE, *fit.caveats]
    if fit.blueprint.formula.offsets:
        notes.insert(1, "The offset is taken as 0, and an exposure as 1.")
    return Results(
        margeff=found.estimate.reshape(shape),
        margeff_se=found.se.reshape(shape),
        tvalues=found.statistic.reshape(shape),
        pvalues=found.p_value.reshape(shape),
        conf_int=lambda alpha=0.05: table(alpha)[["lower", "upper"]].to_numpy(),
        summary_frame=lambda alpha=0.05: table(alpha).set_axis([title, *_COLUMNS], axis=1),
        summary=lambda alpha=0.05: EstimateTable(
            table(alpha), f"Marginal effects, {title}:", notes
        ),
    )
