"""Average marginal effects: how the mean prediction changes when a column of the data does.

The column is changed in every row and the formula is evaluated again, so each transform and
interaction that reads it changes with it. Standard errors are by the delta method.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from formulae.backends.display.predictors import Predictor
from formulae.backends.likelihood.response import coded
from formulae.design.program import columns_read
from formulae.design.sample import Sample
from formulae.design.variables import Encoded
from formulae.errors import DataError, check_choice
from formulae.numerics.arrays import Array
from formulae.numerics.distributions import t_critical, t_p_value
from formulae.numerics.rows import Rows

if TYPE_CHECKING:
    from formulae.backends.likelihood.likelihood import LikelihoodFit

_STEP = 1e-5  # near the cube root of the rounding error, as suits a central difference


def marginal_effects(
    fit: "LikelihoodFit", variables: str | Sequence[str] | None, alpha: float
) -> pd.DataFrame:
    """The table of `LikelihoodFit.marginal_effects`."""
    critical, estimates = t_critical(alpha, fit.estimates.df), fit.estimates
    margins = _Margins(fit.sample, coded(fit.sample.observations.rows), fit._summed_means)
    if bound := min(fit.blueprint.scope.row_bound, default=None):
        raise DataError(
            f"`{bound}` depends on other rows than its own, so it cannot follow a change in one "
            "column. Compute it as a column first, or use a transform such as scale()."
        )
    names = [variables] if isinstance(variables, str) else list(variables or margins.readers)
    for name in names:
        check_choice("variables", name, margins.readers)
    labels, changes = [], [np.zeros((0, 1 + len(estimates.coef)))]
    for name, contrast, change in margins.effects(names):
        classes = [(each,) for each in fit.classes or ()] if len(change) > 1 else [()]
        labels += [(name, contrast, *each) for each in classes]
        changes.append(change)
    estimate, gradient = np.vstack(changes)[:, 0], np.vstack(changes)[:, 1:]
    se = np.linalg.norm(estimates.combine(gradient)[1], axis=1)
    statistic = estimate / np.where(se > 0, se, np.nan)
    columns = {
        "estimate": estimate,
        "se": se,
        "statistic": statistic,
        "p_value": t_p_value(statistic, estimates.df),
        "lower": estimate - critical * se,
        "upper": estimate + critical * se,
    }
    levels = ["variable", "contrast", "class"][: len(labels[0]) if labels else 2]
    return pd.DataFrame(columns, pd.MultiIndex.from_tuples(labels, names=levels))


@dataclass(frozen=True, eq=False)
class _Margins:
    """`sums` gives the weighted sums over some rows of predictions and of their gradients."""

    sample: Sample
    rows: Rows
    sums: Callable[[Rows], Array]

    @cached_property
    def readers(self) -> dict[str, list[str]]:
        """For each column, the labels of the variables that read it."""
        readers: dict[str, list[str]] = {}
        for label, expression in self.sample.blueprint.program.variables.items():
            for name in columns_read([expression]):
                readers.setdefault(name, []).append(label)
        return readers

    def effects(self, names: list[str]) -> Iterator[tuple[str, str, Array]]:
        """Each effect's variable and contrast, and the change in the mean of `sums`."""
        variables, steps = self.sample.blueprint.variables, dict[str, None]()
        for name in names:
            column, labels = Predictor.of(self.sample, name), self.readers[name]
            if column.levels is not None:
                count, places = len(column.places), np.arange(len(column.levels))
                settings = (self._values(column, np.full(count, x), labels) for x in places)
                yield from self._contrasts(name, column.levels, settings)
                continue
            # A factor made from a number, such as cut(x), has steps and no slope.
            steps |= dict.fromkeys(x for x in labels if variables[x].levels is not None)
            if smooth := [x for x in labels if variables[x].levels is None]:
                yield name, "slope", self._slope(column, smooth)
        for label in steps:
            levels, count = variables[label].levels or (), self.rows.n_rows
            settings = ({label: np.full(count, code)} for code in range(len(levels)))
            yield from self._contrasts(label, levels, settings)

    def _contrasts(
        self, name: str, levels: tuple[object, ...], settings: Iterator[Mapping[str, Encoded]]
    ) -> Iterator[tuple[str, str, Array]]:
        means = [self._mean(values, 1.0) for values in settings]
        blueprint, base = self.sample.blueprint, 0
        for label in self.readers.get(name, [name]):
            variable = blueprint.variables[label]
            if variable.levels == levels and variable.contrast.kind == "Treatment":
                base = variable.contrast.left_out(levels, label)
        for place, level in enumerate(levels):
            if place != base:
                yield name, f"{level} - {levels[base]}", means[place] - means[base]

    def _slope(self, column: Predictor, labels: list[str]) -> Array:
        places, spread = column.places, float(column.known.std()) or 1.0
        is_bare = labels == [column.name]
        # A transform of a positive column, such as its logarithm, may bend sharply near zero.
        step = _STEP * (spread if is_bare or column.known.min() <= 0 else np.fmin(places, spread))
        up, down = places + step, places - step
        scale = np.nan_to_num(1 / (up - down))
        try:
            above, below = (self._values(column, x, labels) for x in (up, down))
        except DataError as error:
            raise DataError(
                f"`{column.name}` has no slope at the edge of its range, where a term ends. Name "
                "the other columns: marginal_effects([...])."
            ) from error
        return self._mean(above, scale) - self._mean(below, scale)

    def _values(self, column: Predictor, places: Array, labels: list[str]) -> dict[str, Encoded]:
        """The values of some variables, with a column moved to some places."""
        blueprint, kept = self.sample.blueprint, self.sample.observations.kept
        expressions = {label: blueprint.program.variables[label] for label in labels}
        frame = self.sample.held_frame.subset(columns_read(expressions.values()), kept)
        missing = column.column.missing if column.levels is None else None
        frame.read[column.name] = replace(column.at(places), missing=missing)
        run, values = blueprint.run(frame), {}
        for label, expression in expressions.items():
            variable = blueprint.variables[label]
            values[label] = variable.encode(expression.value(run, None))
            if variable.levels is None:
                run.check_finite(values[label], None, label)
            elif values[label].min() < 0:
                raise DataError(f"Changing `{column.name}` gives `{label}` a level that is new.")
        return values

    def _mean(self, changed: Mapping[str, Encoded], scale: Array | float) -> Array:
        values, rows = {**self.sample.observations.values, **changed}, self.rows
        design = self.sample.blueprint.layout.design(values, rows.n_rows)
        weights = rows.weigh(np.full(rows.n_rows, scale / rows.total_weight))
        return self.sums(replace(rows, design=design, weights=weights))
