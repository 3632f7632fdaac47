"""Numbers rounded as R prints them.

R formats a vector as a whole. It finds the fewest decimals that show every value to `digits`
significant digits, and uses them unless scientific notation is narrower. To 4 digits,
[1.5, 0.01234] is "1.50000", "0.01234", and [1.5, 0.00001234] is "1.500e+00", "1.234e-05".

The work is on plain floats: tables are short, and a numpy call costs more than a whole column.
"""

import sys
from collections.abc import Iterable
from math import floor, inf, isfinite, isnan, log10

import numpy as np

_SMALLEST_P = sys.float_info.epsilon
_NOT_FINITE = {inf: "Inf", -inf: "-Inf"}


def format_numbers(values: Iterable[float], digits: int = 4) -> list[str]:
    """Format numbers to a common width and precision, as R's `format` does.

    Parameters
    ----------
    values : iterable of float
        NaN is shown as NA.
    digits : int
        The significant digits that the smallest value keeps.

    Examples
    --------
    >>> format_numbers([37.22727, -0.5, 1.234567])
    ['37.227', '-0.500', ' 1.235']
    """
    return format_floats(as_floats(values), digits)


def format_number(value: float, digits: int = 4) -> str:
    """Format one number to at most `digits` significant digits, as R's `format` does.

    Examples
    --------
    >>> format_number(2.593412), format_number(123456.7), format_number(0.00001)
    ('2.593', '123457', '1e-05')
    """
    return format_floats([float(value)], digits)[0]


def format_p_values(values: Iterable[float], digits: int = 4) -> list[str]:
    """Format p-values as R's `format.pval` does: those below rounding error become a bound.

    Examples
    --------
    >>> format_p_values([0.00145, 1.12e-06, 1e-30], digits=3)
    ['0.00145', '1.12e-06', '< 2e-16']
    """
    p_values = as_floats(values)
    # Small values are formatted apart, so that they do not force an exponent on the rest.
    threshold = 1e-4 if digits > 1 else 1e-3
    large = format_floats([p for p in p_values if p >= threshold], digits)
    small = format_floats([p for p in p_values if _SMALLEST_P <= p < threshold], digits)
    bound = _bound(digits, max(map(len, large[:1] + small[:1]), default=0))
    next_large = iter(large).__next__
    next_small = iter(small).__next__
    cells = []
    for p in p_values:
        if p >= _SMALLEST_P:
            cells.append(next_large() if p >= threshold else next_small())
        else:
            cells.append("NA" if isnan(p) else bound)
    return cells


def format_p_value(value: float, digits: int = 4) -> str:
    """Format one p-value as R's `format.pval` does.

    Examples
    --------
    >>> format_p_value(9.109054e-12), format_p_value(0.0)
    ('9.109e-12', '< 2.2e-16')
    """
    return _bound(digits, 0) if value < _SMALLEST_P else format_number(value, digits)


def as_floats(values: Iterable[float]) -> list[float]:
    """Plain floats from an array, a Series or any other iterable."""
    return list(map(float, values.tolist() if isinstance(values, np.ndarray) else values))


def format_floats(values: list[float], digits: int) -> list[str]:
    """`format_numbers` for values that are already plain floats."""
    finite = list(filter(isfinite, values))
    template = _template(finite, digits) if finite else ""
    # Adding zero turns -0.0 into 0.0.
    if len(finite) == len(values):
        return [template % (value + 0.0) for value in values]
    cells = [template % (x + 0.0) if isfinite(x) else _NOT_FINITE.get(x, "NA") for x in values]
    width = max(map(len, cells))
    return [cell.rjust(width) for cell in cells]


def round_floats(values: list[float], decimals: int) -> list[float]:
    """Round to zero or more decimals as R does: to the nearer double, and to even on a tie.

    Python's `round` looks at the exact binary value, so it breaks some ties the other way.
    """
    if decimals > sys.float_info.max_10_exp:
        return [round(value, decimals) for value in values]
    scale = 10.0**decimals
    limit = 1e15 / scale  # Larger values have no digits left at this decimal.
    rounded = []
    for value in values:
        if -limit < value < limit:
            steps = floor(value * scale)
            below = steps / scale
            above = (steps + 1) / scale
            excess = (value - below) - (above - value)
            rounded.append(above if excess > 0 or (excess == 0 and steps % 2) else below)
        else:
            rounded.append(value)
    return rounded


def zap_small(values: list[float], digits: int) -> list[float]:
    """Round away what is negligible beside the largest value, as R's `zapsmall` does."""
    largest = max(map(abs, filter(isfinite, values)), default=0.0)
    return round_floats(values, max(0, floor(digits - log10(largest) + 0.5))) if largest else values


def _template(finite: list[float], digits: int) -> str:
    """The %-format, fixed or scientific, that suits all these values."""
    sizes = sorted(filter(None, map(abs, finite)))
    if not sizes:
        return "%.0f"
    decimals, significant = _precision(sizes, digits)
    lowest = min(finite)
    highest = max(finite)
    whole_width = _whole_width(highest, digits)
    if lowest < 0:
        whole_width = max(whole_width, _whole_width(lowest, digits))
    fixed_width = whole_width + (decimals > 0) + decimals
    exponent_width = 4 if sizes[0] >= 1e-99 and sizes[-1] < 1e100 else 5
    scientific_width = (lowest < 0) + significant + (significant > 1) + exponent_width
    if fixed_width <= scientific_width:
        return f"%{fixed_width}.{decimals}f"
    return f"%{scientific_width}.{significant - 1}e"


def _precision(sizes: list[float], digits: int) -> tuple[int, int]:
    """The decimals and significant digits needed by positive values in increasing order."""
    scientific = f"%#.{digits - 1}e"
    decimals = significant = 0
    for size in sizes:
        mantissa, _, exponent = (scientific % size).partition("e")
        needed = len(mantissa.rstrip("0")) - 1
        decimals = max(decimals, needed - int(exponent) - 1)
        if needed == digits:
            return decimals, digits  # No larger value can need more of either.
        significant = max(significant, needed)
    return decimals, significant


def _whole_width(value: float, digits: int) -> int:
    """The room for the sign and the whole part, which rounding may lengthen: 9.9996 is 10."""
    size = abs(value)
    decimals = max(0, digits - len(str(int(size))))
    return (value < 0) + len(str(int(round(size, decimals))))


def _bound(digits: int, width: int) -> str:
    """The cell of a vanishing p-value, cut to fit beside others of this width (0 for none)."""
    digits = max(1, digits - 2)
    if 0 < width < digits + 6:
        digits = max(1, width - 7)
    space = "" if digits == 1 and width <= 6 else " "
    mantissa, exponent = f"{_SMALLEST_P:.{digits - 1}e}".split("e")
    return f"<{space}{mantissa.rstrip('0')}e{exponent}"
