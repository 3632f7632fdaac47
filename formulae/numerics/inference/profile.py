"""Profile likelihood intervals: where the profiled deviance has risen by a critical value.

The root of the rise is nearly linear in the parameter (Bates and Watts, 1988), so a secant search
from the Wald limit needs three or four refits an end.
"""

import math
from collections.abc import Callable

_MAX_REFITS = 60
_MAX_STRETCH = 4.0
_MAX_MARGINS = 1e6  # Wald margins beyond which an interval counts as open
_TOLERANCE = 1e-8


def profile_interval(
    rise: Callable[[float], float],
    estimate: float,
    se: float,
    critical: float,
    bounds: tuple[float, float] = (-math.inf, math.inf),
) -> tuple[float, float]:
    """The values on each side of an estimate at which `rise` equals `critical` squared.

    Parameters
    ----------
    rise : callable
        With the parameter held at a value: the least deviance or sum of squares, less that of the
        fit, over the dispersion. NaN where the model is undefined or cannot be fitted.
    estimate, se : float
        `se` only sets the length of the first step.
    critical : float
        A quantile of the normal or t distribution.
    bounds : (float, float)
        An end is its bound if the profile does not rise enough before it.

    Returns
    -------
    (float, float)
        An end is NaN if the profile is undefined before it has risen enough.

    Examples
    --------
    >>> [round(end, 6) for end in profile_interval(lambda x: math.log(x) ** 2, 1, 0.1, 0.5)]
    [0.606531, 1.648721]
    """

    def end(margin: float, bound: float) -> float:
        def height(distance: float) -> float:
            risen = rise(estimate + distance * margin)
            return math.nan if math.isnan(risen) else math.sqrt(max(risen, 0)) / critical

        margins = _crossing(height, min((bound - estimate) / margin, _MAX_MARGINS))
        return bound if math.isinf(margins) else estimate + margins * margin

    if not 0 < se < math.inf:
        return math.nan, math.nan
    return end(-critical * se, bounds[0]), end(critical * se, bounds[1])


def _crossing(height: Callable[[float], float], limit: float) -> float:
    """Where a height that rises from 0 at 0 reaches 1; inf if it is still below at the limit."""
    below = 0.0
    above = math.inf
    is_bracketed = False
    last = 0.0
    last_height = 0.0
    here = min(1.0, limit)
    for _ in range(_MAX_REFITS):
        found = height(here) if here > 0 else 0.0
        if abs(found - 1) <= _TOLERANCE:
            return here
        if found < 1:
            if here >= limit:
                return math.inf
            below = here
        else:
            above = here
            is_bracketed = not math.isnan(found)
        if above - below <= _TOLERANCE * below:
            break
        guess = math.nan
        if math.isfinite(found):
            if found != last_height:
                guess = here + (1 - found) * (here - last) / (found - last_height)
            last = here
            last_height = found
        if math.isinf(above):
            here = min(guess if guess > here else math.inf, _MAX_STRETCH * here, limit)
        else:
            here = guess if below < guess < above else (below + above) / 2
    return here if is_bracketed and above - below <= 1e-4 * above else math.nan
