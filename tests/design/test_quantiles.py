import numpy as np
import pytest

from formulae.design.frames.distribution import quantiles_in_place


@pytest.mark.parametrize("size", [1, 2, 50, 20_000, 20_001, 33_334])
@pytest.mark.parametrize("decimals", [0, 9])
def test_selection_gives_the_quantiles_of_a_sort(size, decimals):
    values = np.random.default_rng(size).normal(size=size).round(decimals)
    shares = np.linspace(0, 1, 5)
    expected = np.quantile(values, shares)
    np.testing.assert_allclose(quantiles_in_place(values, shares), expected, atol=1e-14)
