"""A sample: a blueprint together with the rows that it was learned from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from formulae.design.absorbed_margins import without_absorbed_margins
from formulae.design.blueprint import Blueprint
from formulae.design.expressions.lags import lags_in
from formulae.design.frames.distribution import quantiles_in_place
from formulae.design.frames.frame import SUBSET, Frame
from formulae.design.frames.values import Factor, as_factor, renumbered
from formulae.design.frequencies import (
    FREQUENCIES,
    Counted,
    RepeatedFrame,
    check_repeatable,
    frequencies_in,
    with_frequencies,
)
from formulae.design.learning import Dropped, Recipe, learn
from formulae.design.notes import cautions, spelling_notes
from formulae.design.observations import Observations
from formulae.errors import DataError, warn
from formulae.formula.syntax import quote
from formulae.numerics.arrays import Array, BoolArray, IntArray
from formulae.numerics.data.rows import Rows, RowSource, Summary
from formulae.numerics.data.threaded import threaded

QUARTILES = np.linspace(0, 1, 5)
_SUBSET_NOTE = "Only the rows that subset= chose were used."


@dataclass(frozen=True, eq=False)
class Sample:
    """What every model starts from. Without a `frame`, it is what a saved model remembers.

    Code that can work part by part uses `rows`, `per_row`, `quartiles` and `grouped`. Code that
    needs all the rows at once uses `observations`. `remarks` are extra notes for the summary, and
    a pickle keeps the `spare_columns` beside those that the model reads. `nobs` counts each row as
    often as its frequency says.
    """

    recipe: Recipe
    blueprint: Blueprint
    nobs: int
    dropped: Dropped
    frame: Frame | None = None
    kept: IntArray | None = None
    remarks: tuple[str, ...] = ()
    spare_columns: tuple[str, ...] = ()

    @classmethod
    def learn(cls, recipe: Recipe, frame: Frame, rows: IntArray | None = None) -> Self:
        """Learn from a frame, or from some of its rows, without a warning."""
        blueprint, observations, dropped = learn(recipe, frame, rows)
        recipe = replace(recipe, scope=blueprint.scope)
        sample = cls(
            recipe,
            blueprint,
            observations.rows.nobs,
            dropped,
            observations.frame,
            observations.kept,
            (_SUBSET_NOTE,) if SUBSET in frame.read else (),
        )
        vars(sample)["observations"] = observations
        return sample._settled()

    def _settled(self) -> Self:
        """The sample, once its rows have shown which lower-order terms its factors absorb."""
        formula = self.blueprint.formula
        if not (formula.added and formula.absorbed_parts):
            return self
        hierarchy = self.recipe.hierarchy
        return self.with_blueprint(without_absorbed_margins(self.blueprint, hierarchy, self.total))

    def with_blueprint(self, blueprint: Blueprint) -> Self:
        """The same rows under a blueprint that reads the same values in another way."""
        old = self.observations
        new = blueprint.assemble(old.frame, old.kept, dict(old.values), None, None).rows
        sample = self.changed(blueprint=blueprint)
        rows = replace(old.rows, design=new.design, absorbed=new.absorbed)
        vars(sample)["observations"] = replace(old, rows=rows)
        return sample

    def keeping(self, choose: Callable[[Rows], BoolArray]) -> Self:
        """The sample of the rows that a function marks, with the same blueprint."""
        observations = self.observations.take(np.flatnonzero(choose(self.observations.rows)))
        sample = replace(self, kept=observations.kept, nobs=observations.rows.nobs)
        vars(sample)["observations"] = observations
        return sample

    def announce(self) -> Self:
        """Warn of what deserves it."""
        for message, category in cautions(self.blueprint):
            warn(message, category)
        if loss := self.dropped.caution(self.nobs):
            warn(loss)
        return self

    @property
    def notes(self) -> list[str]:
        """What a summary says of the formula and the rows."""
        warned = [message for message, _ in cautions(self.blueprint)]
        return [*self.remarks, *warned, *spelling_notes(self.blueprint), *self.dropped.notes]

    def with_equations(self, formula: str, equations: Mapping[str, str]) -> "Sample":
        """Learn another formula and other further equations from the same rows."""
        recipe = replace(self.recipe, equations=tuple(equations.items()))
        return self.changed(recipe=recipe).with_formula(formula, same_rows=True)

    def of_equation(self, name: str) -> "Sample":
        """The same rows and response, with one of the further equations as their only one."""
        formula = self.blueprint.formula
        own = replace(formula.equations[name], response=formula.response)
        return self.with_equations(own.with_terms(own.terms), {})

    def noting(self, remark: str) -> Self:
        """This sample with one more note."""
        return self.changed(remarks=(*self.remarks, remark))

    def changed(self, **changes: Any) -> Self:
        """This sample with other values for fields that its rows do not depend on."""
        sample = replace(self, **changes)
        vars(sample).update(vars(self) | changes)
        return sample

    @property
    def has_rows(self) -> bool:
        """Whether the sample comes from data, and not from a saved model."""
        return self.frame is not None

    @property
    def is_subset(self) -> bool:
        """Whether `subset=` chose the rows, which a saved sample remembers by its note."""
        return _SUBSET_NOTE in self.remarks

    @property
    def available(self) -> Frame:
        """A frame with the data's columns, for looking up their names."""
        return self.held_frame

    @property
    def held_frame(self) -> Frame:
        """The frame, for work that cannot do without it."""
        if self.frame is None:
            raise DataError(
                "This needs the rows that the model was fitted on, and a saved model has none. "
                "Fit it again on the data."
            )
        return self.frame

    @property
    def pickle_loses_rows(self) -> bool:
        """Whether a fit that is being pickled must first compute what its summary needs of rows."""
        return False

    @cached_property
    def observations(self) -> Observations:
        """All the used rows, in memory."""
        return self.blueprint.observe(self.held_frame, self.kept)

    @property
    def rows(self) -> RowSource:
        """The used rows, for a solver."""
        return self.observations.rows

    def per_row(self, compute: Callable[[Observations], Any]) -> Any:
        """An array as a Series, or a dict of arrays as a frame, with an entry a used row."""
        return self.observations.labelled(compute(self.observations))

    def total(
        self, measure: Callable[[Observations], Summary], extra: Sequence[str] = ()
    ) -> Summary:
        """The sum of `measure` over the parts, whose frames also hold the `extra` columns."""
        return measure(self.observations)

    def quartiles(self, compute: Callable[[Rows], Array]) -> list[float]:
        """The minimum, quartiles and maximum of a fresh array that has a value for each row."""
        rows = self.observations.rows
        if rows.frequencies is not None:
            return list(Counted(compute(rows), rows.frequencies).quantiles(QUARTILES).tolist())
        parts = threaded(rows).total(lambda part: [compute(part)])
        values = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return list(quantiles_in_place(values, QUARTILES).tolist())

    def grouped(self, groups: Any, option: str = "groups") -> tuple[RowSource, int]:
        """The rows with the codes of their groups, and the number of groups."""
        seen = self.observations
        label = f"({groups})" if isinstance(groups, str) else None
        if any(label == part.groups_label for part in self.blueprint.formula.absorbed_parts):
            codes = seen.values[str(label)]  # which spares reading the labels again
        else:
            codes = groups_of(self.blueprint, seen, groups, option).codes
        codes, used = renumbered(codes, int(codes.max()))
        return replace(seen.rows, groups=codes.astype(np.intp)), len(used)

    def has_rows_of(self, other: "Sample") -> bool:
        """Whether another sample's rows have the same labels, in the same order."""
        return self.nobs == other.nobs and self.observations.index.equals(other.observations.index)

    def with_formula(self, formula: str, *, same_rows: bool = False) -> "Sample":
        """Learn another formula from the same data.

        With `same_rows` it is held to this sample's rows, and may use only columns present there.
        """
        recipe = replace(self.recipe, formula=formula)
        if not same_rows or self.kept is None:
            return Sample.learn(recipe, self.held_frame)
        sample = Sample.learn(recipe, self.held_frame, self.kept)
        vars(sample)["dropped"] = self.dropped
        return sample

    def on_rows(self, rows: IntArray) -> "Sample":
        """Learn everything again from some of the used rows, which may repeat."""
        return Sample.learn(self.recipe, self.held_frame, self.observations.positions[rows])

    @property
    def has_frequencies(self) -> bool:
        """Whether some row that is at hand stands for more than one observation."""
        if self.blueprint.freq_weights is None or self.frame is None:
            return False
        return self.nobs > len(self.frame if self.kept is None else self.kept)

    def with_frequencies(self, counts: Array | IntArray, *, relearn: bool = False) -> "Sample":
        """The used rows with other frequencies, of which zero drops a row: a resample, or a fold.

        The design keeps its columns, unless everything is to be learned again.
        """
        positions = self.observations.positions
        every = np.bincount(positions, counts, len(self.held_frame)).astype(float)
        frame = with_frequencies(self.held_frame, every)
        kept = np.flatnonzero(every)
        text = self.blueprint.freq_weights or quote(FREQUENCIES)
        recipe = replace(self.recipe, freq_weights=text)
        if relearn:
            return Sample.learn(recipe, frame, kept)
        blueprint = replace(self.blueprint, freq_weights=text)
        nobs = int(every.sum())
        return replace(self, recipe=recipe, blueprint=blueprint, nobs=nobs, frame=frame, kept=kept)

    def repeated(self, caller: str) -> "Sample":
        """The sample with a row of its frame for each observation, for a `caller` that needs it."""
        if not self.has_frequencies:
            return self
        check_repeatable(self.nobs, f"`{caller}`")
        return self._repeated()

    def _repeated(self) -> "Sample":
        counts = np.asarray(frequencies_in(self.held_frame), np.intp)
        positions = self.observations.positions
        # Unused rows come too, for a formula that can use them.
        check_repeatable(int(counts.sum()), "With the rows that it drops, this")
        frame = RepeatedFrame.taken(self.held_frame, np.arange(len(counts)).repeat(counts))
        used = counts[positions]
        kept = np.arange(self.nobs) + (counts.cumsum()[positions] - used.cumsum()).repeat(used)
        is_whole = np.array_equal(kept, np.arange(len(frame)))
        ones = with_frequencies(frame, np.ones(len(frame)))
        return replace(self, frame=ones, kept=None if is_whole else kept)

    def held_out(self, rows: IntArray) -> Frame:
        """Some of the used rows as data to predict from, with their lags from all the rows."""
        blueprint = self.blueprint
        positions = self.observations.positions[rows]
        frame = self.held_frame.subset(blueprint.columns, positions)
        for name, lag in lags_in(blueprint.program.everything).items():
            frame.read[name] = lag.column(blueprint.run(self.held_frame)).take(positions)
        return frame

    def __getstate__(self) -> dict[str, Any]:
        state = {name: getattr(self, name) for name in self.__dataclass_fields__}
        if self.frame is not None:
            names = [*self.blueprint.columns, *self.spare_columns]
            names += [name for name in (FREQUENCIES, SUBSET) if name in self.frame]
            state["frame"] = replace(self.frame.subset(names), source=None)
        return state


def groups_of(blueprint: Blueprint, observations: Observations, groups: Any, option: str) -> Factor:
    """The group of each of some observations."""
    expression, run = blueprint.extra(observations.frame, groups, option)
    missing = expression.missing(run)
    positions = observations.positions
    gaps = np.zeros(0, bool) if missing is None else missing[positions]
    if not gaps.any():
        factor = as_factor(expression.value(run, observations.kept), option)
        if not (gaps := factor.codes < 0).any():
            return factor
    row = run.frame.label(positions[gaps.argmax()])
    raise DataError(f"{option}= is missing in row {row}, which the model uses.")
