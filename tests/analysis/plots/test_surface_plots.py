import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.contour import ContourSet
from support import close

import formulae as fm


def contours(ax):
    return [each for each in ax.collections if isinstance(each, ContourSet)]


def rows_on(path):
    return {"wt": path.vertices[:, 0], "hp": path.vertices[:, 1]}


def test_stems_join_partial_residuals_to_the_plane(cars, monkeypatch):
    drawn = []
    monkeypatch.setattr(
        "formulae.analysis.plots.surface.plot_3d", lambda *x: drawn.extend(x) or plt.gca()
    )
    fit = fm.ols("mpg ~ wt + hp + qsec", cars).fit()
    fit.plot_surface("wt", "hp", at={"qsec": 20}, points="adjusted")
    grid, surface, _, _, heights, feet, _ = drawn
    b = fit.params
    close(surface, b["Intercept"] + b["wt"] * grid.x + b["hp"] * grid.y + 20 * b["qsec"])
    close(heights - feet, fit.resid.to_numpy())


def test_a_logit_changes_class_where_the_probability_is_a_half(cars):
    fit = fm.logit("vs ~ wt + hp + drat", cars).fit()
    ax = fit.plot_surface("wt", "hp", at={"drat": 3.5})
    for region, sign in zip(contours(ax), (-1, 1), strict=True):
        edge = fit.predict(
            rows_on(region.get_paths()[0])
            | {"drat": 3.5 + 0 * region.get_paths()[0].vertices[:, 0]}
        )
        close((sign * (edge - 0.5)).min(), 0, atol=1e-3)
    assert "At drat = 3.5." in ax.figure.get_supxlabel()


def test_an_svm_has_its_boundary_margins_and_support_vectors(cars):
    fit = fm.svm("C(am) ~ wt + hp", cars, cost=10, gamma=0.3).fit()
    ax = fit.plot_surface()
    for lines in contours(ax)[2:]:
        for level, path in zip(lines.levels, lines.get_paths(), strict=True):
            close(fit.decision_values(rows_on(path)), np.full(len(path), level), atol=2e-3)
    assert [list(x.levels) for x in contours(ax)[2:]] == [[0], [-1, 1]]
    close(np.asarray(ax.collections[-1].get_offsets()), cars[fit.support_vectors][["wt", "hp"]])


@pytest.mark.parametrize("kind", ["3d", "contour"])
@pytest.mark.parametrize("points", ["observed", None])
def test_the_probability_of_one_of_several_classes(cars, kind, points):
    fit = fm.knn("C(gear) ~ wt + hp", cars, k=5).fit()
    ax = fit.plot_surface(kind=kind, event=4, points=points)
    ax.figure.canvas.draw()
    assert (ax.get_zlabel() if kind == "3d" else ax.figure.axes[1].get_ylabel()) == "P(gear = 4)"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "Name the two"),
        ({"x": "wt", "y": "wt"}, "both `wt`"),
        ({"x": "wt", "y": "cyl"}, r"plot_effect\('wt', by='cyl'\)"),
        ({"x": "wt", "y": "hp", "ylim": (3, 1)}, "ylim= takes"),
        ({"x": "wt", "y": "hp", "at": {"hp": 1}}, "use ylim="),
        ({"x": "wt", "y": "hp", "kind": "regions"}, 'Use "contour"'),
    ],
)
def test_what_cannot_be_drawn_is_refused(cars, options, words):
    with pytest.raises(ValueError, match=words):
        fm.ols("mpg ~ wt + hp + C(cyl)", cars).fit().plot_surface(**options)


def test_counts_are_shown_at_the_held_exposure(cars):
    fit = fm.poisson("carb ~ wt + hp + offset(log(disp))", cars).fit()
    ax = fit.plot_surface("wt", "hp", kind="contour", at={"disp": 100})
    close(np.asarray(ax.collections[-1].get_array()), 100 * cars.carb / cars.disp)
