"""What every back end promises. A back end that is registered without a case here fails."""

import copy
import inspect
import pickle
import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm
from formulae.registry import BACKENDS

REGISTERED = sorted(BACKENDS)

# The second predictor's name and the levels hold what HTML, LaTeX and matplotlib read as markup.
Z = "_z <b>$\\oops$ & 5%"
LEVELS = ["_a", "<i>b", "$\\oops$"]
NUMBERS = f"x + `{Z}`"
MIXED = f"{NUMBERS} + g"


@dataclass(frozen=True)
class Case:
    """A formula, and options that keep its fit quick.

    `untuned` options replace a tuning whose folds follow the rows' positions. `is_random` says
    that another seed gives another answer, and `rtol` is how exactly the fit converges.
    """

    formula: str = f"y ~ {MIXED}"
    options: dict = field(default_factory=dict)
    untuned: dict = field(default_factory=dict)
    is_random: bool = False
    rtol: float = 1e-6
    predicts: bool = True

    @property
    def response(self):
        return self.formula.partition("~")[0].strip() if self.predicts else ""

    @property
    def response_column(self):
        return self.response.removeprefix("Surv(").partition(",")[0]


SHRUNK = Case(untuned={"penalty": 0.05})
NETWORK = {"hidden": 4, "epochs": 20}
CASES = {
    "ols": Case(),
    "wls": Case(options={"weights": "w"}),
    "iv": Case(f"y ~ {MIXED} | log(w) ~ w + I(w**2)"),
    "nls": Case(
        f"y ~ a + b * scale(x) + exp(c * scale(`{Z}`))", {"start": {"a": 0, "b": 1, "c": 0.5}}
    ),
    "bayes_ols": Case(),
    "mixedlm": Case(f"y ~ {NUMBERS} + (1 | g)", {"reml": False}, rtol=1e-5),
    "glm": Case(options={"family": "gamma", "link": "log"}),
    "logit": Case(f"event ~ {MIXED}"),
    "probit": Case(f"event ~ {MIXED}"),
    "poisson": Case(f"count ~ {MIXED}"),
    "negativebinomial": Case(f"count ~ {MIXED}"),
    "mnlogit": Case(f"kind ~ {MIXED}"),
    "mixedglm": Case(f"count ~ (1 | kind) + {MIXED}", {"family": "poisson"}, rtol=1e-4),
    "gee": Case(options={"groups": "round(500 * w)"}),
    "gls": Case(options={"time": "w + count / 7", "reml": False}, rtol=1e-5),
    "tobit": Case(f"y ~ {MIXED}", {"left": None}),
    "survreg": Case(f"Surv(y, w > 0.8) ~ {MIXED}"),
    "ordinal": Case(f"grade ~ {MIXED}"),
    "zeroinflated": Case(f"visits ~ {MIXED}", {"zero": "~ x"}),
    "hurdle": Case(f"visits ~ {MIXED}", {"family": "negativebinomial"}),
    "betareg": Case(f"share ~ {MIXED}", {"precision": "~ x"}),
    "ridge": SHRUNK,
    "lasso": SHRUNK,
    "elastic_net": SHRUNK,
    "gam": Case(f"y ~ s(x, k=5) + `{Z}` + g", rtol=1e-4),
    "loess": Case(f"y ~ {NUMBERS}"),
    "kernel_smooth": Case(f"y ~ {NUMBERS}", rtol=1e-4),
    "kernel_ridge": Case(f"y ~ {NUMBERS}", rtol=1e-4),
    "tree": Case(),
    "bagging": Case(options={"trees": 10}, is_random=True),
    "forest": Case(options={"trees": 10}, is_random=True),
    "boosting": Case(options={"trees": 5}),
    "svm": Case(options={"cost": 1}),
    "knn": Case(),
    "neural_net": Case(options=NETWORK, is_random=True),
    "coxph": Case(f"Surv(y, w < 1.7) ~ {MIXED}", {"ties": "breslow"}),
    "conditional_logit": Case(f"event ~ strata(I(w > 1.2)) + {MIXED}"),
    "kaplan_meier": Case(
        f"Surv(y, w < 1.7) ~ g + I(x > median(x)) + I(`{Z}` > median(`{Z}`))", predicts=False
    ),
    "quantreg": Case(),
    "rlm": Case(),
    "lda": Case(f"kind ~ {MIXED}"),
    "qda": Case(f"event ~ {MIXED}"),
    "naive_bayes": Case(f"event ~ {MIXED}"),
    "pca": Case(f"~ {MIXED}"),
    "pcr": Case(untuned={"components": 2}),
    "pls": Case(untuned={"components": 2}),
    "kmeans": Case(f"~ {MIXED}", {"k": 4, "starts": 6}),
    "hclust": Case(f"~ {MIXED}"),
}
# A back end that takes either kind of response keeps the contract for both.
VARIANTS = {
    "lasso:classes": Case(f"event ~ {MIXED}", {"family": "binomial", "penalty": 0.02}, rtol=1e-4),
    "ols:absorbed": Case(f"y ~ {NUMBERS} | g"),
    "poisson:absorbed": Case(f"count ~ {NUMBERS} | g"),
    "tree:classes": Case(f"kind ~ {MIXED}"),
    "forest:classes": Case(f"event ~ {MIXED}", {"trees": 10}, is_random=True),
    "boosting:classes": Case(f"event ~ {MIXED}", {"trees": 5}),
    "knn:classes": Case(f"kind ~ {MIXED}"),
    "neural_net:classes": Case(f"kind ~ {MIXED}", NETWORK, is_random=True),
}
ALL = {name: case for name, case in (CASES | VARIANTS).items() if name.split(":")[0] in REGISTERED}


