import itertools
import pickle
import tracemalloc

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from support import close, stored

import formulae as fm
from formulae.numerics import kmeans as partitions

R = stored(__file__, "clusters")


@pytest.fixture
def arrests():
    yield fm.datasets.load("USArrests")
    plt.close("all")


def blobs(n, centres, seed=0):
    rng = np.random.default_rng(seed)
    points = np.array(centres)[np.arange(n) % len(centres)] + rng.normal(size=(n, 2))
    return pd.DataFrame(points, columns=["a", "b"])


@pytest.mark.parametrize("r", R["kmeans"], ids=lambda r: f"{r['data']}-{r['k']}")
def test_kmeans_finds_the_optimum_of_r(r):
    fit = fm.kmeans(r["formula"], fm.datasets.load(r["data"]), r["k"], scale=r["scale"]).fit()
    assert fit.sizes.tolist() == r["sizes"]
    close(fit.within, r["within"])
    close([fit.bcss, fit.tss], [r["between"], r["total"]])
    close(fit.centers, r["centers"])


@pytest.mark.parametrize("seed", range(5))
def test_kmeans_equals_brute_force(seed):
    points = np.random.default_rng(seed).integers(0, 5, (7, 2)).astype(float)
    splits = (np.array(each) for each in itertools.product(range(3), repeat=7))
    least = min(
        sum(len(part) * part.var(axis=0).sum() for part in (points[s == j] for j in range(3)))
        for s in splits
        if s[0] == 0 and len(set(s)) == 3
    )
    data = pd.DataFrame(points, columns=["a", "b"])
    close(fm.kmeans("~ .", data, 3, scale=False, starts=20).fit().wcss, least)


def test_a_transfer_improves_on_lloyds_fixed_point():
    points, labels = np.array([[0.0], [2.0], [3.2]]), np.array([0, 0, 1])
    assert partitions.lloyd(points, np.array([[1.0], [3.2]])).labels_.tolist() == [0, 0, 1]
    assert partitions.transferred(points, labels, 2).tolist() == [0, 1, 1]


def test_given_centres_are_in_the_datas_units_and_keep_their_order(arrests):
    seeds = arrests.iloc[[0, 4, 14]]
    for init in (seeds, seeds.to_numpy(), seeds[seeds.columns[::-1]], seeds.to_dict("list")):
        assert (fm.kmeans("~ .", arrests, init=init).fit().labels + 1).tolist() == R["seeded"]
    logged = fm.kmeans("~ log(Murder) + Rape", arrests, init=seeds).fit()
    again = fm.kmeans("~ log(Murder) + Rape", arrests, init=logged.centers).fit()
    assert again.labels.equals(logged.labels)


def test_given_centres_may_be_dates():
    data = pd.DataFrame({"day": pd.to_datetime([0, 1, 2, 50, 52], unit="D")})
    close(fm.kmeans("~ day", data, init=data.iloc[[4, 0]]).fit().centers, [[51], [1]])


def test_a_centre_far_from_all_rows_still_gets_some(arrests):
    assert (
        fm.kmeans("~ Murder", arrests, init=[5, 10, 1e4]).fit().sizes.gt(0).tolist() == [True] * 3
    )


def test_predict_gives_the_nearest_centre(arrests):
    fit = fm.kmeans("~ .", arrests, 4, starts=10).fit()
    assert fit.predict(arrests).equals(fit.labels)
    assert fit.predict(fit.centers).tolist() == [0, 1, 2, 3]
    close(np.square(fit.augment()["distance"]).sum(), fit.wcss)


def test_large_data_recovers_its_clusters():
    data = blobs(21_000, [(0, 0), (20, 0), (0, 20)])
    labels = fm.kmeans("~ a + b", data, 3, starts=2).fit().labels.to_numpy().reshape(-1, 3)
    assert (labels == labels[0]).all()
    assert sorted(labels[0]) == [0, 1, 2]


def test_as_many_clusters_as_distinct_rows_and_one_cluster():
    data = {"x": [1.0, 1, 2, 2, 5]}
    close(fm.kmeans("~ x", data, 3, starts=20).fit().wcss, 0)
    close(fm.kmeans("~ x", data, 1).fit().wcss, 4)
    with pytest.raises(fm.DataError, match="more than the 3 distinct rows"):
        fm.kmeans("~ x", data, 4).fit()


