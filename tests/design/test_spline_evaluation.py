"""Splines evaluated interval by interval, against SciPy's recurrence."""

import numpy as np
import pytest
from support import close

from formulae.design.bases.splines import BSpline, CubicSpline


@pytest.mark.parametrize("degree", [1, 2, 3, 5, 8])
@pytest.mark.parametrize("knots", [(0, 1, 1, 2.5, 3), tuple(np.linspace(0, 3, 300))])
def test_b_splines(degree, knots):
    x = np.append(np.random.default_rng(degree).uniform(-0.01, 3.01, 9000), knots)
    spline = BSpline(knots, degree, intercept=True)
    close(spline.apply(x), spline.basis()(x), 1e-11)


def test_cardinal_splines_reproduce_a_line_everywhere():
    knots, x = (0.0, 0.1, 2.0, 7.0), np.linspace(-5, 12, 200)
    close(CubicSpline(knots).full_basis(x) @ knots, x)
    assert CubicSpline(knots).full_basis(np.zeros(0)).shape == (0, 4)
