"""What `get_prediction` and `get_influence` return: `predict` and `augment` under other names."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from formulae.core.protocols import LeastSquares, supplies
from formulae.keywords import advising
from formulae.numerics.arrays import Array
from formulae.numerics.inference.distributions import f_p_value

_MEAN_COLUMNS = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"]
_DISCRETE_COLUMNS = ["predicted", "se", "ci_lower", "ci_upper"]
_DISCRETE = ("logit", "probit", "poisson", "negativebinomial")  # whose columns have those names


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
            shrinkage = np.where(
                internal == 0, 1.0, internal / external
            )  # of sigma, without the row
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