def over(wanted=lambda case: True, but=()):
    names = [name for name, case in ALL.items() if wanted(case) and name not in but]
    return pytest.mark.parametrize("name", names)


every = over()
with_response = over(lambda case: case.response)


def rows(n=90):
    rng = np.random.default_rng(0)
    # Whole numbers of 2^-16, so that a change of units loses no bit.
    x, z = (rng.uniform(-2, 2, (2, n)) * 2**16).round() / 2**16
    g = np.arange(n) % 3
    signal = np.sin(x) + 0.4 * z + 0.3 * g
    columns = {
        "x": x,
        Z: z,
        "g": np.array(LEVELS)[g],
        "w": rng.uniform(0.5, 2, n),
        "y": 5 + signal + rng.normal(0, 0.3, n),
        "event": np.where(signal + rng.logistic(size=n) > 0, "$yes", "$no"),
        "count": rng.poisson(np.exp(1 + signal / 2) * rng.gamma(2, 0.5, n)),
        "kind": np.array(LEVELS)[np.digitize(signal + rng.logistic(size=n), [-0.5, 1])],
    }
    columns["grade"] = pd.Categorical(np.digitize(signal + rng.logistic(size=n), [-1, 0, 1]))
    columns["visits"] = (columns["count"] + 1) * (x + rng.logistic(size=n) > -1)
    columns["share"] = rng.beta(5 * np.exp(signal / 2), 5)
    return pd.DataFrame(columns, index=[f"_${row}$" for row in range(n)])


def constructor(name):
    return BACKENDS[name.split(":")[0]]


def fitted(name, data, **options):
    return constructor(name)(ALL[name].formula, data, **ALL[name].options | options).fit()


@cache
def usual(name):
    return fitted(name, rows())


def answer(fit, data):
    """What a fit says of some rows; if it predicts nothing, their height in its tree or curve."""
    if hasattr(fit, "predict"):
        return fit.predict(data)
    figures = fit.augment()
    return figures["survival" if "survival" in figures else "height"][data.index]


def agree(name, found, expected):
    assert found.index.equals(expected.index)
    assert np.isfinite(expected.to_numpy(float)).all()
    close(found, expected, ALL[name].rtol, ALL[name].rtol)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def test_every_registered_back_end_has_a_case():
    assert sorted(CASES) == REGISTERED


@pytest.mark.parametrize("backend", REGISTERED)
def test_is_public_and_takes_no_unknown_option(backend):
    assert getattr(fm, backend) is BACKENDS[backend]
    assert backend in fm.__all__
    with pytest.raises(TypeError, match="no_such_option"):
        fm.fit(CASES[backend].formula, rows(), backend, **CASES[backend].options, no_such_option=1)


@every
def test_describes_itself(name):
    fit, data = usual(name), rows()
    assert (fit.formula, fit.nobs) == (ALL[name].formula, len(data))
    assert fit.terms
    assert fit.glance()["nobs"].tolist() == [len(data)]
    assert fit.augment().index.equals(data.index)
    assert isinstance(fit.summary().frame, pd.DataFrame)
    with pytest.raises(AttributeError):
        fit.model = None


@with_response
def test_predicts_each_row_by_itself(name):
    fit, data = usual(name), rows()
    new = data.drop(columns=ALL[name].response_column)
    agree(name, fit.predict(new), fit.fittedvalues)
    agree(name, fit.predict(new.iloc[[7, 3, 3]]), fit.fittedvalues.iloc[[7, 3, 3]])
    assert len(fit.predict(new.head(0))) == 0
    assert fit.resid.index.equals(data.index)


@every
def test_pickles(name):
    fit, data = usual(name), rows()
    copy = pickle.loads(pickle.dumps(fit))
    assert answer(copy, data).equals(answer(fit, data))
    assert str(copy.summary()) == str(fit.summary())
    assert copy.augment().equals(fit.augment())
    assert str(pickle.loads(pickle.dumps(fit.summary()))) == str(fit.summary())


