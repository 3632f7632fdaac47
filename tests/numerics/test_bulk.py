import numpy as np
import pytest

from formulae.numerics.data.bulk import bulk_extent


@pytest.mark.parametrize(
    ("bulk", "far"),
    [
        (np.arange(100), [-999, 250]),
        (np.arange(6), [99]),
        ([0.02, 0.06, 0.11, 0.22, 0.56, 1.1], []),
        (2.0 ** np.arange(12), []),
        ([*range(90), *range(300, 310)], []),
        ([0, 1], []),
    ],
)
def test_only_far_values_are_left_out(bulk, far):
    assert bulk_extent(np.unique(np.r_[bulk, far].astype(float))) == (min(bulk), max(bulk))
