"""Wald tests of linear hypotheses about a fit's coefficients, read from text or from a matrix."""

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd

from formulae.analysis.coefficients import inference_table
from formulae.core.estimates import Estimates, depends_on
from formulae.core.protocols import HasEstimates
from formulae.errors import DataError, FormulaError, warn
from formulae.messages import listing, suggestion
from formulae.numerics.arrays import Array, BoolArray
from formulae.numerics.linear.triangular import norms, triangularise
from formulae.report import Notes, Report
from formulae.report.hypothesis import HypothesisTest

_PLAIN = re.compile(r"[-+*/^=,()\s]|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_NAME_END = re.compile(r"(?<=\S)(?=[-+*/^=,)\s]|\Z)")
_CALLED = re.compile(r"(?:np\.|numpy\.)?(\w+)(?=\s*\()")
_UNKNOWN_NAME = re.compile(r"(?:`[^`]*`|\([^()]*\)|\[[^\]]*\]|[^-+*/^=,)\s])+")


@dataclass(frozen=True, eq=False)
class Constraints:
    """The hypotheses `matrix @ coef = constants`, about coefficients with these `names`."""

    names: Sequence[str]
    matrix: Array
    constants: Array

    @classmethod
    def of(cls, given: Any, names: Sequence[str]) -> "Constraints":
        """Read text, a list of texts, a dict of values, a matrix, or a matrix and constants."""
        texts = [given] if isinstance(given, str) else given
        if isinstance(given, Mapping):
            texts = [f"{name} = {float(value)!r}" for name, value in given.items()]
        elif isinstance(given, pd.Series | pd.DataFrame):
            given = _by_name(given.to_frame().T if isinstance(given, pd.Series) else given, names)
        if isinstance(texts, list | tuple) and all(isinstance(text, str) for text in texts):
            matrix, constants = _parse(", ".join(texts), names)
        else:
            pair = isinstance(given, tuple) and len(given) == 2 and np.ndim(given[0]) > 0
            matrix, constants = given if pair else (given, np.zeros(1))
            matrix = np.array(matrix, float, ndmin=2)
            if matrix.shape[1:] != (len(names),) or np.size(constants) not in (1, len(matrix)):
                raise ValueError(
                    f"A hypothesis matrix needs a column for each of the {len(names)} "
                    f"coefficients and a constant for each row, but has shape {matrix.shape}."
                )
            constants = np.zeros(len(matrix)) + np.ravel(constants)
        finite = np.isfinite(matrix).all() and np.isfinite(constants).all()
        if not (finite and len(matrix) and matrix.any(axis=1).all()):
            raise ValueError("Each hypothesis must involve a coefficient, and finite numbers only.")
        return cls(names, matrix, constants)

    @property
    def labels(self) -> list[str]:
        """Each hypothesis with its coefficients on the left: `wt - hp = 0`."""
        labels = []
        for row, constant in zip(self.matrix, self.constants, strict=True):
            parts = []
            for j in row.nonzero()[0]:
                size = "" if abs(row[j]) == 1 else f"{abs(row[j]):.7g} * "
                parts += ["-" if row[j] < 0 else "+", size + self.names[j]]
            left = parts[0].strip("+") + " ".join(parts[1:])
            labels.append(f"{left} = {constant + 0:.7g}")
        return labels


def t_test(fit: HasEstimates, hypotheses: Any, alpha: float = 0.05) -> Report:
    """Test linear hypotheses about the coefficients one by one, with this fit's covariance.

    Parameters
    ----------
    hypotheses : str, list of str, dict, matrix, or tuple of a matrix and constants
        Equations in the coefficients' names, such as ``"wt = hp, C(cyl)[T.6] = -2"``.
        Without ``=``, the right side is zero.
    alpha : float
        The significance level: the intervals have a confidence of `1 - alpha`.

    Returns
    -------
    Report
        Its `frame` has the columns of `tidy`. The `estimate` is that of the left side, once all
        the coefficients have been moved there.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.ols("mpg ~ wt + hp", fm.datasets.load("mtcars")).fit()
    >>> fit.t_test("wt = hp").frame[["estimate", "se", "statistic"]].round(3)
                 estimate     se  statistic
    wt - hp = 0    -3.846  0.639     -6.022
    """
    constraints = Constraints.of(hypotheses, fit.estimates.labels)
    notes = [*_aliasing_notes(fit.estimates, constraints), *fit.caveats]
    found = fit.estimates.linear(constraints.matrix, constraints.constants)
    labels = constraints.labels
    blocks = inference_table(labels, found, "Linear hypotheses:"), Notes(notes)
    return Report(blocks, partial(pd.DataFrame, found.table(alpha), labels))


