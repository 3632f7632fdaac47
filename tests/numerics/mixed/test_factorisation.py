"""The staged factorisation against dense algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from formulae.errors import DataError
from formulae.numerics.mixed.factorisation import Factorisation
from formulae.numerics.mixed.structure import Grouped, Structure

ROWS = np.arange(240)
SHUFFLED = np.random.default_rng(0).permutation(240)
LAYOUTS = {
    "one": [(ROWS // 8, 3)],
    "nested": [(ROWS // 24, 2), (ROWS // 4, 2), (ROWS // 120, 1)],
    "densely crossed": [(ROWS // 12, 2), (ROWS % 6, 2), (SHUFFLED % 3, 1)],
    "sparsely crossed": [(ROWS // 2, 2), (SHUFFLED % 50, 2)],
    "nested and crossed": [(ROWS // 3, 1), (SHUFFLED % 25, 1), (ROWS // 12, 2)],
    "two parents": [(ROWS // 4, 1), (ROWS // 40, 2), (ROWS // 4 % 7, 1)],
}


@pytest.mark.parametrize("singular", [False, True])
@pytest.mark.parametrize("name", LAYOUTS)
def test_against_dense_algebra(name, singular):
    rng = np.random.default_rng(1)
    factors = [Grouped(x, x.max() + 1, rng.normal(size=(k, 240))) for x, k in LAYOUTS[name]]
    roots = [rng.normal(size=(k, k - singular)) for _, k in LAYOUTS[name]]
    covariances = [root @ root.T for root in roots]
    weights = rng.uniform(0.5, 2, 240)
    structure = Structure(factors)
    found = Factorisation(structure, structure.crossproducts(weights), covariances)

    identity = np.eye(structure.size)
    z = np.transpose([structure.times(each) for each in identity])
    g = structure.join([c @ x for c, x in zip(covariances, structure.split(identity), strict=True)])
    a = z.T * weights @ z
    c = np.linalg.solve(identity + g @ a, g)
    assert_allclose(structure.transpose_times(weights), weights @ z, atol=1e-10)
    assert_allclose(found.logdet, np.linalg.slogdet(identity + g @ a)[1], atol=1e-10)
    assert_allclose(found.solve(identity), c, atol=1e-10)
    assert_allclose(found.multiply(identity), a, atol=1e-10)
    assert_allclose(found.row_variances(), np.diag(z @ c @ z.T), atol=1e-10)
    for f, own in enumerate(structure.split(np.arange(structure.size))):
        blocks = own[:, None], own
        assert_allclose(found.level_covariances()[f], c[blocks], atol=1e-10)
        assert_allclose(found.logdet_gradients[f], (a - a @ c @ a)[blocks].sum(-1), atol=1e-7)


def test_too_many_crossed_levels_are_refused():
    rows = np.arange(30_000)
    ones = np.ones((1, len(rows)))
    with pytest.raises(DataError, match="limit is 5,000"):
        Structure([Grouped(rows // 2, 15_000, ones), Grouped(rows % 5_001, 5_001, ones)])
