import numpy as np
import pandas as pd
import pytest
from support import close, stored

import formulae as fm

R = stored(__file__, "plotted_by_r")


def band_ends(ax, x):
    corners = ax.collections[-1].get_paths()[0].vertices
    return np.unique(corners[corners[:, 0] == x, 1])


def test_curve_and_band_are_rs_at_the_median_and_the_chosen_level(cars):
    ax = fm.ols("mpg ~ wt + hp + C(cyl)", cars).fit().plot_effect("wt", at={"cyl": 6})
    x, y = ax.lines[0].get_data()
    for end, (fitted, lower, upper) in zip((0, -1), R["effect"], strict=True):
        close(y[end], fitted)
        close(band_ends(ax, x[end]), [lower, upper])
    assert "At hp = 123 and cyl = 6." in ax.texts[0].get_text()


def test_each_group_is_solid_only_where_it_has_data(cars):
    ax = fm.ols("mpg ~ wt * C(cyl)", cars).fit().plot_effect("wt", by="cyl")
    solid = [line.get_xydata() for line in ax.lines if line.get_linestyle() == "-"]
    for line, (_, group) in zip(solid, cars.groupby("cyl"), strict=True):
        x, y = line[np.isfinite(line[:, 1])].T
        close([x[0], x[-1]], [group.wt.min(), group.wt.max()])
        close(y, np.polyval(np.polyfit(group.wt, group.mpg, 1), x))
    assert ax.get_legend().get_texts()[-1].get_text() == "outside the data"


def test_a_column_held_outside_its_range_dashes_the_whole_curve(cars):
    solid, dashed = fm.ols("mpg ~ wt + hp", cars).fit().plot_effect("wt", at={"hp": 900}).lines
    assert np.isnan(solid.get_ydata()).all()
    assert np.isfinite(dashed.get_ydata()).all()


@pytest.mark.parametrize(
    ("formula", "equation"),
    [
        ("mpg ~ poly(wt, 2)", "mpg = 49.93 − 13.38 wt + 1.171 wt²"),
        ("mpg ~ wt + I(wt**2)", "mpg = 49.93 − 13.38 wt + 1.171 wt²"),
        ("mpg ~ scale(wt)", "mpg = 37.29 − 5.344 wt"),
        ("log(mpg) ~ log(wt)", "log(mpg) = 3.902 − 0.8418 log(wt)"),
        ("mpg ~ 0 + wt", "mpg = 5.292 wt"),
    ],
)
def test_trend_line_equation(cars, formula, equation):
    fit = fm.ols(formula, cars).fit()
    assert fit.plot_effect().get_title() == f"{equation}\nR² = {fit.rsquared:.4f}"


def test_an_equation_in_calendar_years_has_the_digits_to_give_its_curve_back():
    year = np.arange(1990.0, 2021)
    fit = fm.ols("y ~ poly(year, 3)", {"year": year, "y": np.sin(year / 4)}).fit()
    words = fit.plot_effect().get_title().partition("R²")[0].replace("−", "-").split()[2:]
    numbers = "".join(word if "year" not in word else "" for word in words)
    coef = list(map(float, numbers.replace("-", " -").replace("+", " ").replace("e ", "e").split()))
    close(np.polyval(coef[::-1], year), fit.fittedvalues, atol=0.005)


def test_a_factor_on_the_axis_shows_its_means(cars):
    ax = fm.ols("mpg ~ C(cyl)", cars).fit().plot_effect("C(cyl)")
    close(ax.collections[-1].get_offsets()[:, 1], cars.groupby("cyl").mpg.mean())
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["4", "6", "8"]


def test_back_transform_moves_the_points_and_the_curve(cars):
    fit = fm.ols("log(mpg) ~ wt", cars).fit()
    ax = fit.plot_effect(back_transform=True)
    x, y = ax.lines[0].get_data()
    close(y, np.exp(fit.predict({"wt": x})))
    close(ax.collections[0].get_offsets(), cars[["wt", "mpg"]])


def test_adjusted_points_are_partial_residuals(cars):
    fit = fm.ols("mpg ~ wt + hp", cars).fit()
    shown = fit.plot_effect("wt", points="adjusted").collections[0].get_offsets()
    close(shown[:, 1], cars.mpg - fit.params["hp"] * (cars.hp - 123))


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_dates_lie_where_matplotlib_puts_them(zone):
    from matplotlib.dates import date2num

    data = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=9, tz=zone)})
    fit = fm.ols("y ~ day", data.assign(y=np.arange(9) ** 2)).fit()
    x, y = fit.plot_effect().lines[0].get_data()
    close(date2num(x[[0, -1]]), date2num(data.day.iloc[[0, -1]]))
    close(y[[0, -1]], fit.fittedvalues.iloc[[0, -1]])


