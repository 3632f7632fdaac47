"""What the landmarks leave of a kernel, which a tiny penalty magnifies."""

import numpy as np

from formulae.numerics.local import kernel_ridge
from formulae.numerics.local.training_points import TrainingPoints


def test_a_landmark_has_no_residual_variance_however_wide_the_kernel():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(150, 2))
    data = TrainingPoints(points, rng.normal(size=150), np.ones(150))
    expansion = kernel_ridge.solve(data, points, 8.0, 1e-8, lambda: None).expansion
    assert expansion.unreached(expansion.landmarks).max() < 1e-13
