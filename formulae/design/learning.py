"""Learns a blueprint from a formula and a frame."""

from dataclasses import dataclass, field, replace

import numpy as np

from formulae.arguments import check_choice
from formulae.design.blueprint import Blueprint, zones_of
from formulae.design.expressions.aliases import with_aliases
from formulae.design.expressions.evaluation import Expression, Read, Run, present
from formulae.design.expressions.program import (
    Program,
    checked_extent,
    columns_read,
    missing_rows,
    self_contained,
    weights_of,
)
from formulae.design.expressions.scope import Scope
from formulae.design.frames.frame import SUBSET, Frame
from formulae.design.frames.values import any_of, as_factor, as_numbers, extent, is_factor, take
from formulae.design.frequencies import (
    FREQUENCIES,
    bind_frequencies,
    count_rows,
    evaluate_frequencies,
    frequencies_in,
    train,
)
from formulae.design.observations import Observations
from formulae.design.terms.variables import Encoded, Variable
from formulae.errors import DataError
from formulae.formula.algebra import read_formula
from formulae.formula.hierarchy import complete
from formulae.formula.parser import parse_expression
from formulae.formula.parts import with_instrumented
from formulae.formula.syntax import Name, called_name
from formulae.formula.terms import Formula
from formulae.messages import counted, listing
from formulae.numerics.arrays import IntArray


@dataclass(frozen=True, eq=False)
class Recipe:
    """What the user asked for. `weights` and `freq_weights` are the texts of expressions.

    The formula may have the kinds of part in `takes_parts`. `equations` are the names and texts of
    further ones.
    """

    formula: str
    weights: str | None
    missing: str
    hierarchy: str
    scope: Scope
    keep_missing: bool = field(default=False, kw_only=True)
    freq_weights: str | None = field(default=None, kw_only=True)
    takes_parts: tuple[str, ...] = field(default=(), kw_only=True)
    equations: tuple[tuple[str, str], ...] = field(default=(), kw_only=True)

    @property
    def further(self) -> str:
        """Any further equations, as they follow the formula in the title of a table."""
        return "".join(f", {name} = {' '.join(text.split())}" for name, text in self.equations)

    allows_infinite = False  # a curve may be finite where a part of it, such as log(0), is not

    def __post_init__(self) -> None:
        if not isinstance(self.formula, str):
            kind = type(self.formula).__name__
            raise TypeError(f'The formula comes first, as a string such as "y ~ x", not {kind}.')

    def matched(self, frame: Frame) -> Frame:
        """The frame, with the names that stand for its columns but for case or outer spaces."""
        parameters = getattr(self, "parameters", ())
        options = " + ".join(f"({x})" for x in (self.weights, self.freq_weights) if x is not None)
        text = self.weights if self.freq_weights is None else options
        return with_aliases(frame, self.formula, text, self.scope, parameters)

    def read(self, frame: Frame) -> tuple[Formula, Program, Scope]:
        """The completed formula, and its expressions bound in a fresh scope."""
        check_choice("missing", self.missing, ("drop", "raise"))
        weights = None if self.weights is None else parse_expression(self.weights)
        named = weights.children[0] if weights and called_name(weights) == "precision" else weights
        counts = None if self.freq_weights is None else parse_expression(self.freq_weights)
        spare = [node.name for node in (named, counts) if isinstance(node, Name)]
        scope = self.scope.reopened()
        own_strata = "strata" in self.formula and scope.defines(Name((0, 0), "strata"), called=True)
        formula = read_formula(
            self.formula,
            frame.names,
            [*spare, *frame.index_columns],
            self.takes_parts,
            self.equations,
            knows_strata=not own_strata,
        )
        frame.load(x for x in formula.names if x in frame.keys)
        read = frozenset(x for x in formula.names if x in frame)
        factors = frozenset(x for x in read if is_factor(frame[x].value))
        written = formula
        formula = with_instrumented(complete(written, self.hierarchy, factors, read))
        if formula.absorbed:  # a term that gave way must still make sense, now and in a saved fit
            Program.bind(written, None, frame, scope, frame.hint)
        columns = (*frame.keys, *frame.read, *frame.aliases)
        shared = None if scope.functions else self_contained(formula, self.weights, columns)
        program = shared or Program.bind(formula, self.weights, frame, scope, frame.hint)
        return formula, program, scope

    def frequencies(self, frame: Frame, scope: Scope) -> Expression | None:
        """The expression of the frequency weights, if there are any."""
        text = self.freq_weights
        return None if text is None else bind_frequencies(text, frame, scope)


