"""Copies of rows, gaps, far values, and more rows than a smoother is tuned on."""

import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm

TUNED = [("kernel_smooth", {}), ("kernel_ridge", {}), ("loess", {"span": "cv"})]
each_smoother = pytest.mark.parametrize(("backend", "options"), TUNED)


def wave(x, noise, seed=0):
    return pd.DataFrame({"x": x, "y": np.random.default_rng(seed).normal(np.sin(x), noise)})


def uniform(size, seed=1):
    return np.random.default_rng(seed).uniform(0, 10, size)


@pytest.mark.parametrize(("backend", "options"), TUNED[:2])  # a span is rounded to whole rows
@pytest.mark.parametrize("times", [2, 40])
def test_copies_of_every_row_change_nothing(backend, options, times):
    data = wave(uniform(80), 0.3)
    once, again = (
        fm.fit("y ~ x", x, backend, **options) for x in (data, pd.concat([data] * times))
    )
    close(again.predict(data, "prediction"), once.predict(data, "prediction"), rtol=1e-5)
    close([again.cv_rmse, again.df_resid], [once.cv_rmse, once.df_resid], rtol=1e-5)
    assert "Only 80 of" in str(again)


@each_smoother
@pytest.mark.parametrize("counts", [np.arange(150) % 4 + 1, np.r_[400, np.ones(149, int)]])
def test_intervals_cover_with_uneven_copies(backend, options, counts):
    data, new = wave(uniform(150), 0.3), wave(uniform(500, 2), 0.3, 3)
    found = fm.fit("y ~ x", data.loc[data.index.repeat(counts)], backend, **options)
    found = found.predict(new, "prediction")
    assert 0.88 < new.y.between(found.lower, found.upper).mean() < 0.995


def test_the_variance_of_a_fit_to_copies_equals_brute_force():
    data, counts = wave(uniform(40), 0.3), np.arange(40) % 5 + 1
    fit = fm.kernel_smooth(
        "y ~ x", data.loc[data.index.repeat(counts)], bandwidth=1, degree=0
    ).fit()
    kernel = counts * np.exp(-(np.subtract.outer(*[data.x.to_numpy()] * 2) ** 2) / 2)
    smoother = kernel / kernel.sum(axis=1, keepdims=True)
    resid = np.eye(40) - smoother
    sigma = np.sqrt(np.sum((resid @ data.y) ** 2) / np.sum(resid**2))
    close(fit.predict(data, "confidence").se, sigma * np.linalg.norm(smoother, axis=1))


@pytest.mark.parametrize("n_points", [12, 300])
@pytest.mark.parametrize("kind", ["binary", "rare", "counts", "rounded"])
def test_rows_that_agree_by_chance_are_not_copies(n_points, kind):
    rng = np.random.default_rng(0)
    x = rng.integers(n_points, size=1500) / n_points
    y = {
        "binary": rng.binomial(1, x),
        "rare": rng.binomial(1, x / 50),
        "counts": rng.poisson(1 + 20 * x),
        "rounded": rng.normal(100 * x).round(1),
    }[kind]
    assert fm.kernel_smooth("y ~ x", {"x": x, "y": y}, bandwidth=0.1).fit().df_resid > 1400


@pytest.mark.parametrize(("backend", "options"), [*TUNED, ("loess", {})])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("design", ["clusters", "doses"])
def test_predictions_in_a_gap_stay_near_the_responses(backend, options, seed, design):
    x = np.r_[0.6 * uniform(180, seed), 18 + uniform(20) / 5]
    x = x if design == "clusters" else np.repeat([0, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 10], 6)
    fit = fm.fit("y ~ x", wave(x, 0.1, seed), backend, **options)
    assert fit.predict({"x": np.linspace(x.min(), x.max(), 200)}).abs().max() < 2.2


def test_a_gap_is_bridged_continuously_and_a_line_stays_a_line():
    x, grid = np.r_[0.3 * uniform(50), 7 + 0.3 * uniform(50)], np.linspace(1, 9, 4000)
    curve = fm.kernel_smooth("y ~ x", wave(x, 0.1), bandwidth=0.2).fit().predict({"x": grid})
    assert curve.diff().abs().max() < 0.02
    line = fm.kernel_smooth("y ~ x", {"x": x, "y": 2 * x}, bandwidth=0.2).fit()
    close(line.predict({"x": grid}), 2 * grid, rtol=1e-6)


@each_smoother
@pytest.mark.parametrize("far", [999, -1e7])
def test_a_far_value_does_not_flatten_the_rest(backend, options, far):
    data = wave(np.r_[far, uniform(299)], 0.2)
    fit = fm.fit("y ~ x", data, backend, **options)
    assert (fit.fittedvalues - np.sin(data.x))[1:].std() < 0.08


@each_smoother
def test_a_signal_too_faint_for_a_sample_is_found(backend, options):
    data = wave(6 * uniform(40_000), 10)
    fit = fm.fit("y ~ x", data, backend, **options)
    assert (fit.predict(data[:500]) - np.sin(data.x[:500])).std() < 0.4


def test_a_signal_too_fine_for_the_bins_is_found():
    data = wave(15 * uniform(6_000), 0.3).assign(z=uniform(6_000, 2))
    fit, other = (fm.kernel_smooth("y ~ x + z", x).fit() for x in (data, data[::-1]))
    assert (fit.predict(data[:500]) - np.sin(data.x[:500])).std() < 0.12
    close(other.bandwidth, fit.bandwidth)
