"""Pilot samples."""

from dataclasses import replace

import numpy as np
from numpy.testing import assert_array_equal

from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows
from formulae.numerics.data.sampling import concatenate, every_nth, pilot_rows

X = np.arange(1000.0)
ROWS = Rows(Design.of(X[:, None]), -X, weights=X + 1)


def test_a_systematic_sample_does_not_depend_on_the_parts():
    ends = [(0, 333), (333, 335), (335, 1000)]
    parts = [replace(ROWS.take(slice(start, stop)), start=start) for start, stop in ends]
    joined = concatenate([every_nth(10, part) for part in parts])
    for sample in (joined, pilot_rows(ROWS, 100, systematic=True), pilot_rows(ROWS, 100)):
        assert_array_equal(sample.design.dense()[:, 0], X[::10])
        assert_array_equal(sample.weights, X[::10] + 1)


def test_there_is_no_pilot_of_most_of_the_rows_or_of_too_few():
    assert pilot_rows(ROWS, 400) is None
    assert pilot_rows(ROWS, 10) is None
