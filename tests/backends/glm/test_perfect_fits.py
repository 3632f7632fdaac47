"""Residuals that are only rounding errors can support neither a dispersion nor a sandwich."""

import numpy as np
import pandas as pd
import pytest

import formulae as fm

CLUSTERED = {"cov_type": "cluster", "groups": "h"}


def exact(seed):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, 200))
    g = np.arange(200) // 10
    y = rng.integers(1, 50, 20)[g] * np.exp(x / 3)
    return pd.DataFrame(
        {"y": y, "share": y / (1 + y), "x": x, "z": z, "g": g, "h": rng.integers(7, size=200)}
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("terms", ["x + z + C(g)", "x + z | g", "x + z | g + h"])
@pytest.mark.parametrize(
    ("response", "family", "options"),
    [
        ("y", "poisson", {"cov_type": "HC1"}),
        ("share", "binomial", CLUSTERED),
        ("y", "quasipoisson", {}),
        ("share", "quasibinomial", {}),
    ],
)
def test_a_perfect_glm_has_no_tests(response, family, options, terms, seed):
    with pytest.warns(fm.ModelWarning) as caught:
        fit = fm.glm(f"{response} ~ {terms}", exact(seed), family=family).fit(**options)
    assert any("The fit is perfect" in str(warning.message) for warning in caught)
    assert fit.pvalues.isna().all()


@pytest.mark.parametrize(
    "fit",
    [
        lambda data: fm.gam("y ~ s(x) + z + C(g)", data, family="poisson").fit(**CLUSTERED),
        lambda data: fm.gee("y ~ x + z + C(g)", data, family="poisson", groups="h").fit(),
    ],
    ids=["gam", "gee"],
)
def test_other_models_of_counts(fit):
    with pytest.warns(fm.ModelWarning) as caught:
        p_value = fit(exact(0)).pvalues["z"]
    assert any("The fit is perfect" in str(warning.message) for warning in caught)
    assert np.isnan(p_value)


def test_a_known_dispersion_needs_no_residuals():
    fit = fm.poisson("y ~ g", {"y": [4, 4, 8, 8], "g": list("aabb")}).fit()
    np.testing.assert_allclose(fit.bse, np.sqrt([1 / 8, 1 / 8 + 1 / 16]))
