"""Curves with numerical derivatives, infinite parts or many minima."""

import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm

X = np.linspace(-2, 2, 41)
NOISE = np.random.default_rng(0).normal(0, 0.05, len(X))
EVEN = NOISE + NOISE[::-1]  # so that a parameter that breaks the symmetry is estimated at zero
DOSES = pd.DataFrame({"dose": np.repeat([0, 0.2, 1, 5, 25, 125], 4)}).assign(
    y=lambda d: 1 + 8 / (1 + (3 / d.dose) ** 1.5) + NOISE[:24]
)


def peak(x, top, middle, width):
    return top * np.exp(-(((x - middle) / width) ** 2))


def assert_same_fit(own, exact, data):
    close((own.params - exact.params) / exact.bse, np.zeros(len(own.params)), atol=1e-4)
    close(own.bse, exact.bse, rtol=1e-6, atol=0)
    close(*(fit.predict(data, "confidence")["se"] for fit in (own, exact)), rtol=1e-5, atol=0)


@pytest.mark.parametrize("right", ["peak(x, a, m, s)", "a * bell((x - m) / s)"])
@pytest.mark.parametrize(
    ("origin", "across", "up"), [(0, 1, 1), (0, 1e-9, 1e9), (0, 1e6, 1e-9), (1e6, 1, 1)]
)
def test_a_location_at_zero_or_far_from_it(right, origin, across, up):
    data = {"x": origin + across * X, "y": up * (peak(X, 3, 0, 1) + EVEN)}
    start = {"a": 2 * up, "m": origin + 0.3 * across, "s": 1.2 * across}
    functions = {"peak": peak, "bell": lambda z: np.exp(-(z**2))}
    own = fm.nls(f"y ~ {right}", data, start=start, functions=functions).fit()
    exact = fm.nls("y ~ a * exp(-((x - m) / s)**2)", data, start=start).fit()
    assert_same_fit(own, exact, data)


@pytest.mark.parametrize("units", [1, 1e-12, 1e12])
@pytest.mark.parametrize("slope", [0, 1e-13, 1e-9, 1e-5])
def test_a_slope_near_zero(units, slope):
    data = {"x": X, "y": units * (5 + slope * X + EVEN + X**2)}
    functions = {"f": lambda x, a, b, c: a + b * x + c * x**2}
    start = dict.fromkeys("abc", units)
    own = fm.nls("y ~ f(x, a, b, c)", data, start=start, functions=functions).fit()
    close(own.bse, fm.ols("y ~ x + I(x**2)", data).fit().bse, rtol=1e-6, atol=0)


@pytest.mark.parametrize(
    "right",
    [
        "low + rise / (1 + exp(hill * (log(half) - log(dose))))",
        "low + rise / (1 + 10 ** (hill * (log10(half) - log10(dose))))",
        "low + rise / (1 + (half * (1 / dose)) ** hill)",
        "low + rise * logistic(hill * (log(dose) - log(half)))",
        "low + rise * logistic(hill * (logged - log(half)))",
    ],
)
def test_a_finite_curve_with_an_infinite_part(right, tmp_path):
    start = {"low": 0, "rise": 5, "half": 2, "hill": 1}
    with np.errstate(divide="ignore"):
        data = DOSES.assign(logged=np.log(DOSES.dose))
    functions = {"logistic": lambda z: 1 / (1 + np.exp(-z))}
    fit = fm.nls(f"y ~ {right}", data, start=start, functions=functions).fit()
    finite = fm.nls("y ~ low + rise * dose**hill / (dose**hill + half**hill)", data, start=start)
    assert_same_fit(fit, finite.fit(), data)
    close(fit.conf_int(method="profile"), finite.fit().conf_int(method="profile"), rtol=1e-5)
    close(fm.cross_validate(fit).frame["rmse"], fm.cross_validate(finite).frame["rmse"], rtol=1e-5)
    if "logistic" not in right:
        fit.save(tmp_path / "fit")
        close(fm.load(tmp_path / "fit").predict({"dose": [0]}), [fit.params["low"]])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ a * log(dose)", "undefined or overflows in 4 rows"),
        ("y ~ a * (log(dose - 1) > a)", "not a number"),
        ("log(dose) ~ a * y", "infinite"),
    ],
)
def test_a_curve_that_is_not_finite_is_refused(formula, message):
    with pytest.raises(fm.DataError, match=message):
        fm.nls(formula, DOSES, start={"a": 1}).fit()


@pytest.mark.parametrize(
    ("right", "start"),
    [
        ("sin(w * x)", {}),
        ("a * sin(w * x) + c", {"a": 1, "c": 0}),
        ("a * sin(w * x + phase)", {"a": 1, "phase": 0}),
        ("wave(x, a, w)", {"a": 1}),
    ],
)
@pytest.mark.parametrize("guess", [0.4, 1.5, 9])
def test_a_poor_minimum_is_left_for_the_best(right, start, guess):
    x = np.linspace(0, 20, 200)
    data = {"x": x, "y": np.sin(3 * x) + np.random.default_rng(1).normal(0, 0.2, len(x))}
    functions = {"wave": lambda x, a, w: a * np.sin(w * x)}
    fit = fm.nls(f"y ~ {right}", data, start=start | {"w": guess}, functions=functions).fit()
    close(abs(fit.params["w"]), 3, rtol=0.01)
    assert "from another" in str(fit)


def test_a_peak_that_starts_beyond_the_data():
    data = {"x": X + 10, "y": peak(X, 3, 0, 0.5) + NOISE}
    start = {"a": 1, "m": 40, "s": 1}
    fit = fm.nls("y ~ a * exp(-((x - m) / s)**2)", data, start=start).fit()
    close(fit.params.abs(), [3, 10, 0.5], rtol=0.03)


def test_other_starts_keep_to_the_bounds_and_a_hopeless_curve_warns():
    data = {"x": 5 * X, "y": np.sin(15 * X) + NOISE}
    with pytest.warns(fm.ModelWarning, match="no better than the response's mean"):
        fit = fm.nls("y ~ sin(w * x)", data, start={"w": 1}, bounds={"w": (0.5, 1.5)}).fit()
    assert 0.5 < fit.params["w"] < 1.5


def test_the_mean_itself_draws_no_warning():
    close(fm.nls("y ~ a", {"y": NOISE}, start={"a": 1}).fit().params, [NOISE.mean()])
