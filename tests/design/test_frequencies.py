"""Frequency weights give every figure that repeated rows give."""

import pickle
import re

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import formulae as fm
from formulae.design.subjects import as_frequencies
from formulae.errors import muted


def table(size=60):
    rng = np.random.default_rng(3)
    x = rng.normal(size=size)
    data = pd.DataFrame({"x": x, "z": rng.uniform(1, 3, size), "g": rng.choice([*"abc"], size)})
    return data.assign(
        y=np.exp(1 + x / 4 + rng.normal(size=size) / 3),
        k=rng.negative_binomial(2, 1 / (1 + np.exp(x / 2))),
        event=rng.random(size) < 1 / (1 + np.exp(-x)),
        kind=rng.choice([*"pqr"], size),
        s=rng.binomial(5, 1 / (1 + np.exp(-x))),
        w=rng.uniform(0.5, 2, size),
        n=rng.integers(0, 6, size),
        firm=np.arange(size) % 12,
        trials=6,
    )


def repeated(data):
    return data.loc[data.index.repeat(data["n"])]


class Exponential(fm.LikelihoodModel):
    link = "log"

    def start(self, y):
        return [np.log(y.mean())]

    def log_likelihood(self, y, eta):
        ratio = y * np.exp(-eta)
        return -eta - ratio, [ratio - 1], [[-ratio]]


def exponential(formula, data, **options):
    return Exponential("exponential", fm.prepare(formula, data, **options))


DATA = table()
RIGHT = "scale(x) + poly(z, 2) + g"
MODELS = {
    "ols": (fm.ols, "y", {}),
    "weighted": (fm.ols, "y", {"weights": "w"}),
    "known noise": (fm.wls, "y", {"sd": "w"}),
    "gaussian": (fm.glm, "y", {"weights": "w"}),
    "gamma": (fm.glm, "y", {"family": "gamma", "link": "log", "weights": "w"}),
    "logit": (fm.logit, "event", {}),
    "firth": (fm.logit, "event", {"firth": True}),
    "counts": (fm.probit, "cbind(s, trials - s)", {}),
    "shares": (fm.logit, "I(s / trials)", {"weights": "trials"}),
    "quasipoisson": (fm.glm, "k", {"family": "quasipoisson"}),
    "negativebinomial": (fm.negativebinomial, "k", {}),
    "mnlogit": (fm.mnlogit, "kind", {}),
    "likelihood": (exponential, "y", {"weights": "w"}),
    "bayes_ols": (fm.bayes_ols, "y", {"weights": "w"}),
}
COVARIANCES = [
    *({"cov_type": f"HC{k}"} for k in range(4)),
    {"cov_type": "cluster", "groups": "firm"},
    {"cov_type": "cluster", "groups": "firm + kind"},
    *({"cov_type": "HAC", "maxlags": lags} for lags in (0, 2, 7)),
]
FIGURES = {
    "summary": lambda fit: fit.summary(),
    "glance": lambda fit: fit.glance(),
    "anova": fm.anova,
    "nested": lambda fit: fm.anova(fit.update("~ . - g"), fit),
    "drop1": fm.drop1,
    "vif": fm.vif,
    "emmeans": lambda fit: fm.emmeans(fit, "g"),
    "marginal effects": lambda fit: fit.marginal_effects(),
    "step": lambda fit: fm.step(fit, criterion="bic").summary(),
    "step by folds": lambda fit: fm.step(fit, criterion="cv").summary(),
    "regression_table": fm.regression_table,
    "profile": lambda fit: fit.conf_int(method="profile"),
    "intervals": lambda fit: fit.predict(DATA, interval="prediction"),
    "confusion": lambda fit: fit.confusion_matrix(),
    "auc": lambda fit: fit.auc(),
}


def both(name, data=DATA, right=RIGHT, **options):
    make, response, own = MODELS[name]
    formula = f"{response} ~ {right}"
    short = make(formula, data, freq_weights="n", **own).fit(**options)
    return short, make(formula, repeated(data), **own).fit(**options)


def printed(figure, fit):
    """A figure's text or its refusal, less the call's option and the solver's path."""
    try:
        text = str(FIGURES[figure](fit))
    except (AttributeError, TypeError, ValueError) as refusal:
        text = str(refusal)
    return re.sub(r", freq_weights = n|iterations: \d+", "", text)


