"""Unseen levels at their average, and hidden extrapolation, against brute force."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formulae as fm
from formulae.errors import muted

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "x": RNG.uniform(0, 2, 240),
        "g": RNG.choice(list("abc"), 240),
        "h": RNG.choice(list("uv"), 240),
    }
).assign(
    z=lambda d: d.x + RNG.normal(0, 0.1, 240),
    y=lambda d: 3 + d.x * (1 + (d.g == "a")) + (d.h == "u") + RNG.normal(size=240),
    count=lambda d: RNG.poisson(np.abs(d.y)),
    kind=lambda d: pd.cut(d.y + RNG.normal(size=240), 3, labels=list("pqr")).astype(str),
)
NEW = pd.DataFrame(
    {"x": [0.5, 1, 1.5, 0.7, np.nan, 1.2], "g": list("?a?b??"), "h": list("u??v?v")}, list("ABCDEF")
)


def averaged(compute):
    """The mean over a row for each combination of levels."""
    grid = NEW.dropna()
    for name in "gh":
        levels = sorted(set(DATA[name]))
        grid = grid.assign(**{name: [levels if x == "?" else x for x in grid[name]]}).explode(name)
    return compute(grid).groupby(level=0).mean().reindex(NEW.index)


@pytest.mark.parametrize(
    ("backend", "formula", "options"),
    [
        ("ols", "y ~ x * g * h", {}),
        ("ols", "y ~ 0 + C(g, Sum) * I(x + 1e6) + h", {}),
        ("poisson", "count ~ x * g + h + offset(x)", {}),
        ("gam", "y ~ s(x, by=g, k=4) + g * h", {}),
        ("bayes_ols", "y ~ x * g + h", {}),
        ("lasso", "y ~ x * g + h", {}),
    ],
)
def test_linear_predictors_are_averaged(backend, formula, options):
    fit = fm.fit(formula, DATA, backend, **options)
    expected = averaged(lambda grid: fit.predict(grid, kind="link"))
    assert_allclose(fit.predict(NEW, kind="link", unseen="average"), expected, rtol=1e-7)
    assert_allclose(fit.link.mean(expected), fit.augment(NEW, unseen="average")["fitted"], 1e-7)


@pytest.mark.parametrize(
    ("backend", "formula", "options"),
    [
        ("forest", "y ~ x + g + h", {"trees": 10}),
        ("boosting", "y ~ x + g + h", {"trees": 10}),
        ("knn", "kind ~ x + g + h", {"k": 9}),
        ("kernel_ridge", "y ~ x + g + h", {}),
        ("nls", "y ~ a[g] * exp(b[h] * x)", {"start": {"a": 3, "b": 0.3}}),
    ],
)
def test_other_predictions_are_averaged(backend, formula, options):
    fit = fm.fit(formula, DATA, backend, **options)
    found = fit.predict(NEW.dropna(), unseen="average")
    assert_allclose(found, averaged(fit.predict).dropna())
    if backend in ("nls", "kernel_ridge"):
        band = fit.predict(NEW.dropna(), "confidence", unseen="average")
        assert_allclose(band["fit"], found)
        bound = averaged(lambda grid: fit.predict(grid, "confidence")["se"]).dropna()
        assert (band["se"] <= bound * (1 + 1e-7)).all()


def test_intervals_are_those_of_the_averaged_design():
    matrix = fm.design_matrix("~ x * g * h", DATA)
    rows = averaged(lambda grid: matrix.replay(grid).frame)
    assert_allclose(matrix.replay(NEW, unseen="average").frame, rows)
    fit = fm.ols("y ~ x * g * h", DATA).fit(cov_type="HC1")
    se = np.sqrt(np.diag(rows.to_numpy() @ fit.cov_params().to_numpy() @ rows.to_numpy().T))
    assert_allclose(fit.predict(NEW, "confidence", unseen="average")["se"], se)


def test_a_curve_that_is_linear_has_the_intervals_of_least_squares():
    curve = fm.nls("y ~ a[g] + b * x", DATA, start={"a": 1, "b": 1}).fit()
    line = fm.ols("y ~ g + x", DATA).fit()
    found, expected = (x.predict(NEW, "confidence", unseen="average") for x in (curve, line))
    assert_allclose(found[["fit", "se"]], expected[["fit", "se"]], rtol=1e-6)


def test_an_average_over_an_empty_cell_is_nan():
    with muted():
        fit = fm.ols("y ~ g * h", DATA.query("g != 'a' or h != 'u'")).fit()
    with pytest.warns(UserWarning, match="average over the levels of .* is NaN"):
        found = fit.predict(NEW, unseen="average")
    assert found.dropna().index.tolist() == ["D", "F"]


def test_classes_average_their_log_odds():
    fit = fm.mnlogit("kind ~ x + g + h", DATA).fit()
    odds = np.exp(averaged(lambda grid: np.log(fit.predict(grid)))).dropna()
    assert_allclose(fit.predict(NEW.dropna(), unseen="average"), odds.div(odds.sum(axis=1), axis=0))
    labels = fit.predict(NEW, kind="class", unseen="average").dropna()
    assert labels.tolist() == odds.idxmax(axis=1).tolist()


def test_clusters_and_scores_take_unseen_levels():
    assert fm.kmeans("~ x + g", DATA, k=2).fit().predict(NEW, unseen="average").count() == 5
    fit = fm.ols("y ~ x + g + h", DATA).fit()
    errors = np.array([5, 5, 5, 5, 0, 6]) - averaged(fit.predict)
    found = fit.score(NEW.assign(y=[5, 5, 5, 5, 0, 6]), unseen="average").frame
    assert_allclose(found.loc["mae"], errors.abs().mean())


def test_extrapolated_is_a_leverage_beyond_every_fitted_row(tmp_path):
    new = pd.DataFrame(RNG.uniform(0.2, 1.8, (200, 2)), columns=["x", "z"])
    old, fresh = (np.column_stack((np.ones(len(d)), d.x, d.z)) for d in (DATA, new))
    inverse = np.linalg.inv(old.T @ old)
    expected = np.diag(fresh @ inverse @ fresh.T) > np.diag(old @ inverse @ old.T).max()
    fit = fm.ols("y ~ x + z", DATA).fit(cov_type="HC3")
    fit.save(tmp_path / "fit.json")
    far = fm.ols("y ~ I(x + 1e7) + z", DATA).fit()
    for each in (fit, far, fm.load(tmp_path / "fit.json")):
        assert each.predict(new, "confidence")["extrapolated"].tolist() == expected.tolist()
    for options in ({"weights": "x"}, {"freq_weights": "count"}, {"sd": "1 + x / 10"}):
        weighted = fm.fit("y ~ x + z", DATA, "wls" if "sd" in options else "ols", **options)
        marked = weighted.predict(new, "confidence")["extrapolated"]
        assert marked.tolist() == weighted.augment(new)["extrapolated"].tolist()


@pytest.mark.parametrize(
    ("backend", "formula"),
    [
        ("poisson", "count ~ x + z + g"),
        ("mnlogit", "kind ~ x + z + g"),
        ("gam", "y ~ s(x) + z + g"),
        ("bayes_ols", "y ~ x + z + g"),
    ],
)
def test_fitted_rows_are_never_extrapolated(backend, formula, tmp_path):
    fit = fm.fit(formula, DATA, backend)
    fit.save(tmp_path / "fit.json")
    for each in (fit, fm.load(tmp_path / "fit.json")):
        assert not each.augment(DATA)["extrapolated"].any()
        assert each.augment({"x": [0.2], "z": [1.8], "g": ["a"]})["extrapolated"].all()