@every
def test_row_order_does_not_matter(name):
    data, untuned = rows(), ALL[name].untuned
    fit = fitted(name, data, **untuned) if untuned else usual(name)
    shuffled = fitted(name, data.sample(frac=1, random_state=1), **untuned)
    agree(name, answer(shuffled, data), answer(fit, data))


@every
def test_rows_with_missing_values_are_dropped_and_counted(name):
    data = rows()
    gaps = data.head(3).assign(x=np.nan, w=1.0).set_axis(["p", "q", "r"])
    if response := ALL[name].response_column:
        gaps = gaps.assign(x=[np.nan, np.nan, 50.0])
        gaps[response] = gaps[response].where(gaps["x"].isna())
    holed = pd.concat([data[:40], gaps, data[40:]]).assign(unused=np.nan)
    fit = fitted(name, holed)
    if fit.blueprint.keep_missing:  # only the row without a response is lost
        assert fit.nobs == len(data) + 2
        assert pd.DataFrame(fit.predict(holed.drop(index="r"))).notna().all(axis=None)
        return
    assert fit.nobs == len(data)
    assert fit.augment().index.equals(data.index)
    assert "3 observations deleted" in str(fit.summary())
    agree(name, answer(fit, data), answer(usual(name), data))
    with pytest.raises(fm.DataError, match="is missing in"):
        fitted(name, holed, missing="raise")
    if hasattr(fit, "predict"):
        predicted = pd.DataFrame(fit.predict(holed.drop(index="r")))
        assert predicted.index[predicted.isna().any(axis=1)].tolist() == ["p", "q"]


@over(lambda case: case.formula.endswith("+ g"), but=("hclust",))
def test_an_unseen_level_is_an_error_or_nan(name):
    fit, new = usual(name), rows().head(3).assign(g=[LEVELS[0], "stranger", LEVELS[2]])
    with pytest.raises(fm.DataError, match="stranger"):
        fit.predict(new)
    predicted = fit.predict(new, unseen="nan")
    assert np.isnan(np.asarray(predicted.iloc[1], float)).all()
    agree(name, predicted.iloc[[0, 2]], fit.predict(rows()).iloc[[0, 2]])


@every
def test_the_predictors_units_do_not_matter(name):
    data = rows()
    other = data.assign(x=1.7e9 + 1000 * data["x"], **{Z: 1e-9 * data[Z]})
    agree(name, answer(fitted(name, other), other), answer(usual(name), data))


# The response's units are part of the equation of nls, and of the elastic net's objective: they
# change the size of its absolute penalty against its squared one.
@over(lambda case: case.response == "y", but=("nls", "elastic_net"))
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_responses_units_do_not_matter(name, unit):
    data = rows()
    fit = fitted(name, data.assign(y=unit * data["y"]))
    agree(name, fit.predict(data) / unit, usual(name).predict(data))


@every
def test_the_input_is_left_alone_and_later_edits_do_not_reach_the_fit(name):
    data = rows()
    fit = fitted(name, data)
    answer(fit, data)
    pd.testing.assert_frame_equal(data, rows(), check_exact=True)
    data.iloc[:, [0, 1, 3, 4]] = 1.0
    pd.testing.assert_frame_equal(fit.augment(), usual(name).augment())
    assert str(fit.summary()) == str(usual(name).summary())


@every
def test_the_same_seed_gives_the_same_answer(name):
    data, before = rows(), pickle.dumps(np.random.get_state())  # noqa: NPY002
    assert answer(usual(name).update(". ~ ." if ALL[name].response else "~ ."), data).equals(
        answer(usual(name), data)
    )
    if "seed" in inspect.signature(constructor(name)).parameters:
        first, second = (answer(fitted(name, data, seed=7), data) for _ in range(2))
        assert first.equals(second)
        assert not (ALL[name].is_random and first.equals(answer(usual(name), data)))
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


@every
def test_weights_are_honoured_or_refused(name):
    data, refusal = rows(), None
    try:
        fit = fitted(name, data, weights="w ** 4")
    except ValueError as error:
        refusal = str(error)
    if refusal is None:
        assert not np.allclose(answer(fit, data), answer(usual(name), data), rtol=1e-4)
    else:
        assert "weights" in refusal


@with_response
@pytest.mark.parametrize("interval", ["confidence", "prediction"])
def test_intervals_are_given_or_refused(name, interval):
    fit, new, refusal = usual(name), rows().head(5), None
    try:
        table = fit.predict(new, interval=interval)
    except ValueError as error:
        refusal = str(error)
    if refusal is None:
        assert list(table.columns.unique(0)) == ["fit", "se", "lower", "upper", "extrapolated"]
        agree(name, table["fit"], fit.predict(new))
        assert (table["lower"] < table["upper"]).all(axis=None)
    else:
        assert "interval" in refusal


