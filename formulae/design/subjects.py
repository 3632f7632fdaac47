"""Single subjects, for analyses that resample, hold out or plot them.

A row stands for several subjects if it has a frequency weight, or counts binomial trials.
`as_frequencies` turns the second kind into the first. `Sample.nobs` is then the number of subjects,
`Sample.with_frequencies` a resample or a fold, and `Sample.repeated` has a row for each subject.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from formulae.design.frames.values import DataColumn
from formulae.design.frequencies import FREQUENCIES, RepeatedFrame, with_frequencies
from formulae.design.sample import Sample
from formulae.design.terms.variables import Variable
from formulae.formula.algebra import update_formula
from formulae.formula.parser import parse_expression
from formulae.formula.syntax import quote
from formulae.numerics.arrays import Array

_OUTCOME = "(outcome)"
_ROUNDING = 1e-3  # of a count that is the product of a printed share and its trials


def as_frequencies(sample: Sample, *, is_binomial: bool) -> Sample:
    """A sample in which each row of binomial counts is a row of 1 and a row of 0, with frequencies.

    The design's columns stay as they are. Any other sample, and one whose counts are not whole
    numbers, comes back unchanged.
    """
    counts = _outcome_counts(sample) if is_binomial else None
    if counts is None:
        return sample
    rows, is_failure = np.nonzero(counts)
    frame = RepeatedFrame.taken(sample.held_frame, sample.observations.positions[rows])
    frame.read[_OUTCOME] = DataColumn(1.0 - is_failure)
    label = quote(_OUTCOME)
    old = sample.blueprint
    options: dict[str, Any] = {
        "weights": old.weights if old.response_kind == "counts" else None,
        "freq_weights": old.freq_weights or quote(FREQUENCIES),
    }
    text = update_formula(old.formula, f"{label} ~ .")
    blueprint = replace(
        old,
        formula=replace(old.formula, response=parse_expression(label)),
        response=Variable(label),
        columns=(*old.columns, _OUTCOME),
        **options,
    )
    return replace(
        sample,
        recipe=replace(sample.recipe, formula=text, **options),
        blueprint=blueprint,
        nobs=int(counts.sum()),
        frame=with_frequencies(frame, counts[rows, is_failure]),
        kept=None,
    )


def _outcome_counts(sample: Sample) -> Array | None:
    """The successes and failures among all of each row's subjects, if it counts whole trials."""
    if sample.blueprint.response_kind != "counts" and sample.blueprint.weights is None:
        return None
    rows = sample.observations.rows
    trials = rows.unrepeated.weights if rows.trials is None else rows.trials
    counts = (trials * np.array([rows.response, 1 - rows.response])).T
    whole: Array = np.rint(counts)
    if (np.abs(counts - whole) > _ROUNDING).any() or not whole.any():
        return None
    return whole if rows.frequencies is None else whole * rows.frequencies[:, None]
