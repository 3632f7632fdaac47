"""The blueprint: all that was learned from a model's rows, and its replay on any rows."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from formulae.arguments import check_choice
from formulae.design.expressions.aliases import with_aliases
from formulae.design.expressions.evaluation import Expression, Run, present
from formulae.design.expressions.lags import Lag
from formulae.design.expressions.program import (
    GIVEN_WEIGHTS,
    Program,
    columns_read,
    missing_rows,
    weights_of,
)
from formulae.design.expressions.scope import Scope
from formulae.design.frames.frame import Frame
from formulae.design.frames.matching import as_text
from formulae.design.frames.text import unseen_levels
from formulae.design.frames.times import is_dates
from formulae.design.frames.values import DataColumn, as_factor, as_numbers, extent, take
from formulae.design.frequencies import bind_frequencies, evaluate_frequencies, frequencies_in
from formulae.design.observations import Observations
from formulae.design.options import Unseen
from formulae.design.terms.layout import Layout
from formulae.design.terms.variables import MISSING, UNSEEN, Encoded, Variable
from formulae.design.unseen import averaging_smooths
from formulae.errors import DataError, ExtrapolationWarning, warn
from formulae.formula.syntax import called_name, quote
from formulae.formula.terms import Formula, Part, Term
from formulae.messages import listing
from formulae.numerics.arrays import Array, BoolArray, IntArray
from formulae.numerics.data.absorbed import AbsorbedFactor
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows

FAR = 0.5  # how far beyond a column's range, as a share of that range, draws a warning

ResponseKind: TypeAlias = Literal[
    "number", "counts", "classes", "ordered classes", "survival", "columns"
]
_MAX_SLOPES = 20  # of an absorbed factor, whose tables grow with the square of their number


@dataclass(frozen=True, eq=False)
class Blueprint:
    """Plain data that turns rows into a design.

    `weights` and `freq_weights` are the texts of their expressions, `columns` are those that the
    model reads, and `ranges` holds the extent of each numeric column that a predictor reads. With
    `keep_missing`, a row that lacks a predictor stays, with NaN for a number and MISSING for a
    level. `aliases` are the frame's at the fit, and `zones` the time zone of each column of dates,
    if need be None. `part_variables` are those of the formula's parts, and the factors of their
    groups, whose codes are among the values of observations but are no columns of the design.
    New rows need not have the `unused` variables: see `needing`.
    """

    formula: Formula
    response: Variable | None
    variables: dict[str, Variable]
    weights: str | None
    scope: Scope
    columns: tuple[str, ...]
    ranges: dict[str, tuple[float, float]]
    keep_missing: bool = False
    aliases: dict[str, str] = field(default_factory=dict)
    zones: dict[str, Any] = field(default_factory=dict)
    freq_weights: str | None = None
    part_variables: dict[str, Variable] = field(default_factory=dict)
    unused: frozenset[str] = frozenset()

    @cached_property
    def layout(self) -> Layout:
        """The design's columns."""
        return Layout.of(self.formula, self.variables)

    @cached_property
    def program(self) -> Program:
        """The expressions, with their statistics frozen."""
        return Program.bind(self.formula, self.weights, frozenset(self.columns), self.scope)

    @property
    def response_kind(self) -> ResponseKind | None:
        """What the response is. Only `cbind(successes, failures)` is binomial "counts"."""
        response = self.response
        if response is None or self.formula.response is None:
            return None
        if response.levels is not None:
            return "ordered classes" if response.is_ordinal else "classes"
        if response.width is None:
            return "number"
        node = self.formula.response
        if called_name(node) == "Surv":
            return "survival"
        is_pair = called_name(node) == "cbind" and len(node.children) == response.width == 2
        return "counts" if is_pair else "columns"

    def rows_of(
        self, design: Design, response: Encoded, weights: Array | None, offset: Array | None
    ) -> Rows:
        """Rows as the solvers take them, from the response's encoded values."""
        rows = Rows(design, response.astype(float, copy=False), weights, offset)
        is_counts = response.ndim == 2 and self.response_kind == "counts"  # new rows have none
        return rows.with_counts(*response.T) if is_counts else rows

    def part_layout(self, part: Part) -> Layout:
        """The columns of a part's own terms, such as random slopes or instruments."""
        variables = self.variables | self.part_variables
        labels = (x for t in (*part.formula.terms, *part.formula.implied) for x in sorted(t.key))
        return Layout.of(part.formula, {x: variables[x] for x in labels if x in variables})

    @cached_property
    def equation_layouts(self) -> dict[str, Layout]:
        """The columns of each further equation, by its name."""
        return {x.name: self.part_layout(x) for x in self.formula.parts if x.kind == "equation"}

    @property
    def layouts(self) -> tuple[Layout, ...]:
        """The columns of the formula's own equation, and of any further ones."""
        return self.layout, *self.equation_layouts.values()

    @cached_property
    def equation_variables(self) -> dict[str, Variable]:
        """The variables of the formula's terms, and of those of any further equations."""
        labels = (x for part in self.formula.parts if part.kind == "equation" for x in part.labels)
        return self.variables | {
            x: self.part_variables[x] for x in labels if x not in self.variables
        }

    def needing(self, terms: Iterable[Term]) -> "Blueprint":
        """The blueprint of a fit whose predictions depend on only some of the terms.

        On new rows the other terms' variables are not read, and are zero or at their first level.
        """
        unused = frozenset(self.variables).difference(*(term.key for term in terms))
        narrowed = replace(self)
        vars(narrowed).update(vars(self), unused=unused)
        return narrowed

    @property
    def fixed_predictors(self) -> list[Expression]:
        """What a prediction reads if every random effect is zero."""
        program = self.program
        fixed = {x for part in self.formula.parts if part.kind != "random" for x in part.labels}
        parts = (expression for label, expression in program.parts.items() if label in fixed)
        return [*program.variables.values(), *program.offsets, *parts]

    @property
    def _predictors(self) -> list[Expression]:
        """What a prediction reads."""
        program = self.program
        every = program.variables | program.parts
        return [*(x for label, x in every.items() if label not in self.unused), *program.offsets]

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def run(self, frame: Frame) -> Run:
        """A run on a frame that leaves the blueprint as it is."""
        frame = frame.matching(self.columns, taken=self.columns)
        if self.zones:
            names = (name for name in self.zones if name in frame)
            times = {name: _in_zone(frame[name], self.zones[name], name) for name in names}
            frame = replace(frame, read=frame.read | times)
        return Run(frame, dict(self.scope.learned), set(self.scope.row_bound))

    def with_frequencies(self, run: Run) -> Run:
        """A run whose frame holds the rows' frequencies, if the model has any."""
        if self.freq_weights is not None:
            expression = bind_frequencies(self.freq_weights, run.frame, self.scope)
            run.frame = evaluate_frequencies(expression, run)
        return run

    def assemble(
        self,
        frame: Frame,
        kept: IntArray | None,
        values: dict[str, Encoded],
        weights: Array | None,
        offset: Array | None,
    ) -> Observations:
        """Observations from their variables' values, which may include the response's."""
        count = len(frame if kept is None else kept)
        label = None if self.response is None else self.response.label
        make = self._design_with_gaps if self.keep_missing else self.layout.design
        design = make(values, count)
        response = values[label] if label in values else np.broadcast_to(np.nan, count)
        rows = self.rows_of(design, response, weights, offset)
        if parts := self.formula.absorbed_parts:
            rows = replace(rows, absorbed=tuple(self._absorbed(x, values, count) for x in parts))
        if layouts := self.equation_layouts.values():
            rows = replace(rows, equations=tuple(own.design(values, count) for own in layouts))
        strata = self.formula.strata
        if strata and not self.formula.absorbs_constant and strata.groups_label in values:
            # Strata that have no baseline of their own are the design of a scale.
            label = str(strata.groups_label)
            dummies = Design.of_factor(values[label], len(self.part_variables[label].levels or ()))
            rows = replace(rows, equations=(*rows.equations, dummies))
        return Observations(frame, kept, values, rows)

    def _absorbed(self, part: Part, values: dict[str, Encoded], count: int) -> AbsorbedFactor:
        label = str(part.groups_label)
        slopes: tuple[Array, ...] = ()
        if part.formula.terms:
            layout = self.part_layout(part)
            if (n_slopes := len(layout.names) - 1) > _MAX_SLOPES:
                raise DataError(
                    f"`{part.title}` has {n_slopes:,} slopes for each level, and the limit is "
                    f"{_MAX_SLOPES}. For an effect at each combination of two factors, absorb a:b."
                )
            slopes = tuple(layout.design(values, count).dense().T[1:])
        return AbsorbedFactor(values[label], len(self.part_variables[label].levels or ()), slopes)

    def _design_with_gaps(self, values: dict[str, Encoded], count: int) -> Design:
        """The design, with NaN in the terms of a factor wherever its level is missing."""
        factors = (x for x, variable in self.variables.items() if variable.levels is not None)
        gaps = {x: mask for x in factors if (mask := values[x] == MISSING).any()}
        filled = {x: np.where(mask, 0, values[x]) for x, mask in gaps.items()}
        design = self.layout.design(values | filled, count)
        for label, mask in gaps.items():
            terms = [term.label for term in self.formula.terms if label in term.key]
            own = {j for term in terms for j in self.layout.columns[term]}
            blank = np.where(mask, np.nan, 1.0)
            subterms = (
                replace(subterm, numbers=(*subterm.numbers, blank))
                if subterm.columns[0] in own
                else subterm
                for subterm in design.subterms
            )
            design = replace(design, subterms=tuple(subterms))
        return design

    def observe(self, frame: Frame, kept: IntArray | None) -> Observations:
        """Replay on rows that the model was learned from, with their response and weights."""
        run = self.with_frequencies(self.run(frame))
        program = self.program
        variables = self.response, *(self.variables | self.part_variables).values()
        values = {x.label: self.encode(x, run, kept) for x in filter(None, variables)}
        weights = None if program.weights is None else weights_of(program.weights, run, kept)
        found = self.assemble(frame, kept, values, weights, program.offset(run, kept))
        return found.occurring(frequencies_in(run.frame, kept))

    def replay(
        self, frame: Frame, unseen: str = "raise", weights: Any = None, *, weighted: bool = False
    ) -> Observations:
        """Replay on new rows, keeping those that have what the model needs.

        If `weighted`, the rows get the given `weights`, or else the model's own expression.
        Levels to be averaged keep the code UNSEEN, for `by_unseen_factors` to deal with.
        """
        check_choice("unseen", unseen, get_args(Unseen))
        program = self.program
        self._require_row_wise(self.scope.row_bound)
        run = self.run(frame)
        if unseen == "average":
            run.learned.update(averaging_smooths(run.learned))
        frame = run.frame
        needed = program.offsets if self.keep_missing else self._predictors
        kept = present(missing_rows(needed, run))
        variables = self.variables | {x: self.part_variables[x] for x in program.parts}
        # A new stratum, or group of a random term, is no fault: it stays, with the code UNSEEN.
        strata = self.formula.strata.labels if self.formula.strata else ()
        groups = (x for x in (*self.formula.random_groups, *strata) if x not in self.unused)
        values = {x: self.encode(variables.pop(x), run, kept, "new") for x in groups}
        values |= {x: np.zeros_like(variables.pop(x).blank(run.count(kept))) for x in self.unused}
        values |= {x: self.encode(v, run, kept, unseen) for x, v in variables.items()}
        unknown = [values[x] == UNSEEN for x, v in variables.items() if v.levels is not None]
        absorbed = (values[str(x.groups_label)] for x in self.formula.absorbed_parts)
        if unseen == "average" and any((codes == UNSEEN).any() for codes in absorbed):
            raise DataError('A new level of an absorbed factor has no effect. Pass unseen="nan".')
        if unseen == "nan" and np.any(unknown):
            known = np.flatnonzero(~np.any(unknown, axis=0))
            values = {label: value[known] for label, value in values.items()}
            kept = known if kept is None else kept[known]
        row_weights = self.new_weights(frame, kept, weights) if weighted else None
        found = self.assemble(frame, kept, values, row_weights, program.offset(run, kept))
        self._require_row_wise(run.row_bound)  # a function may show its kind only on these rows
        return replace(found, extrapolated=self.extrapolated(found))

    def _require_row_wise(self, row_bound: set[str]) -> None:
        walked = (part for x in self._predictors for part in x.walk())
        parts = (part.node.text for part in walked if not isinstance(part, Lag))
        if row_bound and (bound := next((text for text in parts if text in row_bound), None)):
            raise DataError(
                f"`{bound}` depends on other rows than its own, so it cannot be replayed on new "
                "rows. Compute it as a column first, or use a statistic or transform, which is "
                "frozen at the fit, such as x.fillna(x.median()) or scale(x)."
            )

    def extra(self, frame: Frame, given: Any, option: str) -> tuple[Expression, Run]:
        """Bind a per-row option: a column's name, an expression, an array or a Series."""
        frame, text = with_option(frame, given, option)
        scope = self.scope.reopened()
        frame = with_aliases(frame, None, text, scope, taken=self.columns)
        bare = Formula(text, None, False, ())
        expression = Program.bind(bare, text, frame, scope, frame.hint).weights
        assert expression is not None
        return expression, Run(frame, scope.learned, scope.row_bound)

    def encode(
        self, variable: Variable, run: Run, kept: IntArray | None, unseen: str = "raise"
    ) -> Encoded:
        """A variable's numbers or codes on some rows of a run."""
        label = variable.label
        expression = self.program.encoded[label]
        rows, gaps = expression.present_among(run, kept) if self.keep_missing else (kept, None)
        if run.count(rows) == 0:  # an empty column has no telling what kind it is
            return variable.blank(run.count(kept))
        value = expression.value(run, rows)
        encoded = variable.encode(value)
        if variable.may_be_infinite:
            run.check_defined(encoded, rows, label)
        elif variable.levels is None:
            run.check_finite(encoded, rows, label)
        elif unseen in ("raise", "new") and encoded.min() < 0:
            factor = as_factor(value, label)
            unknown = [factor.levels[code] for code in np.unique(factor.codes[encoded < 0])]
            if unseen == "raise":
                raise unseen_levels(label, unknown, variable.levels)
            known = {as_text(level): level for level in variable.levels}
            for level in unknown:
                if (twin := known.get(as_text(level))) is not None:
                    raise DataError(
                        f"`{label[1:-1]}` has the group {level!r}, which the fit knows as "
                        f"{twin!r}. Convert the column to the type that it had in the fit."
                    )
        return variable.padded(encoded, gaps)

    def new_weights(self, frame: Frame, kept: IntArray | None, given: Any) -> Array | None:
        """The weights of new rows: those given, or by the model's expression; NaN if missing."""
        expression = self.program.weights
        run = self.run(frame)
        if given is not None:
            scalar = np.ndim(given) == 0 and not isinstance(given, str)
            given = np.full(len(frame), given) if scalar else given
            expression, run = self.extra(frame, given, "weights")
        elif expression is None:
            return None
        elif absent := [name for name in columns_read([expression]) if name not in run.frame]:
            lack = "" if GIVEN_WEIGHTS in absent else f" or the column {listing(absent)}"
            raise DataError(f"After a weighted fit, a prediction interval needs weights={lack}.")
        weights = np.full(len(frame), np.nan)
        rows = present(expression.missing(run))
        weights[slice(None) if rows is None else rows] = weights_of(expression, run, rows)
        return take(weights, kept)  # type: ignore[no-any-return]

    def extrapolated(self, found: Observations) -> BoolArray:
        """Which rows lie outside the fitted ranges. Warns of any that lie far outside."""
        frame = found.frame
        kept = found.kept
        outside = np.zeros(found.rows.n_rows, bool)
        ranges = self.ranges
        if self.unused:
            ranges = {x: ranges[x] for x in columns_read(self._predictors) if x in ranges}
        for name, (low, high) in ranges.items() if len(outside) else ():
            if kept is not None and (label := quote(name)) in found.values:
                values = found.values[label]  # these rows have been taken already
            else:
                values = as_numbers(take(frame[name].value, kept), name)
            least, greatest = frame[name].extent if kept is None else extent(values)
            if (least >= low and greatest <= high) or low > high:  # or no value at the fit
                continue
            rows = np.flatnonzero((values < low) | (values > high))
            if (missing := frame[name].missing) is not None:  # a filled gap is no value of its own
                rows = rows[~missing[rows if kept is None else kept[rows]]]
            outside[rows] = True
            beyond = np.maximum(low - values[rows], values[rows] - high)
            if (beyond > FAR * (high - low)).any():
                warn(
                    f"`{name}` = {values[rows[beyond.argmax()]]:.6g} lies far outside the range "
                    f"that the model was fitted on, {low:.6g} to {high:.6g}.",
                    ExtrapolationWarning,
                )
        return outside