@dataclass(frozen=True)
class Dropped:
    """How many rows a model does not use: `missing` in all, by `cause`, and for a `zero` weight."""

    missing: int = 0
    cause: tuple[tuple[str, int], ...] = ()
    zero: int = 0

    def __add__(self, other: "Dropped") -> "Dropped":
        cause = dict(self.cause)
        cause |= {label: cause.get(label, 0) + count for label, count in other.cause}
        return Dropped(self.missing + other.missing, tuple(cause.items()), self.zero + other.zero)

    @property
    def notes(self) -> list[str]:
        """A sentence for each reason."""
        cause = listing(f"{count} in {label}" for label, count in self.cause if count)
        sentences = [
            (self.missing, f"deleted due to missingness ({cause})"),
            (self.zero, "with zero weight left out"),
        ]
        return [f"{counted(count, 'observation')} {what}." for count, what in sentences if count]

    def caution(self, n_used: int) -> str | None:
        """A warning, if over half of all the rows were lost to missing values."""
        n_rows = n_used + self.missing + self.zero
        if 2 * self.missing <= n_rows:
            return None
        worst_first = sorted(self.cause, key=lambda cause: -cause[1])
        cause = listing(f"{count:,} in `{label}`" for label, count in worst_first if count)
        return (
            f"{self.missing:,} of {n_rows:,} rows are dropped for missing values: {cause}. To keep "
            "more, leave out such a predictor or fill its gaps, as in x.fillna(x.median())."
        )

    def refuse_no_rows(self) -> DataError:
        """The error when these were all the rows."""
        return DataError(" ".join(["There are no rows to fit.", *self.notes]))


def choose_rows(
    program: Program, run: Run, missing: str, *, keep_missing: bool = False
) -> tuple[IntArray | None, Dropped]:
    """The rows that have every value that is needed, and a positive weight and frequency."""
    frame = run.frame
    sources = program.required if keep_missing and missing == "drop" else program.sources
    counts = frequencies_in(frame)
    absent = None if counts is None else any_of(counts == 0)
    unchosen = np.asarray(frame[SUBSET].value) == 0 if SUBSET in frame.read else None
    absent = any_of(absent, unchosen)
    run.kept = present(absent)
    if not run.count(run.kept):
        return run.kept, Dropped()
    train(sources.values(), run)
    masks = {label: mask for label, x in sources.items() if (mask := x.missing(run)) is not None}
    if absent is not None:
        masks = {x: gaps for x, mask in masks.items() if (gaps := mask & ~absent).any()}
    cause = {x: count_rows(frame, masks[x]) if x in masks else 0 for x in sources}
    uncounted = None if counts is None else frame[FREQUENCIES].missing
    if uncounted is not None and unchosen is not None:
        uncounted = any_of(uncounted & ~unchosen)
    if uncounted is not None:  # such a row counts as one
        masks["freq_weights"] = uncounted
        cause["freq_weights"] = int(uncounted.sum())
    if masks and missing == "raise":
        label, mask = next(iter(masks.items()))
        raise DataError(
            f"`{label}` is missing in {counted(int(mask.sum()), 'row')}, first in row "
            f'{frame.label(int(mask.argmax()))}. Fill them, or pass missing="drop".'
        )
    kept = present(any_of(absent, *masks.values()))
    n_complete = count_rows(frame, kept)
    n_missing = count_rows(frame, present(absent)) - n_complete + cause.get("freq_weights", 0)
    dropped = Dropped(n_missing, tuple(cause.items()))
    if program.weights is not None and run.count(kept):
        run.kept = kept
        train([program.weights], run)
        weights = weights_of(program.weights, run, kept)
        if not weights.all():
            kept = np.flatnonzero(weights) if kept is None else kept[weights > 0]
            dropped = replace(dropped, zero=n_complete - count_rows(frame, kept))
    return kept, dropped


