"""Average marginal effects: how the mean prediction changes when a column of the data does.

The column is changed in every row and the formula is evaluated again, so each transform and
interaction that reads it changes with it. Standard errors are by the delta method.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from formulae.analysis.counterfactual import counterfactual
from formulae.analysis.predictors import Predictor
from formulae.arguments import check_choice, check_share
from formulae.core.estimates import rests_on
from formulae.core.protocols import Differentiable
from formulae.design.expressions.program import columns_read
from formulae.design.frames.values import DataColumn
from formulae.design.observations import Observations
from formulae.design.terms.variables import Encoded
from formulae.errors import DataError
from formulae.numerics.arrays import Array, BoolArray
from formulae.report import Report
from formulae.report.estimates import EstimateTable

_STEP = 1e-5  # near the cube root of the rounding error, as suits a central difference


def marginal_effects(
    fit: Differentiable, variables: str | Sequence[str] | None = None, alpha: float = 0.05
) -> Report:
    """The average effect of each column of the data on the predicted mean or probability.

    A number gets its `slope`, and a factor the change from its baseline to each other level.
    Every transform and interaction moves with the column, while offsets stay as they are. The
    average is over the fitted rows, by their weights.

    Parameters
    ----------
    variables : str or sequence of str, optional
        The names of some columns; by default, all that the terms read.
    alpha : float
        The significance level: the intervals have a confidence of `1 - alpha`.

    Returns
    -------
    Report
        Its `frame` has `estimate`, `se`, `statistic`, `p_value`, `lower` and `upper`, indexed by
        `variable` and `contrast`, and for three or more classes also by `class`.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.logit("am ~ log(wt)", fm.datasets.load("mtcars")).fit()
    >>> fit.marginal_effects().frame["estimate"].round(3).to_dict()
    {('wt', 'slope'): -0.356}
    """
    check_share("alpha", alpha)
    margins = _Margins(fit)
    names = [variables] if isinstance(variables, str) else list(variables or margins.readers)
    for name in names:
        check_choice("variables", name, margins.readers)

    labels = []
    changes = [np.zeros((0, 1 + len(fit.conditioned.coef)))]
    for name, contrast, change in margins.effects(names):
        classes = [(each,) for each in fit.classes or ()] if len(change) > 1 else [()]
        labels += [(name, contrast, *each) for each in classes]
        changes.append(change)
    stacked = np.vstack(changes)
    columns = fit.conditioned.delta(stacked[:, 0], stacked[:, 1:]).table(alpha)
    levels = ["variable", "contrast", "class"][: len(labels[0]) if labels else 2]
    frame = pd.DataFrame(columns, pd.MultiIndex.from_tuples(labels, names=levels))
    return EstimateTable(frame, "Average marginal effects:", fit.caveats)


@dataclass(frozen=True, eq=False)
class _Margins:
    """Each average is a row for each class: the mean prediction, and then its gradient."""

    fit: Differentiable

    @cached_property
    def readers(self) -> dict[str, list[str]]:
        """For each column, the labels of the variables that read it."""
        readers: dict[str, list[str]] = {}
        for label, expression in self.fit.blueprint.program.variables.items():
            for name in columns_read([expression]):
                readers.setdefault(name, []).append(label)
        return readers

    def effects(self, names: list[str]) -> Iterator[tuple[str, str, Array]]:
        """Each effect's variable and contrast, and its change in the average."""
        variables = self.fit.blueprint.variables
        count = self._base.rows.n_rows
        stepped: dict[str, None] = {}
        for name in names:
            column = Predictor.of(self.fit.sample, name)
            if column.levels is not None:
                places = range(len(column.levels))
                settings = (self._changed({name: column.at(np.full(count, x))}) for x in places)
                yield from self._contrasts(name, column.levels, settings)
                continue
            # A factor made from a number, such as cut(x), has steps and no slope.
            factors = [x for x in self.readers[name] if variables[x].levels is not None]
            stepped |= dict.fromkeys(factors)
            if len(factors) < len(self.readers[name]):
                yield name, "slope", self._slope(column, factors)
        for label in stepped:
            levels = variables[label].levels or ()
            settings = (self._changed({}, {label: np.full(count, x)}) for x in range(len(levels)))
            yield from self._contrasts(label, levels, settings)

    @cached_property
    def _base(self) -> Observations:
        return self.fit.sample.observations

    @cached_property
    def _shares(self) -> Array:
        """Each row's share in an average."""
        rows = self._base.rows
        return rows.weigh(np.full(rows.n_rows, 1 / rows.total_weight))

    @cached_property
    def _separated(self) -> list[BoolArray]:
        """For each class, the rows whose prediction has run to its limit."""
        unbounded = self.fit.conditioned.unbounded
        assert unbounded is not None
        return [rests_on(each.jacobian, unbounded) for each in self.fit.linearised(self._base)]

    def _changed(
        self, columns: Mapping[str, DataColumn], codes: Mapping[str, Encoded] | None = None
    ) -> Observations:
        return counterfactual(self.fit.blueprint, columns, codes=codes, base=self._base)

    def _contrasts(
        self, name: str, levels: tuple[object, ...], settings: Iterator[Observations]
    ) -> Iterator[tuple[str, str, Array]]:
        means = [self._average(each, self._shares) for each in settings]
        base = 0
        for label in self.readers.get(name, [name]):
            variable = self.fit.blueprint.variables[label]
            if variable.levels == levels and variable.contrast.kind == "Treatment":
                base = variable.contrast.left_out(levels, label)
        for place, level in enumerate(levels):
            if place != base:
                yield name, f"{level} - {levels[base]}", means[place] - means[base]

    def _slope(self, column: Predictor, factors: list[str]) -> Array:
        places = column.places
        spread = float(column.known.std()) or 1.0
        is_bare = self.readers[column.name] == [column.name]
        # A transform of a positive column, such as its logarithm, may bend sharply near zero.
        step = _STEP * (spread if is_bare or column.known.min() <= 0 else np.fmin(places, spread))
        ends = places + step, places - step
        shares = self._shares * np.nan_to_num(1 / (ends[0] - ends[1]))
        held = {label: self._base.values[label] for label in factors}
        moved = (replace(column.at(end), missing=column.column.missing) for end in ends)
        try:
            above, below = (self._changed({column.name: each}, held) for each in moved)
        except DataError as error:
            if self.fit.blueprint.scope.row_bound:
                raise
            raise DataError(
                f"`{column.name}` has no slope at the edge of its range, where a term ends. Name "
                "the other columns: marginal_effects([...])."
            ) from error
        return self._average(above, shares) - self._average(below, shares)

    def _average(self, observations: Observations, shares: Array) -> Array:
        link = self.fit.link
        estimates = self.fit.conditioned
        predictions = self.fit.linearised(observations)
        averages = np.zeros((len(predictions), 1 + len(estimates.coef)))
        for place, (values, jacobian) in enumerate(predictions):
            weights = shares * link.slope(values)
            if estimates.unbounded is not None:
                # Rows that stay at their limit add no noise. Any that is moved there has no error.
                at_limit = rests_on(jacobian, estimates.unbounded)
                is_known = not at_limit.all() and not (at_limit & ~self._separated[place]).any()
                weights = np.where(at_limit, 0, weights) if is_known else weights * np.nan
            averages[place, 0] = shares @ link.mean(values)
            averages[place, 1 : 1 + jacobian.n_columns] = jacobian.transpose_times(weights)
        return averages
