"""Logarithmic, link and date axes, and points at a common offset."""

import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm


def points(ax):
    return np.asarray(ax.collections[0].get_offsets())


def test_ratios_lie_on_a_log_axis_about_one(cars):
    fit = fm.logit("am ~ wt", cars).fit()
    ax = fit.plot_coefficients(exponentiate=True)
    assert (ax.get_xscale(), ax.get_xlabel()) == ("log", "Odds ratio and 95% interval")
    close([line.get_xdata()[0] for line in ax.lines], [1, np.exp(fit.params["wt"])])


def test_the_link_scale(cars):
    fit = fm.poisson("carb ~ wt", cars).fit()
    ax = fit.plot_effect(kind="link")
    x, y = ax.lines[0].get_data()
    close(y, fit.params["Intercept"] + fit.params["wt"] * x)
    close(points(ax)[:, 1], np.log(cars.carb))
    partial = np.log(fit.fittedvalues) + fit.resid / fit.fittedvalues
    close(points(fit.plot_effect(kind="link", points="adjusted"))[:, 1], partial)


def test_a_log_axis_keeps_its_detail_among_many_rows():
    x = np.geomspace(1e-4, 1e4, 6000)
    ax = fm.ols("y ~ log(x)", {"x": x, "y": np.log(x) + np.sin(x)}).fit().plot_effect(log="x")
    for drawn in (ax.lines[0].get_xdata(), points(ax)[:, 0]):
        assert np.diff(np.log(np.sort(drawn))).max() < 0.3


def test_points_that_have_no_logarithm_are_counted(cars):
    ax = fm.poisson("am ~ wt", cars).fit().plot_effect(log="y")
    assert len(points(ax)) == 13
    assert "19 points" in ax.texts[0].get_label()


@pytest.mark.parametrize("backend", [fm.poisson, fm.ols])
def test_points_move_to_the_curves_offset(cars, backend):
    ax = backend("carb ~ wt + offset(log(hp))", cars).fit().plot_effect("wt", at={"hp": 100})
    ratio = 100 / cars.hp
    close(
        points(ax)[:, 1], cars.carb * ratio if backend is fm.poisson else cars.carb + np.log(ratio)
    )


def test_a_curve_along_dates_holds_dates(cars):
    data = cars.assign(day=pd.date_range("2024-01-01", periods=32))
    x = fm.ols("mpg ~ day", data).fit().plot_effect().lines[0].get_xdata()
    assert list(x[[0, -1]]) == [np.datetime64("2024-01-01"), np.datetime64("2024-02-01")]
