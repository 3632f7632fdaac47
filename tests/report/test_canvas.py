import matplotlib.pyplot as plt
import numpy as np
import pytest

from formulae.report.plots import canvas


@pytest.fixture
def ax():
    yield canvas.axes()
    plt.close("all")


@pytest.mark.parametrize("seed", range(3))
def test_a_large_scatter_is_small_and_keeps_every_outlier(ax, seed):
    x, y = np.random.default_rng(seed).normal(size=(2, 100_000))
    x[:3], y[:3] = [9, -8, np.nan], [-7, 12, 0]
    shown = canvas.scatter(ax, x, y).get_offsets().tolist()
    assert len(shown) < 10_000
    assert [9, -7] in shown
    assert [-8, 12] in shown


def test_names_of_coinciding_points_do_not_cover_each_other(ax):
    canvas.scatter(ax, [0, 1, 1, 1], [0, 1, 1, 1])
    canvas.name_points(ax, [1, 1, 1], [1, 1, 1], ["first", "second", "third"])
    levels = sorted(text.get_position()[1] for text in ax.texts)
    assert np.diff(levels).min() > 0.04


def test_a_figure_closes_when_a_notebook_shows_it(ax, monkeypatch):
    ax.figure._repr_mimebundle_()
    assert plt.fignum_exists(ax.figure.number)
    monkeypatch.setattr("matplotlib.get_backend", lambda: "inline")
    ax.figure._repr_mimebundle_()
    assert not plt.fignum_exists(ax.figure.number)


def test_dense_groups_each_keep_the_side_where_they_are_denser():
    x, y = np.random.default_rng(0).normal(size=(2, 2, 200_000))
    xs = [x[0] - 1, x[1] + 1]
    left, right = canvas.foremost(xs, list(y))
    assert left[xs[0] < -1].mean() > 0.95 > 0.05 > left[xs[0] > 1].mean()
    assert right[xs[1] > 1].mean() > 0.95
