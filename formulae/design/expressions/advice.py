"""What to write in place of names that other languages' formulas have."""

from collections.abc import Iterable
from difflib import SequenceMatcher

from formulae.design.expressions.functions import FUNCTIONS, SERIES_METHODS
from formulae.messages import suggestion

R_CONSTANTS = {
    "T": "For true, write True.",
    "F": "For false, write False.",
    "NA": "For a missing value, write np.nan; to test for one, x.isna().",
}

_INSTEAD = {
    "L l": "Write lag(x, time=t), and in a panel add by=g.",
    "lead": "Write lag(x, -1, time=t), and in a panel add by=g.",
    "D": "Write diff(x, time=t), and in a panel add by=g.",
    "strata": "Strata cannot stand inside a function. For an intercept a level, write C(g).",
    "cluster": 'For errors that allow for groups, use fit(cov_type="cluster", groups="g").',
    "tt": "Give each period a row, with Surv(start, stop, event), and compute the term on those.",
    "Error frailty re": "For random effects, write (1 | g) in fm.mixedlm; for fixed ones, C(g).",
    "i fe as.character": "For a factor, write C(g).",
    "ordered as.ordered": "For polynomial contrasts, write C(g, Poly).",
    "interaction": "For one level a combination, write a:b.",
    "as.double float": "For numbers, write x.astype(float).",
    "as.integer int": "For whole numbers, write trunc(x).",
    "ceiling": "To round up, write ceil(x).",
    "ln": "For the natural logarithm, write log(x).",
    "logit qlogis": "For the log odds, write log(x / (1 - x)).",
    "expit plogis": "For the logistic function, write I(1 / (1 + exp(-x))).",
    "rcs": "For a restricted cubic spline, write ns(x, df=4).",
    "pspline": "For a penalised spline, write s(x) in fm.gam.",
    "lo": "For a smooth term, write s(x) or te(x, z); for local regression, use fm.loess.",
    "ti t2": "For a smooth surface, write te(x, z).",
    "weights": 'Weights are an option of the model: weights="w".',
}
_BY_NAME = {name: advice for names, advice in _INSTEAD.items() for name in names.split()}
_ALIKE = 0.8  # below this, as from `logit` to `log`, it is another word and not a slip


def for_unknown_function(name: str, own: Iterable[str]) -> str:
    """What to write in place of a function that is neither built in nor among the user's `own`."""
    if name in ("lag", "diff"):
        return f"The built-in one needs times. Write {name}(x, time=t), and in a panel add by=g."
    bare = name.removeprefix("np.")
    if bare in _BY_NAME:
        return _BY_NAME[bare]
    if bare in SERIES_METHODS:
        return f"It is a method: write x.{bare}(), with any other arguments in the brackets."
    slips = (other for other in (*FUNCTIONS, *own) if _is_slip(name.lower(), other.lower()))
    return f'{suggestion(name, slips)} Pass your own as functions={{"{name}": ...}}.'.lstrip()


def _is_slip(name: str, other: str) -> bool:
    name = name.removeprefix("np.")
    other = other.removeprefix("np.")
    return sorted(name) == sorted(other) or SequenceMatcher(None, name, other).ratio() >= _ALIKE