def f_test(fit: HasEstimates, hypotheses: Any) -> HypothesisTest:
    """Test that linear hypotheses all hold, with this fit's covariance. car's `linearHypothesis`.

    Parameters
    ----------
    hypotheses
        As for `t_test`.

    Returns
    -------
    HypothesisTest
        It has the F `statistic`, its `df` and `df_resid`, and the `p_value`.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.ols("mpg ~ wt + hp", fm.datasets.load("mtcars")).fit()
    >>> fit.f_test("wt = 0, hp = 0")
    Linear hypothesis test
    wt = 0 and hp = 0
    F = 69.211 on 2 and 29 DF, p-value = 9.109e-12
    """
    constraints = Constraints.of(hypotheses, fit.estimates.labels)
    notes = _aliasing_notes(fit.estimates, constraints)
    needed = _independent(constraints.matrix)
    if not needed.all():
        equations = np.column_stack((constraints.matrix, constraints.constants))
        if _independent(equations).sum() > needed.sum():
            raise ValueError(f"These contradict each other: {listing(constraints.labels)}.")
        notes.append("Hypotheses that follow from the others add no degrees of freedom.")

    test = fit.estimates.wald(constraints.matrix[needed], constraints.constants[needed])
    if fit.estimates.lacks_error(constraints.matrix).any():
        notes.append("There is no test, since a hypothesis involves what has no standard error.")
        warn(notes[-1])
    elif np.isnan(test.statistic):
        raise DataError(
            "These hypotheses cannot be tested together, since their covariance is singular or "
            "unknown. With clustered errors, test fewer hypotheses than there are groups."
        )
    elif np.isinf(test.df_resid):
        chi2 = test.statistic * test.df
        notes.append(f"This is Wald's test: chi-squared = {chi2:.5g} on {test.df} DF.")
    return HypothesisTest(
        "Linear hypothesis test",
        [listing(constraints.labels, most=20)],
        "F",
        test.statistic,
        test.p_value,
        df=test.df,
        df_resid=test.df_resid,
        notes=[*notes, *fit.caveats],
    )


def _aliasing_notes(estimates: Estimates, constraints: Constraints) -> list[str]:
    """Refuse a hypothesis about an aliased column, and note any that depends on its being zero."""
    matrix = constraints.matrix
    if (direction := estimates.null_direction) is None:
        return []
    arbitrary = depends_on(matrix, direction)
    if (refused := arbitrary & matrix[:, ~estimates.kept].any(axis=1)).any():
        raise DataError(
            f"The data cannot test {constraints.labels[refused.argmax()]}, since the model has "
            f"aliased columns: {listing(estimates.aliased)}."
        )
    is_held = (np.abs(matrix[arbitrary] @ direction) > 1).any()
    return [f"As in the summary, {listing(estimates.aliased)} is held at zero."] if is_held else []


def _independent(matrix: Array) -> BoolArray:
    """The rows that do not follow from those before them, whatever the columns' units."""
    used = matrix[:, matrix.any(axis=0)]
    scaled = (used / norms(used)).T
    return triangularise(scaled, 1e-12 * norms(scaled))[1]


def _by_name(table: pd.DataFrame, names: Sequence[str]) -> Array:
    if strays := [repr(name) for name in table.columns if name not in names]:
        raise ValueError(f"There is no coefficient {listing(strays)}. There are {listing(names)}.")
    return table.reindex(columns=list(names), fill_value=0).to_numpy(float)


