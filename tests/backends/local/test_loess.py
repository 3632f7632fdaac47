from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import close, stored

import formulae as fm
from formulae.numerics.local.polynomials import Smoother
from formulae.numerics.local.windows import GaussianWindow, Tricube


def waves(n_rows, columns=1, draw="normal"):
    rng = np.random.default_rng(0)
    x = getattr(rng, draw)(size=(n_rows, columns))
    data = pd.DataFrame(x, columns=list("abcde"[:columns]))
    return data.assign(y=np.sin(3 * x).sum(axis=1) + rng.normal(0, 0.3, n_rows))


@pytest.mark.parametrize("r", stored(__file__, "loess_by_r"), ids=lambda r: r["formula"])
def test_fits_equal_r(r):
    data = fm.datasets.load(r["data"])
    options = {name: r[name] for name in ("span", "degree", "robust", "weights")}
    fit = fm.loess(r["formula"], data, **options).fit()
    at = fit.predict(data.iloc[r["rows"]], interval="confidence")
    close(at["fit"], r["fit"])
    close(at["se"] / fit.sigma, np.divide(r["se"], r["sigma"]))
    close(fit.edf, r["trace"])
    if r["exact_sigma"]:
        close([fit.sigma, fit.df_resid], [r["exact_sigma"], r["exact_df"]])
    else:  # R's default only approximates the degrees of freedom
        close(fit.sigma, r["sigma"], rtol=1e-3)


@pytest.mark.parametrize(("columns", "draw", "most"), [(1, "lognormal", 0.1), (2, "uniform", 1)])
def test_interpolation_stays_within_its_stated_error(columns, draw, most):
    data = waves(8000 // columns, columns, draw)
    exact, rough = (fm.loess("y ~ .", data, surface=s).fit() for s in ("direct", "interpolate"))
    new = pd.concat([data, data.max().to_frame().T + 0.01])
    a, b = exact.predict(new, "confidence"), rough.predict(new, "confidence")
    assert "Interpolated" in str(rough)
    assert (np.abs(a.fit - b.fit) / a.se).max() < most
    close(b.se, a.se, rtol=0.03)
    close(b.fit.iloc[-1], a.fit.iloc[-1])


def test_a_quadratic_is_reproduced_in_any_units_and_with_far_rows():
    x = np.append(np.random.default_rng(0).lognormal(0, 2, 300), 1e5)
    data = pd.DataFrame({"t": 1.7e9 + x}).assign(y=lambda d: (d.t - 1.7e9 - 3) ** 2)
    close(fm.loess("y ~ t", data, span=0.1).fit().fittedvalues, data.y, rtol=1e-6, atol=1e-5)


def test_windows_that_hold_only_ties_give_their_mean():
    data = pd.DataFrame({"x": np.repeat([0.0, 1, 2], 10), "y": np.arange(30.0)})
    fit = fm.loess("y ~ x", data, span=0.2).fit()
    close(fit.predict({"x": [0, 0.5, 1, 2]}), [4.5, 9.5, 14.5, 24.5])


@pytest.mark.parametrize("n_rows", [300, 12_000])
def test_cross_validation_finds_a_span_that_follows_the_curve(n_rows):
    data = waves(n_rows)
    fit = fm.loess("y ~ a", data, span="cv").fit()
    rivals = [fm.loess("y ~ a", data, span=span).fit() for span in (0.05, 0.1, 0.2, 0.3, 0.5)]
    own, *others = (np.abs(x.fittedvalues - np.sin(3 * data.a)).mean() for x in (fit, *rivals))
    assert own < 1.25 * min(others)
    close(fm.loess("y ~ a", data[::-1], span="cv").fit().span, fit.span)


def test_an_offset_is_added_back(cars):
    fit = fm.loess("mpg ~ wt + offset(qsec)", cars).fit()
    close(fit.predict(cars), fm.loess("I(mpg - qsec) ~ wt", cars).fit().fittedvalues + cars.qsec)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("mpg ~ wt", {"span": 0.05}, "span of at least 0.125"),
        ("mpg ~ wt", {"span": "auto"}, "span= must be"),
        ("mpg ~ wt", {"degree": 3}, "degree= takes"),
        ("mpg ~ C(cyl)", {}, "is a factor"),
        ("mpg ~ .", {}, "at most 4 columns"),
        ("mpg ~ 1", {}, "needs a predictor"),
        ("mpg ~ wt + I(0 * hp)", {}, "is constant"),
    ],
)
def test_refusals(cars, formula, options, message):
    with pytest.raises(ValueError, match=message):
        fm.loess(formula, cars, **options).fit()


def test_too_many_rows_for_an_exact_surface():
    with pytest.raises(fm.DataError, match="at most 50,000 rows"):
        fm.loess("y ~ a", waves(50_001), surface="direct").fit()


@pytest.mark.parametrize("window", [Tricube(0.3), GaussianWindow(0.5)])
@pytest.mark.parametrize("robust", [False, True])
def test_merged_rows_give_the_fits_of_all_the_rows(window, robust):
    rng = np.random.default_rng(0)
    x, (weights, trust) = rng.lognormal(size=(100_000, 1)), rng.uniform(0, 1, (2, 100_000))
    y = np.sin(x[:, 0]) + rng.normal(size=len(x))
    whole = Smoother.of(x, y, weights, window, 2, np.array([True]))
    whole = replace(whole, trust=trust * (trust > 0.2) if robust else None)
    merged, targets = whole.merged(), np.quantile(x, np.linspace(0, 1, 9), axis=0, method="lower")
    exact, found = whole.at(targets), merged.at(targets)
    assert len(merged.points) < len(x) / 3
    assert (np.abs(found.value - exact.value) < 0.005 * np.sqrt(exact.variance)).all()
    close(found[1:], exact[1:], 1e-3)


def test_variances_far_from_the_rows_are_those_of_lone_fits():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 2, (20_000, 1))
    smoother = Smoother.of(
        x, rng.normal(size=len(x)), None, GaussianWindow(0.3), 1, np.array([True])
    )
    targets = np.linspace(100, x.max(), 2_000)[:, None]
    together = smoother.at(targets).variance
    assert (together > 0).all()
    close(together[::20], [smoother.at(target[None]).variance[0] for target in targets[::20]], 1e-4)


def test_merged_rows_keep_the_shape_of_tight_clusters():
    rng = np.random.default_rng(0)
    within = rng.normal(size=12_000)
    x = (rng.integers(2, size=len(within)) + 1e-4 * within)[:, None]
    y = within + rng.normal(size=len(x))
    whole = Smoother.of(x, y, None, Tricube(0.75), 2, np.array([True]))
    exact, found = whole.at(x[:9]), whole.merged().at(x[:9])
    assert (np.abs(found.value - exact.value) < 0.02 * np.sqrt(exact.variance)).all()