def test_the_other_class_mirrors_the_event(cars):
    fit = fm.logit("am ~ wt", cars).fit()
    event, other = fit.plot_effect(), fit.plot_effect(event=0)
    close(other.lines[0].get_ydata(), 1 - event.lines[0].get_ydata())
    close(band_ends(other, cars.wt.max()), 1 - band_ends(event, cars.wt.max())[::-1])
    assert other.get_ylabel() == "P(am = 0)"


def test_three_classes_sum_to_one_and_split_into_panels(cars):
    fit = fm.knn("C(gear) ~ wt + vs", cars).fit()
    total = sum(line.get_ydata() for line in fit.plot_effect("wt").lines)
    close(total, np.ones(len(total)))
    assert len(fit.plot_effect("wt", by="vs").axes) == 3


def test_no_band_without_intervals(cars):
    fit = fm.tree("mpg ~ wt", cars).fit()
    assert len(fit.plot_effect().collections) == 1
    with pytest.raises(ValueError, match="prediction"):
        fit.plot_effect(interval="prediction")


def test_missing_values_and_awkward_names(cars):
    data = cars.rename(columns={"wt": "$\\x$"}).assign(g=np.where(cars.am, "_a", "$\\y$"))
    data.loc[data.index[:2], "g"] = None
    data.loc[data.index[2], "mpg"] = np.nan
    ax = fm.ols("mpg ~ Q('$\\\\x$')", data).fit().plot_effect(by="g")
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["\\$\\y\\$", "_a"]
    assert sum(len(each.get_offsets()) for each in ax.collections[:2]) == 29


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Name the predictor to plot along: wt or cyl"),
        ({"x": "wtt"}, "Did you mean `wt`"),
        ({"x": "wt", "by": "wt"}, "is also by="),
        ({"x": "wt", "by": "gaer"}, "Did you mean `gear`"),
        ({"x": "wt", "at": {"cyl": 5}}, "no level 5"),
        ({"x": "wt", "at": {"hp": 5}}, "`hp` is not one"),
        ({"x": "cyl", "xlim": (1, 2)}, "is a factor"),
        ({"x": "wt", "xlim": (2, 1)}, "a lower and a higher end"),
        ({"x": "wt", "event": 1}, "this fit has none"),
        ({"x": "wt", "back_transform": True}, "log or root"),
    ],
)
def test_refusals(cars, arguments, message):
    with pytest.raises(ValueError, match=message):
        fm.ols("mpg ~ wt + C(cyl)", cars).fit().plot_effect(**arguments)


def test_adjusted_counts_scale_with_the_exposure(cars):
    fit = fm.poisson("carb ~ wt + offset(log(hp))", cars).fit()
    shown = fit.plot_effect("wt", points="adjusted").collections[0].get_offsets()
    close(shown[:, 1], cars.carb * 123 / cars.hp)


def test_a_prediction_band_follows_weights_that_follow_the_axis(cars):
    fit = fm.wls("mpg ~ wt", cars, weights="1 / wt").fit()
    expected = fit.predict({"wt": [cars.wt.max()]}, "prediction")[["lower", "upper"]].iloc[0]
    close(band_ends(fit.plot_effect(interval="prediction"), cars.wt.max()), expected)


@pytest.mark.parametrize("backend", ["glm", "ridge"])
def test_an_equation_names_its_link(cars, backend):
    title = fm.fit("carb ~ wt", cars, backend, family="poisson").plot_effect().get_title()
    assert title.startswith("log(mean carb) = ")


@pytest.mark.parametrize(
    ("make", "formula", "label", "figure"),
    [
        (fm.glm, "mpg ~ wt", "Deviance explained", lambda fit: fit.deviance_explained),
        (fm.poisson, "carb ~ wt", "Pseudo R²", lambda fit: fit.prsquared),
        (fm.gam, "mpg ~ s(wt)", "Adjusted R²", lambda fit: fit.rsquared_adj),
        (fm.knn, "mpg ~ wt", "Out-of-sample R²", lambda fit: fit.error["rsquared"]),
        (fm.ridge, "mpg ~ wt", "Deviance explained", lambda fit: fit.rsquared),
    ],
)
def test_the_title_has_a_figure_of_the_fit_itself(cars, make, formula, label, figure):
    fit = make(formula, cars).fit()
    assert fit.plot_effect().get_title().splitlines()[-1] == f"{label} = {figure(fit):.4f}"


def test_several_fits_share_one_scatter(cars):
    line, logged = (fm.ols(formula, cars).fit() for formula in ("mpg ~ wt", "log(mpg) ~ wt + hp"))
    ax = line.plot_effect(beside=[logged], at={"hp": 100}, interval=None, back_transform=True)
    assert [text.get_text() for text in ax.get_legend().texts] == [line.formula, logged.formula]
    assert len(ax.collections) == 1
    (x, first), (_, second) = (each.get_data() for each in ax.lines)
    close(first, line.predict({"wt": x}))
    close(second, np.exp(logged.predict({"wt": x, "hp": np.full(len(x), 100)})))
    with pytest.raises(ValueError, match="cannot share an axis"):
        line.plot_effect(beside=[logged])