def _parse(text: str, names: Sequence[str]) -> tuple[Array, Array]:
    """The matrix and constants of equations that are separated by commas."""
    equations: list[list[str | int]] = [[]]
    for token, _ in tokens(text, names):
        if token == ",":
            equations.append([])
        else:
            equations[-1].append(token)
    matrices = []
    constants = []
    for equation in equations:
        used = list(dict.fromkeys(token for token in equation if isinstance(token, int)))
        spelt = "".join(x if isinstance(x, str) else f" b{used.index(x)}_ " for x in equation)
        try:
            matrix, constant = _collect(spelt.replace("==", "=").strip(), len(used))
        except ValueError as error:
            raise FormulaError(
                f"The hypothesis {text[:200]!r} cannot be read: {error}. Write linear equations "
                'in the coefficients, such as "a = 0, b = 2 * c". For any other function of '
                "them, use delta_method."
            ) from None
        matrices.append(np.zeros((len(matrix), len(names))))
        matrices[-1][:, used] = matrix
        constants.append(constant)
    return np.vstack(matrices), np.concatenate(constants)


@lru_cache(maxsize=256)
def _collect(equation: str, count: int) -> tuple[Array, Array]:
    """Let patsy do the algebra, on placeholders, since our names may hold any character."""
    import patsy

    if not count:
        raise ValueError("an equation has no coefficient in it")
    try:
        with np.errstate(all="ignore"):
            found = patsy.DesignInfo([f"b{j}_" for j in range(count)]).linear_constraint(equation)
    except patsy.PatsyError as error:
        raise ValueError(error.message) from None
    except RecursionError:
        raise ValueError("an equation is too long for text, so give a matrix") from None
    return found.coefs, found.constants[:, 0]


def tokens(
    text: str, names: Sequence[str], functions: Container[str] = ()
) -> Iterator[tuple[str | int, str]]:
    """Each token and its spelling. A coefficient, however spaced, is its position.

    A name such as `log(wt)` is the coefficient if there is one, and else calls one of `functions`.
    """
    exact = {f"`{name}`": j for j, name in enumerate(names)}
    exact |= {name: j for j, name in enumerate(names)}
    loose: dict[str, int | None] = {}
    for j, key in enumerate(map(_loosely, names)):
        loose[key] = None if key in loose else j
    reach = 2 * max(map(len, names)) + 2
    start = 0
    while start < len(text):
        # A name may start with a digit or a sign, as the label of a class does.
        is_gap = text[start].isspace()
        ends = [] if is_gap else [x.start() for x in _NAME_END.finditer(text, start, start + reach)]
        for end in reversed(ends):
            word = text[start:end]
            if (found := exact.get(word, loose.get(_loosely(word)))) is not None:
                yield found, word
                start = end
                break
        else:
            called = _CALLED.match(text, start)
            plain = called if called and called[1] in functions else _PLAIN.match(text, start)
            if not plain:
                raise _unknown(text, start, names, is_call=bool(called and functions))
            yield plain[0], plain[0]
            start = plain.end()


def _loosely(name: str) -> str:
    """A name without what a writer may vary: spaces, quotes, `^`, an interaction's order."""
    squeezed = "".join(name.split()).replace("^", "**").replace("'", '"')
    return ":".join(sorted(squeezed.split(":")))


def _unknown(text: str, start: int, names: Sequence[str], *, is_call: bool) -> FormulaError:
    unknown = _UNKNOWN_NAME.match(text, start)
    assert unknown is not None
    word = unknown[0]
    own = [name for name in names if name.startswith((f"{word}[", f"C({word})["))]
    own = own or [name for name in names if name.endswith(f":{word}")]  # one in each equation
    fix = f"Its coefficients are {listing(own)}." if own else suggestion(word, names)
    fix = fix or f"The coefficients are {listing(names, 12)}."
    if is_call:
        fix += " For a function that numpy lacks, give a Python function of the params."
    return FormulaError.at(text, unknown.span(), f"There is no coefficient `{word}`.", fix)