def close(found, expected, rtol=1e-6):
    np.testing.assert_allclose(np.asarray(found, float), np.asarray(expected, float), rtol, 1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_every_table(name):
    with muted():
        short, long = both(name)
        assert "freq_weights = n" in str(short.model)
        assert short.sample.rows.n_rows == np.count_nonzero(DATA["n"])
        # Trials are listed in another order, so one seed deals them into other folds.
        random = {"step by folds"} if name in ("counts", "shares") else set()
        for figure in sorted(FIGURES.keys() - random):
            assert printed(figure, short) == printed(figure, long), figure


@pytest.mark.parametrize("name", MODELS)
def test_each_row_has_the_figures_of_its_copies(name):
    with muted():
        short, long = both(name)
    first = ~long.fittedvalues.index.duplicated()
    assert short.resid.index.equals(DATA.index[DATA["n"] > 0])
    close(short.augment(), long.augment()[first])
    if long.noise_variance:
        close(short.predict(interval="prediction"), long.predict(interval="prediction")[first])


@pytest.mark.parametrize("name", [name for name in MODELS if name != "bayes_ols"])
def test_every_covariance(name):
    for options in COVARIANCES:
        if name not in ("mnlogit", "likelihood") or options["cov_type"] not in ("HC2", "HC3"):
            with muted():
                short, long = both(name, **options)
            close(short.tidy(), long.tidy(), 1e-5)


def test_a_row_that_occurs_twice_shows_no_more_noise_than_a_single_row():
    data = DATA.assign(g=["lone", "twice", *DATA["g"][2:]], n=[1, 2, *DATA["n"][2:]])
    with pytest.warns(fm.ModelWarning, match=r"for g\[T.lone\] and g\[T.twice\]: "):
        short, long = both("ols", data, cov_type="HC3")
    close(short.bse, long.bse)


@pytest.mark.parametrize(
    "right",
    [
        "ns(x, df=4) + bs(z, df=5)",
        "cr(x, df=3) + cut(z, 3)",
        "I(x - x.mean()) + I(z > z.quantile(0.3)) + I(w / w.sum())",
        "gappy.fillna(gappy.median()) + standardize(log(z))",
        "gappy + center(z)",
        "rbf(x, centers=4)",
    ],
)
def test_what_is_learned_from_the_rows(right):
    short, long = both("ols", DATA.assign(gappy=DATA["x"].where(DATA["z"] > 1.3)), right)
    close(short.params, long.params)
    assert short.notes == long.notes


@pytest.mark.parametrize("name", ["ols", "logit", "negativebinomial", "mnlogit", "bayes_ols"])
@pytest.mark.parametrize("partitions", [0, 3])
def test_counts_of_billions(name, partitions):
    make, response, options = MODELS[name]
    data = DATA.assign(n=DATA["n"] * 10**9)
    small = make(
        f"{response} ~ ns(z, knots=[2]) + g", DATA, freq_weights="n * 1e6", **options
    ).fit()
    with dask.config.set(scheduler="synchronous"):
        source = dd.from_pandas(data, npartitions=partitions) if partitions else data
        large = make(small.formula, source, freq_weights="n", **options).fit()
        assert str(large.summary())
    assert large.nobs == data["n"].sum()
    close(large.params, small.params, 1e-4)
    close(large.bse * 1000**0.5, small.bse, 1e-4)


def test_learning_from_partitions():
    with dask.config.set(scheduler="synchronous"):
        parts = dd.from_pandas(DATA, npartitions=3)
        found = fm.ols("y ~ ns(x, df=3) + poly(z, 2)", parts, freq_weights=parts["n"]).fit("HC3")
        expected = fm.ols(found.formula, repeated(DATA)).fit("HC3")
        close(found.tidy(), expected.tidy())
        close(found.residual_quartiles, expected.residual_quartiles)


def test_separation_counts_observations():
    data = DATA.assign(event=DATA["event"] | (DATA["g"] == "c"))
    with muted():
        short, long = both("logit", data, "g")
    extent = f"perfect in {data['n'][data['g'] == 'c'].sum()} of {long.nobs} rows"
    assert any(extent in note for note in short.notes)


def test_a_level_for_each_row_is_no_identifier():
    data = table(400).assign(cell=[f"cell {k}" for k in range(400)], n=50)
    with muted():
        assert fm.ols("y ~ cell", data, freq_weights="n").fit().rank == 400


@pytest.mark.parametrize("make", [fm.ols, fm.ridge])
def test_dot_update_pickle_and_file(make, tmp_path):
    data = DATA[["y", "x", "g", "n"]]
    fit = make("y ~ .", data, freq_weights="n").fit()
    assert fit.terms == ["x", "g"]
    close(fit.update("~ . - g").params, make("y ~ x", repeated(data)).fit().params)
    close(fit.update(data=data[:40]).params, make("y ~ x + g", repeated(data[:40])).fit().params)
    close(pickle.loads(pickle.dumps(fit)).update().params, fit.params)
    fit.save(tmp_path / "fit.json")
    assert str(fm.load(tmp_path / "fit.json")) == str(fit)


@pytest.mark.parametrize("wrong", [1.5, -1.0])
def test_what_is_no_count_is_refused(wrong):
    data = DATA.assign(n=DATA["n"].where(DATA.index != 7, wrong))
    with pytest.raises(fm.DataError, match=rf"row 7 has {wrong:g}\. .* use weights="):
        fm.ols("y ~ x", data, freq_weights="n")


def test_other_refusals():
    with pytest.raises(fm.DataError, match=r"`forest` needs a row for each.*at most 10,000,000"):
        fm.forest("y ~ x", DATA, freq_weights="n * 1e9")
    with pytest.raises(fm.DataError, match="Compute it as a column first"):
        fm.ols("y ~ x.cumsum()", DATA, freq_weights="n")
    with pytest.raises(fm.DataError, match="no rows"):
        fm.ols("y ~ x", DATA, freq_weights="n * 0")
    with pytest.raises(ValueError, match="freq_weights= was given as values"):
        fm.ols("y ~ x", DATA, freq_weights=DATA["n"]).fit().update(data=DATA)


def test_a_missing_frequency_drops_its_row():
    fit = fm.ols("y ~ x", DATA, freq_weights=DATA["n"].where(DATA.index > 1)).fit()
    assert fit.nobs == DATA["n"][2:].sum()
    assert "2 observations deleted due to missingness (2 in freq_weights)." in fit.notes


@pytest.mark.parametrize("name", ["counts", "shares"])
def test_binomial_counts_as_subjects(name):
    with muted():
        fit = both(name, DATA.assign(x=DATA["x"].where(DATA.index != 5)))[0]
    subjects = as_frequencies(fit.sample, is_binomial=True)
    assert subjects.nobs == fit.n_subjects == 6 * fit.nobs
    single = subjects.repeated("test")
    assert single.rows.n_rows == subjects.nobs
    assert set(single.rows.response) == {0, 1}
    for sample in (subjects, single, pickle.loads(pickle.dumps(subjects))):
        close(fit.refitted(sample).tidy(), fit.tidy(), 1e-5)
    clustered = (
        fit.model.on(x).fit("cluster", groups=DATA["firm"].to_numpy()) for x in (fit.sample, single)
    )
    close(*(x.bse for x in clustered), 1e-5)
    relearned = subjects.with_frequencies(subjects.rows.frequencies, relearn=True)
    close(fit.refitted(relearned).predict(DATA), fit.predict(DATA))


def test_other_frequencies():
    fit = fm.ols("y ~ scale(x)", DATA).fit()
    relearned = fit.sample.with_frequencies(DATA["n"].to_numpy(), relearn=True)
    expected = fit.update(data=repeated(DATA))
    close(fit.refitted(relearned).tidy(), expected.tidy())
    assert relearned.with_formula("y ~ z", same_rows=True).nobs == expected.nobs
    held = fit.refitted(fit.sample.with_frequencies(DATA["n"].to_numpy()))
    column = (DATA["x"] - DATA["x"].mean()) / DATA["x"].std()
    close(held.tidy(), fm.ols("y ~ x", repeated(DATA.assign(x=column))).fit().tidy())
