"""Each row's prediction by a model that was fitted without it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from formulae.analysis.prediction import predict
from formulae.analysis.validation.candidates import Candidate
from formulae.core.folds import Splits, frequencies_of
from formulae.core.protocols import LeastSquares, Predictive, supplies
from formulae.design.blueprint import Blueprint
from formulae.design.sample import Sample
from formulae.errors import ExtrapolationWarning, muted
from formulae.formula.syntax import Node, called_name
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.folds import Split
from formulae.numerics.inference.leverage import leverage

_SAFE_LEVERAGE = 1 - 1e-5  # nearer to 1, dividing by what is left would cost digits
_AFFINE = ("center", "scale", "standardize", "poly")


@dataclass(frozen=True, eq=False)
class FoldLog:
    """What the folds met: levels that training rows lacked, and each model's warnings."""

    lacking: dict[str, None] = field(default_factory=dict)
    warned: dict[str, Counter[str]] = field(default_factory=dict)


def held_out_predictions(
    candidate: Candidate,
    splits: Splits,
    split: Split,
    classes: tuple[Any, ...] | None,
    log: FoldLog,
    tick: Callable[[], None],
) -> Array:
    """Each part's prediction, or with `classes` its probabilities; NaN if it has none."""
    sample = candidate.sample
    frequencies = frequencies_of(sample.observations.rows)
    held = np.ones_like(split.counts) if splits.leaves_one_out else split.counts
    found = np.full((len(held), len(classes)) if classes else len(held), np.nan)
    folds: IntArray = np.flatnonzero(np.bincount(split.folds))
    is_fixed = candidate.model.is_plain_regression and candidate.search is None
    exact = _from_leverages(candidate.whole) if splits.leaves_one_out and is_fixed else None
    if exact is not None:
        found = exact
        folds = split.folds[np.isnan(exact)]
    for fold in folds.tolist():
        inside = np.flatnonzero(split.folds == fold)
        if splits.training:
            left = frequencies * np.isin(np.arange(len(frequencies)), splits.training[fold])
        else:
            left = frequencies.copy()
            left[split.rows[inside]] -= held[inside]
        with muted() as caught, muted(ExtrapolationWarning):
            try:
                fit = candidate.fitted(_training(sample, left))
                found[inside] = predictions(fit, candidate, split.rows[inside], classes)
            except ValueError as error:
                error.add_note(f"This was `{candidate.name}` without fold {fold + 1}.")
                raise
        if messages := dict.fromkeys(caught):
            log.warned.setdefault(candidate.name, Counter()).update(list(messages))
        log.lacking.update(dict.fromkeys(_lacking(sample.blueprint, fit.blueprint)))
        tick()
    return found


def _training(sample: Sample, frequencies: IntArray) -> Sample:
    if sample.has_frequencies:
        return sample.with_frequencies(frequencies, relearn=True)
    return sample.on_rows(np.flatnonzero(frequencies > 0))


def predictions(
    fit: Predictive, candidate: Candidate, rows: IntArray, classes: tuple[Any, ...] | None
) -> Array:
    """A fit's predictions for some of a candidate's rows; NaN on a class that it does not know."""
    found = predict(fit, candidate.sample.held_out(rows), unseen="nan")
    values: Array = found.to_numpy(float)
    if classes is None:
        return values
    known = pd.Index(candidate.whole.classes or ()).get_indexer(pd.Index(fit.classes or ()))
    probabilities = np.zeros((len(rows), len(classes)))
    probabilities[:, known] = values if values.ndim == 2 else np.column_stack((1 - values, values))
    if len(known) < len(classes):
        probabilities[~np.isin(candidate.sample.observations.rows.response[rows], known)] = np.nan
    return probabilities


def _lacking(whole: Blueprint, trained: Blueprint) -> list[str]:
    """The levels that all the rows have and the training rows do not."""
    pairs = [(whole.response, trained.response)]
    pairs += [(own, trained.variables.get(label)) for label, own in whole.variables.items()]
    absorbed = [str(part.groups_label) for part in whole.formula.absorbed_parts]
    pairs += [(whole.part_variables[x], trained.part_variables.get(x)) for x in absorbed]
    return [
        f"{own.label[1:-1] if own.label in absorbed else own.label} = {level}"
        for own, other in pairs
        if own and other and len(own.levels or ()) > len(other.levels or ())
        for level in pd.Index(own.levels or ()).difference(pd.Index(other.levels or ()), sort=False)
    ]


def _from_leverages(fit: Predictive) -> Array | None:
    """Exact leave-one-out predictions without refitting, where the model allows them.

    They are NaN on rows that have to be refitted all the same.
    """
    if not (supplies(fit, LeastSquares) and _has_fixed_span(fit.blueprint)):
        return None
    rows = fit.sample.observations.rows
    working = fit.working(rows)
    hat = leverage(working.unrepeated, fit.solution.centred.root.inverse)
    return rows.response - working.response / np.where(hat < _SAFE_LEVERAGE, 1 - hat, np.nan)


def _has_fixed_span(blueprint: Blueprint) -> bool:
    """Whether learning from other rows would give the same model.

    Knots would move. Centres and orthogonal polynomials would too, but only within the span of
    the terms, so long as each comes with its margin.
    """
    formula = blueprint.formula
    learned = blueprint.scope.learned
    present = {term.key for term in formula.terms}
    present |= {frozenset()} if formula.intercept else set()
    harmless = set[str]()

    def learned_in(node: Node) -> list[str]:
        return [part.text for part in node.walk() if part.text in learned]

    for node in formula.variables:
        margins = (term.key - {node.text} for term in formula.terms if node.text in term.key)
        if not learned_in(node):
            continue
        is_affine = called_name(node) in _AFFINE and learned_in(node) == [node.text]
        if not (is_affine and present.issuperset(margins)):
            return False
        harmless.add(node.text)
    elsewhere = any(map(learned_in, formula.offsets)) or any(
        x in (blueprint.weights or "") for x in learned
    )
    return harmless.issuperset(learned) and not elsewhere and not blueprint.scope.row_bound