def test_a_constant_column_is_named_and_changes_nothing(arrests):
    with pytest.warns(fm.ModelWarning, match="no effect on the clusters: one"):
        fit = fm.hclust("~ .", arrests.assign(one=0.1)).fit()
    close(fit.heights, R["hclust"]["complete"]["heights"])
    assert "no effect" in str(fit)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("Murder ~ Rape", {"k": 2}, "takes no response"),
        ("~ 1", {"k": 2}, "at least one variable"),
        ("~ Rape", {}, "needs k="),
        ("~ Rape", {"k": 2.5}, "whole number"),
        ("~ Rape", {"k": 2, "weights": "Murder"}, "cannot honour weights"),
        ("~ Rape", {"k": 3, "init": [1, 2]}, "3 complete rows of Rape"),
        ("~ Rape", {"init": [1, np.nan]}, "2 complete rows of Rape"),
        ("~ Rape", {"init": [1, 1]}, "same centre twice"),
        ("~ Rape", {"init": [1, 2], "starts": 5}, "leave out starts"),
    ],
)
def test_refusals(arrests, formula, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fm.kmeans(formula, arrests, **options).fit()


def test_elbow_equals_r(arrests):
    table = fm.elbow("~ .", arrests, 4)
    close(table.frame["silhouette"], [None, *R["silhouette"]])
    close(table.frame["wcss"].loc[[1, 4]], [196, sum(R["kmeans"][0]["within"])])
    assert pickle.loads(pickle.dumps(table)).suggested == 2
    close(table.plot().axes[0].lines[0].get_ydata(), table.frame["wcss"])


def test_elbow_suggests_the_true_number_and_stops_at_the_rows():
    data = blobs(100, [(0, 0), (15, 0), (0, 15), (15, 15), (30, 30)])
    assert fm.elbow("~ .", data, range(3, 8), starts=6).suggested == 5
    assert fm.elbow("~ .", data.head(4), starts=2).frame.index.tolist() == [1, 2, 3]


@pytest.mark.parametrize("shape", [(30, 1), (150, 2), (150, 6), (2500, 2)])
@pytest.mark.parametrize("kind", ["normal", "uniform"])
def test_elbow_finds_no_clusters_in_one_cloud(kind, shape):
    values = getattr(np.random.default_rng(1), kind)(size=shape)
    assert fm.elbow("~ .", pd.DataFrame(values).add_prefix("x"), 4, starts=4).suggested == 1


@pytest.mark.parametrize("linkage", R["hclust"])
def test_hclust_equals_r(arrests, linkage):
    fit = fm.hclust("~ .", arrests, linkage=linkage).fit()
    close(fit.heights, R["hclust"][linkage]["heights"])
    assert [(fit.cut(k) + 1).tolist() for k in range(1, 51)] == R["hclust"][linkage]["cuts"]


def test_cut_by_height(arrests):
    fit = fm.hclust("~ .", arrests).fit()
    assert (fit.cut(height=3) + 1).tolist() == R["by_height"]
    assert fit.cut(height=fit.heights[-1]).nunique() == 1
    with pytest.raises(TypeError, match="either k"):
        fit.cut(2, height=3)


def test_a_height_inside_an_inversion_is_refused():
    triangle = {"a": [0, 1, 0.5], "b": [0, 0, 0.9]}
    fit = fm.hclust("~ a + b", triangle, linkage="centroid", scale=False).fit()
    close(fit.heights, [1, 0.9])
    with pytest.raises(fm.DataError, match="Cut by k"):
        fit.cut(height=0.95)


def test_tied_heights_still_give_k_clusters():
    fit = fm.hclust("~ x", {"x": np.arange(8.0)}, linkage="single", scale=False).fit()
    assert [fit.cut(k).nunique() for k in range(1, 9)] == list(range(1, 9))


def test_too_many_rows_are_refused_before_any_distance():
    data = blobs(20_001, [(0, 0)])
    tracemalloc.start()
    with pytest.raises(fm.DataError, match=r"at most 20,000.*fm\.kmeans"):
        fm.hclust("~ .", data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6


def test_dendrogram_names_its_leaves_in_order(arrests):
    fit = fm.hclust("~ Murder + Rape", arrests.assign(code=arrests.index.str.upper())).fit()
    ordered = fit.augment().sort_values("order").index.tolist()
    assert [text.get_text() for text in fit.plot(3).get_xticklabels()] == ordered
    shown = [text.get_text() for text in fit.plot(labels="code").get_xticklabels()]
    assert shown == [name.upper() for name in ordered]


def test_a_deep_dendrogram_is_cut_short(arrests):
    fit = fm.hclust("~ x", {"x": np.arange(1500.0) ** 2}, linkage="single").fit()
    shown = [text.get_text() for text in fit.plot(leaves=10).get_xticklabels()]
    assert len(shown) == 10
    assert "(1491 rows)" in shown


def test_wide_data_print_and_plot_briefly():
    values = np.random.default_rng(0).normal(size=(20, 1500))
    values[:10, 700] += 50
    fit = fm.kmeans("~ .", pd.DataFrame(values).add_prefix("v"), 2, starts=2, scale=False).fit()
    assert len(str(fit)) < 2_000
    assert "v700" in str(fit)
    assert "v700" in fit.plot().get_xlabel()


@pytest.mark.parametrize("scale", [True, False])
def test_single_linkage_first_merges_the_nearest_rows_by_each_distance(arrests, scale):
    values = ((arrests - arrests.mean()) / arrests.std() if scale else arrests).to_numpy()
    every = {
        "correlation": 1 - np.corrcoef(values),
        "manhattan": np.abs(values[:, None] - values).sum(axis=2),
    }
    for name, distances in every.items():
        fit = fm.hclust("~ .", arrests, linkage="single", distance=name, scale=scale).fit()
        np.fill_diagonal(distances, np.inf)
        close(fit.augment()["height"], distances.min(axis=1), atol=1e-12)
