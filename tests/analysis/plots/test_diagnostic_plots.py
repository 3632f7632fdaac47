import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from support import close, stored

import formulae as fm

R = stored(__file__, "plotted_by_r")
MODELS = {
    "ols": lambda cars: fm.ols("mpg ~ wt + hp + C(cyl)", cars),
    "wls": lambda cars: fm.wls("mpg ~ wt + hp", cars, weights="1 / disp"),
    "poisson": lambda cars: fm.poisson("carb ~ wt + qsec", cars),
    "gamma": lambda cars: fm.glm("mpg ~ wt + hp", cars, family="gamma", link="log"),
    "logit": lambda cars: fm.logit("vs ~ mpg + drat", cars),
}


def points(ax):
    return np.asarray(ax.collections[0].get_offsets()).T


@pytest.mark.parametrize("name", MODELS)
def test_four_panels_are_rs(cars, name):
    residuals, qq, scale, leverage = MODELS[name](cars).fit().plot().axes
    r = R[name]
    # R stops its IRLS early, and takes leverages from the weights of the step before the last.
    tolerance = {} if name in ("ols", "wls") else {"rtol": 1e-4, "atol": 1e-4}
    close(points(residuals), [r["along"], r["resid"]], **tolerance)
    close(points(qq), [r["quantiles"], r["sorted"]], **tolerance)
    close(points(scale), [r["along"], np.sqrt(np.abs(r["standard"]))], **tolerance)
    close(points(leverage), [r["leverage"], r["standard"]], **tolerance)
    assert {text.get_text() for text in leverage.texts} == set(r["influential"])
    # R's lowess counts a point within a thousandth of the window's middle as at its middle.
    smooth = np.interp(r["smooth"]["x"], *residuals.lines[0].get_data())
    close(smooth, r["smooth"]["y"], rtol=1e-4, atol=1e-4)


def test_cook_contours_are_at_their_distance(cars):
    leverage, resid = MODELS["wls"](cars).fit().plot("leverage").lines[1].get_data()
    close(resid**2 * leverage / (3 * (1 - leverage)), np.full(len(resid), 0.5))


@pytest.mark.parametrize("name", ["ols", "wls"])
def test_added_variable_is_cars(cars, name):
    close(points(MODELS[name](cars).fit().plot_added_variable("wt")).T, R["added"][name])


def test_added_variable_of_a_glm_has_the_coefficient_as_its_weighted_slope(cars):
    fit = MODELS["poisson"](cars).fit()
    (x, y), weights = points(fit.plot_added_variable("wt")), fit.fittedvalues.to_numpy()
    close((weights * x) @ y / ((weights * x) @ x), fit.params["wt"], rtol=1e-6)


def test_added_variable_takes_a_factor_and_skips_aliased_columns(cars):
    fit = fm.ols("mpg ~ wt + I(2 * wt) + C(cyl)", cars).fit()
    assert len(fit.plot_added_variable().axes) == 3
    assert len(fit.plot_added_variable("cyl").axes) == 2


def test_coefficient_plot_draws_each_fits_intervals(cars):
    small, large = MODELS["wls"](cars).fit(), MODELS["ols"](cars).fit()
    ax = small.plot_coefficients(large, drop="cyl", labels={"wt": "Weight"}, alpha=0.1)
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["Weight", "hp"]
    for bars, fit in zip(ax.collections, (small, large), strict=True):
        close(np.array(bars.get_segments())[:, :, 0], fit.conf_int(0.1).loc[["wt", "hp"]])


def test_a_fit_without_leverages_shows_observed_against_fitted(cars):
    fit = fm.ridge("mpg ~ wt", cars, penalty=1).fit()
    close(points(fit.plot("observed")), [fit.fittedvalues, cars.mpg])
    with pytest.raises(ValueError, match="which= takes 'residuals'"):
        fit.plot("leverage")


def test_calibration_of_a_saturated_model_lies_on_the_diagonal(cars):
    line = fm.logit("am ~ C(cyl)", cars).fit().plot("calibration").lines[1]
    close(line.get_ydata(), np.sort(cars.groupby("cyl").am.mean()))
    close(line.get_xdata(), line.get_ydata(), rtol=1e-6)


def test_one_panel_goes_on_given_axes(cars):
    fit, ax = MODELS["ols"](cars).fit(), plt.subplots()[1]
    assert fit.plot("qq", ax=ax) is ax
    assert len(plt.get_fignums()) == 1
    with pytest.raises(ValueError, match='which="residuals"'):
        fit.plot(ax=ax)


@pytest.mark.filterwarnings("ignore::formulae.ModelWarning")
@pytest.mark.parametrize("formula", ["y ~ 1", "x ~ I(2 * x)", "y ~ C(x)", "y ~ g"])
def test_degenerate_fits_still_draw(formula):
    data = pd.DataFrame({"x": [1.0, 2, 3, 4], "y": [1.0, 3, 2, 5], "g": list("aaab")})
    figure = fm.ols(formula, data).fit().plot()
    figure.canvas.draw()
    assert all(ax.get_xlabel() and ax.get_ylabel() for ax in figure.axes)


def test_rows_on_dask_are_refused_clearly(cars):
    dask, frames = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
    with dask.config.set(scheduler="synchronous"):
        fit = fm.ols("mpg ~ wt", frames.from_pandas(cars, npartitions=2)).fit()
        for plot in (fit.plot, fit.plot_effect, fit.plot_added_variable):
            with pytest.raises(fm.DataError, match="in memory"):
                plot()