def with_option(frame: Frame, given: Any, option: str) -> tuple[Frame, str]:
    """A frame on which a per-row option is an expression, and that expression's text."""
    if not isinstance(given, str):
        return frame.with_vector(f"({option})", given, option), f"`({option})`"
    return frame, frame.spelt(given)


def zones_of(frame: Frame, names: Iterable[str]) -> dict[str, Any]:
    """The time zone, or None, of each of some columns that holds dates."""
    values = {name: frame[name].value for name in names}
    return {name: x.dt.tz for name, x in values.items() if is_dates(x)}


def _in_zone(column: DataColumn, zone: Any, name: str) -> DataColumn:
    """Dates in the zone that they had at the fit, so that their hours and days mean the same."""
    times = column.value
    if not is_dates(times) or str(times.dt.tz) == str(zone) or times.isna().all():
        return column
    if zone is None and str(times.dt.tz) != "UTC":
        raise DataError(
            f"`{name}` has the time zone {times.dt.tz}, but had none at the fit. To keep the time "
            "on the clock, use .dt.tz_localize(None); if the fit's times were UTC, "
            ".dt.tz_convert(None)."
        )
    if times.dt.tz is None and str(zone) != "UTC":
        raise DataError(
            f"`{name}` has no time zone, but had {zone} at the fit. If these are times in that "
            f'zone, use .dt.tz_localize("{zone}").'
        )
    moved = times.dt.tz_localize(zone) if times.dt.tz is None else times.dt.tz_convert(zone)
    return replace(column, value=moved)
