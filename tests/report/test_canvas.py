import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from formulae.report.plots import canvas
from formulae.report.plots.coefficients import draw_coefficients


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


NOTES = ["The event is y = $5, against $6.", "A long remark, " * 12 + "and its end."]


def assert_clear(figure, count):
    """Each note is whole, inside the figure, and off every panel, label and other note."""
    figure.draw_without_rendering()
    texts = [x for x in figure.findobj(plt.Text) if x.get_alpha() and x.get_text()]
    assert " ".join(x.get_text() for x in texts).split().count("end.") == count
    boxes = [text.get_window_extent() for text in texts]
    taken = [box for ax in figure.axes for box in (ax.bbox, ax.xaxis.get_tightbbox())]
    for place, box in enumerate(boxes):
        assert figure.bbox.contains(*box.min)
        assert figure.bbox.contains(*box.max)
        assert not box.count_overlaps(taken + boxes[:place])


def test_our_figure_grows_to_hold_each_note_once(ax):
    canvas.caption(canvas.label(ax, "x", "y"), "A caption.")
    ax.figure.draw_without_rendering()
    height = ax.bbox.height
    canvas.footnote(canvas.footnote(ax, NOTES[:1]), NOTES)
    assert_clear(ax.figure, 1)
    assert ax.figure.get_supxlabel().count("The event") == 1
    assert ax.bbox.height == pytest.approx(height, rel=0.03)


@pytest.mark.parametrize("layout", [None, "constrained", "tight"])
def test_notes_on_a_users_axes_stay_clear(layout):
    figure, panels = plt.subplots(2, 2, figsize=(9, 8), layout=layout)
    for panel in panels.flat:
        canvas.caption(canvas.label(panel, "x", "y"), "A caption.")
        canvas.footnote(canvas.footnote(panel, NOTES), NOTES)
    assert_clear(figure, 4)
    plt.close(figure)


def test_a_row_without_an_estimate_or_an_interval_says_so(ax):
    estimate = [1, 2, np.inf, np.nan]
    frame = pd.DataFrame({"estimate": estimate, "lower": [0, *[np.nan] * 3], "upper": 3})
    draw_coefficients({"": frame}, list("abcd"), "Estimate", ax)
    said = {text.xy[1]: text.get_text() for text in ax.texts}
    assert said == {1: "no interval", 2: "no finite estimate", 3: "not estimable"}
    solid = [
        line for line in ax.lines if line.get_fillstyle() == "full" and line.get_ls() == "None"
    ]
    assert np.isfinite(solid[0].get_xdata()).tolist() == [True, False, False, False]


def test_a_narrow_logarithmic_axis_has_ticks_beyond_one():
    ax = canvas.axes(None, (4, 3))
    canvas.log_axis(ax, "x")
    ax.set_xlim(0.87, 1.9)
    ax.figure.canvas.draw()
    assert {"1", "1.4", "1.8"} <= {tick.get_text() for tick in ax.get_xticklabels(which="both")}
