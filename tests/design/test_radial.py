import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm


def centres(term, data):
    (basis,) = fm.ridge(f"y ~ {term}", data, penalty=1).fit().blueprint.scope.learned.values()
    return np.array(basis.centres)


@pytest.mark.parametrize("n_rows", [8, 200])
@pytest.mark.parametrize("term", ["rbf(a, b)", "rbf(a, b, c)", "rbf(a, b, centers=1)"])
def test_no_centre_shares_a_value_with_a_row(term, n_rows):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(n_rows, 4)), columns=list("abcy"))
    found = centres(term, data)
    assert np.abs(found[:, None] - data.to_numpy()[:, : found.shape[1]]).min() > 1e-6
    close(centres(term, data[::-1]), found)


@pytest.mark.parametrize("far", [[999], [-1e9], [40, 41, -999], [999] * 40])
@pytest.mark.parametrize("term", ["rbf(x)", "rbf(x, z, centers=40)"])
def test_far_values_do_not_flatten_the_basis(term, far):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 300)
    data = pd.DataFrame({"x": np.r_[x, far], "y": np.r_[np.sin(x), np.zeros(len(far))]})
    data["z"] = rng.uniform(size=len(data))
    assert fm.ridge(f"y ~ {term}", data).fit().resid[:300].std() < 0.1


def test_a_long_tail_keeps_its_centres():
    x = np.exp(np.linspace(0, 8, 100))
    close(centres("rbf(x)", {"x": x, "y": x})[[0, -1], 0], x[[0, -1]])
