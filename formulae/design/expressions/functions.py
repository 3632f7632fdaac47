"""The functions, methods and constants that a formula knows without being told.

Nothing here can reach outside the data, so a formula that uses only these is safe to run.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from formulae.design.bases.radial import RadialBasis
from formulae.design.bases.smooths import Smooth, TensorSmooth
from formulae.design.bases.splines import BSpline, CubicSpline, CyclicSpline, NaturalSpline
from formulae.design.bases.transforms import Center, Cut, Poly, Scale, Standardize
from formulae.design.expressions.evaluation import Expression, Statistic, Transform
from formulae.design.expressions.foreign import Filler, Lookup, Method, Window
from formulae.design.expressions.lags import Lag, diff, lag
from formulae.design.expressions.operators import Apply, Arithmetic, Categorise, Setting
from formulae.design.expressions.survival import EventCoding, Surv
from formulae.design.frames.contrasts import CONTRASTS, Contrast
from formulae.design.frames.distribution import Distribution
from formulae.design.frames.values import Factor, Value, as_factor, as_series
from formulae.errors import DataError
from formulae.formula.terms import FACTORS
from formulae.numerics.arrays import Array

Entry = tuple[type[Expression], Any]


def factor(x: Value, contrast: Any = None, levels: Any = None, *, baseline: Any = None) -> Factor:
    """`C(x)`: x as a factor, with a choice of contrasts, of the levels' order and of a baseline."""
    scheme = contrast() if contrast in CONTRASTS.values() else contrast or Factor.contrast
    if not isinstance(scheme, Contrast):
        raise TypeError("the contrast must be Treatment, Sum, Helmert, Poly or Diff")
    if baseline is not None:
        if scheme.kind not in ("Treatment", "Sum"):
            raise ValueError(f"{scheme.kind} contrasts have no baseline; order the levels=")
        scheme = replace(scheme, baseline=baseline)
    found = as_factor(x, "x", merge=False)
    if levels is not None:
        found = found.in_order(np.asarray(levels, object).tolist())
    if found.declared and scheme is found.contrast:
        return found
    return replace(found, declared=True, contrast=scheme)


def _relevel(x: Value, ref: Any) -> Factor:
    """R's `relevel`: x as a factor whose baseline is `ref`."""
    return factor(x, baseline=ref)


def _as_numeric(x: Any) -> Any:
    """R's `as.numeric`, but a factor gives the numbers in its labels, and never its codes."""
    return x.astype(float)


def _where(condition: Any, yes: Any, no: Any) -> Any:
    # numpy would round long integers, which come with a mask, to floats.
    masked = pd.Int64Dtype | pd.UInt64Dtype
    both = [
        x.astype(object) if isinstance(getattr(x, "dtype", 0), masked) else x for x in (yes, no)
    ]
    chosen = np.where(condition.fillna(False).astype(bool), *both)
    return as_series(chosen).where(condition.notna())


def _quantile(x: Distribution, q: float | Sequence[float] = 0.5) -> Any:
    if not 0 <= np.min(q) <= np.max(q) <= 1:
        raise ValueError("a quantile must lie between 0 and 1")
    return x.quantiles(np.ravel(q)).reshape(np.shape(q)).tolist()


def _statistics(ddof: int) -> dict[str, Callable[..., Any]]:
    return {
        "mean": lambda x: x.mean,
        "sum": lambda x: x.mean * x.count,
        "count": lambda x: x.count,
        "var": lambda x, *, ddof=ddof: x.variance(ddof),
        "std": lambda x, *, ddof=ddof: x.variance(ddof) ** 0.5,
        "min": lambda x: x.extent[0],
        "max": lambda x: x.extent[1],
        "median": lambda x: _quantile(x, 0.5),
        "quantile": _quantile,
        "percentile": lambda x, q: _quantile(x, np.divide(q, 100)),
    }


def _round(x: Array, decimals: float = 0) -> Array:
    return np.round(x, int(decimals))


def _precision(sd: Array) -> Array:
    if np.min(sd, initial=np.inf) <= 0:
        raise DataError(f"A standard deviation must be positive, but sd= has {np.min(sd):g}.")
    return 1 / sd**2


def _linspace(start: float, stop: float, num: int) -> Array:
    if num > 10_000:
        raise ValueError("more than 10,000 points")
    return np.linspace(start, stop, num)


