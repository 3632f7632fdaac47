import pickle

import matplotlib.pyplot as plt
import pytest
from pandas.testing import assert_frame_equal

import formulae as fm

CARS = fm.datasets.load("mtcars")
NEW = CARS.head(2)
FITS = {
    "tree": ("mpg ~ wt", {}, {"rules"}),
    "knn": ("mpg ~ wt", {}, {"estimator", "importance"}),
    "neural_net": ("mpg ~ wt", {"epochs": 5}, {"loss_curve"}),
    "loess": ("mpg ~ wt", {}, {"span", "enp", "cv_rmse"}),
    "kernel_smooth": ("mpg ~ wt", {}, {"bandwidth"}),
    "kernel_ridge": ("mpg ~ wt", {}, {"width", "penalty"}),
    "kmeans": ("~ wt", {"k": 2}, {"labels", "centers", "predict", "plot"}),
    "hclust": ("~ wt", {}, {"cut", "heights", "merges", "plot"}),
}

pytestmark = pytest.mark.filterwarnings("ignore::formulae.HierarchyWarning")


def written(drawn):
    text = " ".join(each.get_text() for each in drawn.figure.findobj(plt.Text))
    plt.close("all")
    return " ".join(text.split())


def test_a_trees_caveats_reach_its_tables_and_plots():
    fit = fm.tree("C(am) ~ wt:hp", CARS).fit()
    importance = fit.importance()
    texts = [str(importance), str(fit.rules()), str(fit.summary())]
    texts += [written(plot()) for plot in (fit.plot, fit.plot_tuning, importance.plot)]
    for text in texts:
        assert text.count("The event is C(am) = 1") == text.count("hierarchy principle") == 1


def test_a_clusterings_caveats_reach_its_plots():
    formula = "~ wt + C(am)"
    for made in fm.kmeans(formula, CARS, 2).fit(), fm.hclust(formula, CARS).fit():
        assert "enter as columns of 0 and 1" in written(made.plot())
    assert "enter as columns of 0 and 1" in written(fm.elbow(formula, CARS, 2).plot())


@pytest.mark.parametrize("backend", FITS)
def test_what_a_fit_lists_it_has_and_what_it_lacks_has_a_reason(backend):
    formula, options, own = FITS[backend]
    fit = fm.fit(formula, CARS, backend, **options)
    assert own <= set(dir(fit))
    assert all(hasattr(fit, name) for name in dir(fit))
    for name in ("params", "bse"):
        with pytest.raises(AttributeError, match="no coefficients"):
            getattr(fit, name)
    for analysis in (fm.anova, fm.emmeans):
        with pytest.raises(TypeError, match="no coefficients"):
            analysis(fit, *["wt"] * (analysis is fm.emmeans))
    assert "Use pickle" in fit.why_no("save")
    assert str(pickle.loads(pickle.dumps(fit))) == str(fit)


def test_the_advice_in_place_of_an_interval_works():
    fit = fm.knn("mpg ~ wt", CARS, k=3).fit()
    with pytest.raises(ValueError, match=r"statistic=lambda f: f\.predict\(new\)"):
        fit.predict(NEW, interval="confidence")
    spread = fm.bootstrap(fit, 99, method="percentile", statistic=lambda f: f.predict(NEW))
    assert (spread.frame["se"] > 0).all()
    clusters = fm.kmeans("~ wt", CARS, 2).fit()
    with pytest.raises(ValueError, match="augment"):
        clusters.predict(NEW, interval="confidence")
    assert "distance" in clusters.augment()


@pytest.mark.parametrize("backend", FITS)
def test_frequencies_give_the_figures_of_repeated_rows(backend):
    formula, options, _ = FITS[backend]
    counted = fm.fit(formula, CARS, backend, freq_weights="carb", **options)
    repeated = fm.fit(formula, CARS.loc[CARS.index.repeat(CARS.carb)], backend, **options)
    assert_frame_equal(counted.glance(), repeated.glance())
    assert_frame_equal(counted.augment(), repeated.augment())
    if "importance" in dir(counted):
        assert_frame_equal(counted.importance().frame, repeated.importance().frame)


def test_an_elbow_counts_frequencies():
    repeated = fm.elbow("~ wt", CARS.loc[CARS.index.repeat(CARS.carb)], 3)
    assert_frame_equal(fm.elbow("~ wt", CARS, 3, freq_weights="carb").frame, repeated.frame)