@every
def test_every_renderer_keeps_the_users_text_as_text(name):
    fit = usual(name)
    summary = fit.summary()
    assert Z in str(summary)
    assert repr(fit) == str(summary)
    html, latex, markdown = summary.to_html(), summary.to_latex(), summary.to_markdown()
    assert fit._repr_html_() == html
    assert "<table" in html
    assert "&lt;b&gt;" in html
    assert not any(markup in html for markup in ("<b>$", "<i>b"))
    assert "\\begin{tabular}" in latex
    assert not any(markup in latex for markup in ("\\oops", "5%"))
    assert "|" in markdown
    assert "<i>b" not in re.sub(r"(?s)```.*?```|\\<", "", markdown)


def assert_drawn(drawn):
    """Something is there, and matplotlib can set all its text: it would refuse `$\\oops$`."""
    figure = drawn.figure
    assert any(ax.has_data() or ax.texts for ax in figure.axes)
    renderer = figure.canvas.get_renderer()
    for text in figure.findobj(plt.Text):
        if "$" in text.get_text():
            text.get_window_extent(renderer)


@every
def test_plots(name):
    fit = copy.copy(usual(name))
    vars(fit)["remarks"] = ("Beware.",)
    assert_drawn(drawn := fit.plot())
    assert any("Beware." in text.get_text() for text in drawn.figure.findobj(plt.Text))


@with_response
def test_plots_effects(name):
    assert_drawn(usual(name).plot_effect(Z))


@over(lambda case: case.response)
def test_cross_validates(name):
    table = fm.cross_validate(usual(name).model, folds=2).frame
    assert np.isfinite(table["accuracy"] if "accuracy" in table else table.iloc[:, 0]).all()


ON_DASK = (
    *("lda", "qda", "naive_bayes", "pca", "pcr", "pls"),
    *("ols", "wls", "bayes_ols", "ridge", "lasso", "elastic_net", "gam"),
    *("glm", "logit", "probit", "poisson", "negativebinomial", "mnlogit"),
    "mixedlm",
    *("tobit", "survreg", "ordinal", "zeroinflated", "hurdle", "betareg"),
)


@pytest.mark.parametrize("name", sorted(set(REGISTERED) - set(ON_DASK)))
def test_dask_is_refused_before_a_row_is_read(name):
    dd = pytest.importorskip("dask.dataframe")

    def unread(part):
        raise AssertionError("A partition was read.")

    with pytest.raises(fm.DataError, match="Dask"):
        fitted(name, dd.from_pandas(rows(), 2).map_partitions(unread, meta=rows()[:0]))


@over(but=("nls",))
def test_takes_the_options_of_the_front_end(name):
    shared = {"weights", "missing", "hierarchy", "functions"}
    assert shared <= set(inspect.signature(constructor(name)).parameters)


@every
def test_a_model_says_that_it_is_not_fitted(name):
    model = usual(name).model
    assert "call .fit()" in repr(model)
    with pytest.raises(AttributeError, match=r"\.fit\(\)\.summary"):
        model.summary()


MANUAL = " ".join(
    page.read_text("utf-8") for page in (Path(__file__).parents[1] / "docs").glob("*.md")
)


@every
def test_the_public_names_exist_and_are_in_the_manual(name):
    fit = usual(name)
    public = [each for each in dir(fit) if not each.startswith("_")]
    assert [each for each in public if not re.search(rf"[`.]{each}\b", MANUAL)] == []
    assert ("auc" in public) == hasattr(fit, "auc") == (fit.classes is not None)


@pytest.mark.parametrize("backend", REGISTERED)
def test_the_constructor_is_documented(backend):
    text = inspect.getdoc(BACKENDS[backend])
    assert all(f"{section}\n---" in text for section in ("Parameters", "Returns", "Examples"))
    assert [
        name for name in inspect.signature(BACKENDS[backend]).parameters if name not in text
    ] == []


@every
def test_updates_to_other_data(name):
    fewer = rows()[15:]
    assert answer(usual(name).update(data=fewer), fewer).equals(answer(fitted(name, fewer), fewer))


@pytest.mark.parametrize("name", ["nls", "bayes_ols", "loess", "kernel_smooth", "kernel_ridge"])
def test_r_squared_is_the_share_of_weighted_variance_explained(name):
    data = rows()
    fit, line = fitted(name, data, weights="w"), fm.ols("y ~ x", data, weights="w").fit()
    close(fit.tss, line.tss)
    close(fit.rsquared, 1 - data["w"] @ fit.resid**2 / line.tss)
    with pytest.raises(AttributeError, match="needs a linear model|no coefficients"):
        _ = fit.fvalue