def _entries(kind: type[Expression], functions: dict[str, Any]) -> dict[str, Entry]:
    return {name: (kind, function) for name, function in functions.items()}


def _elementwise(function: np.ufunc) -> Callable[..., Any]:
    """A ufunc without its `out` argument, which would write into the data."""

    def call(*operands: Any) -> Any:
        if len(operands) != function.nin:
            raise TypeError(f"it takes {function.nin} argument{'s' * (function.nin > 1)}")
        return function(*operands)

    return call


_UFUNCS = {
    name: _elementwise(function)
    for name, function in vars(np).items()
    if isinstance(function, np.ufunc) and function.nout == 1 and function.signature is None
}
_NUMPY = {
    **_entries(Arithmetic, _UFUNCS),
    **_entries(Arithmetic, {"round": _round, "clip": lambda x, low, high: x.clip(low, high)}),
    **_entries(Filler, {"where": _where, "isnan": pd.isna, "isfinite": _UFUNCS["isfinite"]}),
    **_entries(Statistic, _statistics(ddof=0)),
    **_entries(Setting, {"linspace": _linspace}),
}

FUNCTIONS: dict[str, Entry] = {
    **{f"{prefix}{name}": _NUMPY[name] for name in _NUMPY for prefix in ("", "np.", "numpy.")},
    **_entries(Statistic, _statistics(ddof=1) | {"sd": lambda x: x.variance() ** 0.5}),
    **_entries(Filler, {"ifelse": _where, "is.na": pd.isna}),
    **_entries(
        Arithmetic, {"offset": lambda x: x, "cbind": lambda *xs: np.vstack([x.T for x in xs]).T}
    ),
    **_entries(Arithmetic, {"precision": _precision}),
    **_entries(Arithmetic, {"pmin": _UFUNCS["minimum"], "pmax": _UFUNCS["maximum"]}),
    **_entries(Setting, {"c": lambda *items: list(items), **CONTRASTS}),
    **_entries(Surv, {"Surv": EventCoding}),
    **_entries(Apply, {"I": lambda x: x}),
    **_entries(Lag, {"lag": lag, "diff": diff}),
    **_entries(Method, {"as.numeric": _as_numeric}),
    **_entries(Categorise, dict.fromkeys(FACTORS, factor) | {"relevel": _relevel}),
    **_entries(
        Transform,
        {
            "center": Center,
            "scale": Scale,
            "standardize": Standardize,
            "poly": Poly,
            "cut": Cut,
            "bs": BSpline,
            "ns": NaturalSpline,
            "cr": CubicSpline,
            "cc": CyclicSpline,
            "rbf": RadialBasis,
            "s": Smooth,
            "te": TensorSmooth,
        },
    ),
}

CONSTANTS: dict[str, Any] = {
    "True": True,
    "TRUE": True,
    "False": False,
    "FALSE": False,
    "None": None,
    "pi": np.pi,
    "np.pi": np.pi,
    "np.e": np.e,
    "np.nan": np.nan,
    **dict.fromkeys(["inf", "Inf", "np.inf"], np.inf),
    "float": float,
    "int": int,
    "str": str,
    "bool": bool,
    **CONTRASTS,
}

ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%/%": operator.floordiv,
    "%": operator.mod,
    "%%": operator.mod,
    "**": operator.pow,
    "&": np.logical_and,
    "|": np.logical_or,
}
PREFIXES = {"+": operator.pos, "-": operator.neg, "!": np.logical_not, "~": np.logical_not}
COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}

STATISTIC_METHODS = _statistics(ddof=1)
ACCESSORS = ("dt", "str")
WINDOW_OPENERS = ("rolling", "expanding", "ewm", "groupby")
SERIES_METHODS: dict[str, type[Method]] = {
    **dict.fromkeys(["abs", "astype", "clip", "round"], Method),
    **dict.fromkeys(["between", "isin", "map", "replace"], Lookup),
    **dict.fromkeys(["fillna", "isna", "isnull", "notna", "notnull", "where", "mask"], Filler),
    **dict.fromkeys(["shift", "diff", "pct_change", "rank", "ffill", "bfill"], Window),
    **dict.fromkeys(["interpolate", "cumsum", "cumprod", "cummin", "cummax"], Window),
}
