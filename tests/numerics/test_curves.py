import numpy as np
import pytest
from support import close

from formulae.numerics.nonlinear.curves import SLOPES, Curve, Operation


@pytest.mark.parametrize("name", SLOPES)
def test_each_rule_equals_a_difference(name):
    count = len(SLOPES[name])
    steps = (
        *(Operation("parameter", j) for j in range(count)),
        Operation("numpy", name, (*range(count),)),
    )
    curve, theta = Curve(steps, {}, 1, {}), np.array([0.3, 0.7, 0.5])[:count]
    moves = 1e-6 * np.eye(count)
    expected = [(curve.values(theta + x) - curve.values(theta - x)) / 2e-6 for x in moves]
    close(curve.linearised(theta)[1], expected, rtol=1e-7)