def learn(
    recipe: Recipe, frame: Frame, rows: IntArray | None = None
) -> tuple[Blueprint, Observations, Dropped]:
    """Learn from the usable rows of a frame, or from the given `rows`, which must be usable."""
    frame = recipe.matched(frame)
    formula, program, scope = recipe.read(frame)
    if len(frame) == 0:
        raise Dropped().refuse_no_rows()
    counts = recipe.frequencies(frame, scope)
    if counts is not None:
        frame = evaluate_frequencies(counts, Run(frame, {}, set()))
    run = Run(frame, {}, scope.row_bound)
    kept, dropped = (
        choose_rows(program, run, recipe.missing, keep_missing=recipe.keep_missing)
        if rows is None
        else (rows, Dropped())
    )
    if run.count(kept) == 0:
        raise dropped.refuse_no_rows()
    if kept is not None:
        run = _relearned(program, run, kept)
    train(program.everything, run)
    nobs = count_rows(frame, kept)

    variables = dict[str, Variable]()
    values = dict[str, Encoded]()
    extents: dict[str, tuple[float, float]] = {}
    for label, expression in program.encoded.items():
        own, gaps = expression.present_among(run, kept) if recipe.keep_missing else (kept, None)
        value = expression.value(run, own)
        if counts is not None and is_factor(value):  # a level for each row is then no identifier
            variable = Variable.of_factor(label, as_factor(value, label, merge=False), nobs)
            encoded = variable.encode(value)
        else:
            variable, encoded = Variable.learn(label, value)
        values[label] = variable.padded(encoded, gaps)
        if (
            variable.levels is None
            and recipe.allows_infinite
            and expression is not program.response
        ):
            run.check_defined(encoded, own, label)
            variable = replace(variable, may_be_infinite=True)
        elif variable.levels is None:
            span = checked_extent(expression, encoded, run, own)
            if isinstance(expression, Read):
                extents[expression.function] = span
        elif rows is not None:  # a fold or a resample may lack the level that the user chose
            variable = replace(variable, contrast=variable.contrast.suited_to(variable.levels))
        variables[label] = variable
    weights = None if program.weights is None else weights_of(program.weights, run, kept)
    offset = program.offset(run, kept)
    ranges = {name: extents.get(name) or range_of(name, run) for name in ranged(program, frame)}
    scope.learned.update(run.learned)
    blueprint = draw_up(
        formula, program, recipe.weights, scope, variables, ranges, frame, recipe.keep_missing
    )
    frequencies = frequencies_in(frame, kept)
    if counts is not None:
        _check_repeats_alike(run)
        columns = tuple(dict.fromkeys([*blueprint.columns, *columns_read([counts])]))
        blueprint = replace(blueprint, columns=columns, freq_weights=recipe.freq_weights)
    observations = blueprint.assemble(frame, kept, values, weights, offset)
    return blueprint, observations.occurring(frequencies), dropped


def _check_repeats_alike(run: Run) -> None:
    """Refuse a call that looks at other rows, since it cannot know how often they occur."""
    if foreign := run.row_bound | (run.learned.keys() & run.results.keys()):
        raise DataError(
            f"`{min(foreign)}` depends on other rows than its own, and cannot count them by "
            "freq_weights=. Compute it as a column first."
        )


def _relearned(program: Program, run: Run, kept: IntArray) -> Run:
    """A run that learns from the kept rows, forgetting what was learned while choosing them."""
    fresh = Run(run.frame, {}, run.row_bound, kept, {} if run.learned else run.results)
    train(program.sources.values(), fresh)
    lost = missing_rows(program.everything, fresh) if run.learned else None
    if lost is not None and (known := missing_rows(program.everything, run)) is not None:
        lost = lost & ~known  # gaps that the model keeps are no loss
    # A statistic that itself chose the rows, as in `x.where(x < x.quantile(0.9))`, must stand.
    return fresh if lost is None or not lost[kept].any() else replace(run, kept=kept)


def draw_up(
    formula: Formula,
    program: Program,
    weights: str | None,
    scope: Scope,
    variables: dict[str, Variable],
    ranges: dict[str, tuple[float, float]],
    frame: Frame,
    keep_missing: bool = False,
) -> Blueprint:
    """The blueprint of learned variables, the response among them, on a frame like this one."""
    for node, outer in formula.nests:
        for name in (part.text for part in outer if part.text in variables):
            if variables[name].levels is None:
                raise formula.error(
                    node,
                    f"`{node.text}` nests within a factor's levels, but {name} is numeric.",
                    f"For a ratio, write I({node.text}); to nest, write C({name}).",
                )
    response = None if formula.response is None else variables[formula.response.text]
    closed = replace(scope, open=False)
    return Blueprint(
        formula,
        response,
        {label: variables[label] for label in program.variables},
        weights,
        closed,
        program.columns,
        ranges,
        keep_missing,
        frame.aliases,
        zones_of(frame, program.columns),
        part_variables={x: variables[x] for part in formula.parts for x in part.labels},
    )


def ranged(program: Program, frame: Frame) -> list[str]:
    """The numeric columns whose values, rather than levels, a prediction depends on."""
    return [name for name in program.measured if not is_factor(frame[name].value)]


def range_of(name: str, run: Run) -> tuple[float, float]:
    """The least and greatest value of a column on the kept rows."""
    column = run.frame[name]
    rows = run.training_rows(column.missing)
    return column.extent if rows is None else extent(as_numbers(take(column.value, rows), name))
