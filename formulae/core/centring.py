"""How a back end loses no digits to a column's origin: it fits centred columns, and converts.

With t near c, the columns ``1, t, g, t:g`` are nearly dependent, so the solver is given
``1, t - c, g, (t - c):g``. The slopes are the same, and the others differ by c times a slope. The
user is shown the formula's coefficients, and whatever is computed from rows uses the centred ones.
Here c is 1,000,002:

>>> import formulae as fm
>>> data = {"t": [1e6 + 1, 1e6 + 2, 1e6 + 3] * 2, "g": [0] * 3 + [1] * 3}
>>> data["y"] = [3, 7, 5, 4, 7, 10]
>>> estimates = fm.glm("y ~ t * g", data).fit().estimates
>>> estimates.centred.coef.round().tolist()
[5.0, 1.0, 2.0, 2.0]
>>> estimates.coef.round().tolist()
[-999997.0, 1.0, -2000002.0, 2.0]

A back end calls `choose_centring`, solves on `centring.source(rows)`, and names the centring in
its `Scores`. `Covariance.apply` then returns `uncentred` estimates. For most designs the centring
is `UNCENTRED`, which changes nothing.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from formulae.core.estimates import Estimates
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.linear.centring import UNCENTRED, Centring, centring_of
from formulae.numerics.linear.least_squares import Solution, least_squares
from formulae.numerics.linear.triangular import CholeskyFactor


def choose_centring(source: RowSource, columns: IntArray | None = None) -> Centring:
    """The centring of a design, or of some `columns`, that changes neither fit nor aliasing."""
    design = source.preview(256).design
    centring = centring_of(design, columns)
    if not centring.steps or centring.keeps_aliasing(np.zeros(design.n_columns, bool)):
        return centring
    kept = _regression(source, centring, columns).root.kept
    return centring if centring.keeps_aliasing(kept) else UNCENTRED


def uncentred(
    centred: Estimates,
    centring: Centring,
    source: RowSource,
    columns: IntArray | None = None,
    *,
    regression: Solution | None = None,
) -> Estimates:
    """The estimates for the formula's own columns, from those for the centred ones.

    `source` and `columns` are as for `choose_centring`. A `regression` on the centred columns,
    if given, shows how they are aliased.
    """
    if not centring.steps:
        return centred
    equations = centred.by_equation(centring.n_columns)

    def converted(values: Array, convert: Callable[[Array], Array]) -> Array:
        values = values.copy()
        for places in equations:
            values[places] = convert(values[places])
        return values

    convert = centring.to_original
    null = centred.null_direction
    null = None if null is None else converted(null, convert)
    if not centred.kept.all():
        design = (regression or _regression(source, centring, columns)).uncentred(centring)
        convert = design.to_original
        aliasing = design.null_direction(source.total(lambda rows: rows.total_weight))
        if null is not None and aliasing is not None:
            own = slice(None) if columns is None else columns
            generic = np.random.default_rng(0).uniform(1, 2, len(equations))
            null[equations[:, own]] = np.outer(generic, aliasing[own])
    unbounded = centred.unbounded
    unsupported = centred.unsupported
    if (satterthwaite := centred.satterthwaite) is not None:
        satterthwaite = replace(satterthwaite, bread=convert(satterthwaite.bread))
    return replace(
        centred,
        satterthwaite=satterthwaite,
        coef=converted(centred.coef, convert),
        root=converted(centred.root, convert),
        null_direction=null,
        unbounded=None if unbounded is None else converted(unbounded, convert),
        unsupported=None if unsupported is None else converted(unsupported, convert),
        centring=replace(centring, response=0.0, constant=None),
        of_centred=centred,
    )


def _regression(source: RowSource, centring: Centring, columns: IntArray | None) -> Solution:
    """A regression that shows which centred columns are aliased. Any but `columns` are kept."""
    source = centring.source(source).map(_without_response)
    if columns is None:
        return least_squares(source)
    own = least_squares(source.map(lambda rows: replace(rows, design=rows.design.select(columns))))
    spread = np.eye(source.preview(1).design.n_columns)[columns]
    kept = ~own.root.kept @ spread == 0
    root = CholeskyFactor(own.root.matrix @ spread, spread.T @ own.root.inverse, kept)
    return replace(own, coef=own.coef @ spread, root=root, norms=own.norms @ spread)


def _without_response(rows: Rows) -> Rows:
    """The rows with a response of ones, since their own may have several columns."""
    return replace(rows, response=np.ones(rows.n_rows), offset=None)
