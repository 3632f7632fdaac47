"""The advice of the messages on surfaces, sequences of sizes, starts and posteriors, followed."""

import matplotlib.pyplot as plt
import pytest

import formulae as fm

CARS = fm.datasets.load("mtcars")


def line(formula="mpg ~ wt + hp"):
    return fm.ols(formula, CARS).fit()


def gears():
    return fm.knn("C(gear) ~ wt + hp", CARS, k=5).fit()


def curve(**options):
    return fm.nls("mpg ~ a / wt", CARS, start={"a": 1}, **options).fit()


def many():
    return fm.bayes_ols("mpg ~ C(hp) + wt + qsec", CARS).fit()


CASES = {
    "use plot_effect": (
        lambda: line("mpg ~ wt").plot_surface(),
        lambda: line("mpg ~ wt").plot_effect(),
    ),
    r"plot_effect\('wt', by='am'\)": (
        lambda: line("mpg ~ wt + C(am)").plot_surface(),
        lambda: line("mpg ~ wt + C(am)").plot_effect("wt", by="am"),
    ),
    'use kind="contour"': (
        lambda: line().plot_surface(ax=plt.gca()),
        lambda: line().plot_surface(ax=plt.gca(), kind="contour"),
    ),
    "event=3": (
        lambda: gears().plot_surface(kind="3d"),
        lambda: gears().plot_surface(kind="3d", event=3),
    ),
    "method='forward'": (
        lambda: fm.best_subsets(line(), "forward"),
        lambda: fm.best_subsets(line(), method="forward"),
    ),
    "a list such as": (lambda: curve(starts=[1, 5]), lambda: curve(starts=[{"a": 1}, {"a": 5}])),
    r"plot_posterior\(\['wt', 'qsec'\]\)": (
        lambda: many().plot_posterior(),
        lambda: many().plot_posterior(["wt", "qsec"]),
    ),
}


@pytest.mark.parametrize("advice", CASES)
def test_advice_works(advice):
    refused, followed = CASES[advice]
    with pytest.raises((TypeError, ValueError), match=advice):
        refused()
    assert followed() is not None
    plt.close("all")
