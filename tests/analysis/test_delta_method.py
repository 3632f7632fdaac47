import numpy as np
import pytest
from support import close

import formulae as fm


@pytest.fixture
def fit(cars):
    return fm.ols("mpg ~ log(wt) + C(cyl) + hp + I(hp^2)", cars).fit(cov_type="HC1")


def test_a_linear_function_is_a_t_test(fit):
    found = fit.delta_method("C(cyl)[T.6] - 2*log( wt )", 0.1, null=3)
    close(found.frame, fit.t_test("C(cyl)[T.6] - 2 * log(wt) = 3", 0.1).frame, rtol=1e-12)


def test_derivatives_are_exact(fit):
    linear, square = fit.params[-2:]
    gradient = np.array([0, 0, 0, 0, -0.5 / square, 0.5 * linear / square**2])
    found = fit.delta_method({"turn": "-(hp) / (2 * I(hp ** 2))"}).frame
    close(
        found.loc["turn"][:2],
        [-linear / square / 2, (gradient @ fit.cov_params() @ gradient) ** 0.5],
        rtol=1e-11,
    )


def test_a_callable_agrees_with_text(fit):
    texts = ["np.exp(log(wt) / Intercept)", "log(-log(wt))^2", "maximum(hp, -1) * 1e3"]
    written = fit.delta_method(", ".join(texts)).frame
    assert written.index.tolist() == texts

    def function(b):
        return {
            "a": np.exp(b["log(wt)"] / b.Intercept),
            "b": np.log(-b["log(wt)"]) ** 2,
            "c": b.hp * 1e3,
        }

    close(fit.delta_method(function).frame, written, rtol=1e-6)
    close(fit.delta_method(lambda b: b.hp).frame, fit.tidy().loc[["hp"]], rtol=1e-6)


def test_classes_that_are_numbers(cars):
    fit = fm.mnlogit("gear ~ wt", cars).fit()
    expected = fit.params.iloc[1] / fit.params.iloc[3]
    close(fit.delta_method("4:wt / 5:wt").frame.estimate, [expected])


def test_loaded_and_dask_fits(cars, tmp_path):
    dd = pytest.importorskip("dask.dataframe")
    fit = fm.logit("am ~ wt", cars).fit()
    fit.save(tmp_path / "fit.json")
    split = fm.logit("am ~ wt", dd.from_pandas(cars, npartitions=3)).fit()
    for other in (fm.load(tmp_path / "fit.json"), split):
        for given in ("-Intercept / wt", lambda b: -b.Intercept / b.wt):
            close(other.delta_method(given).frame, fit.delta_method(given).frame, rtol=1e-6)


@pytest.mark.filterwarnings("ignore::formulae.ModelWarning")
@pytest.mark.parametrize("form", ["text", "callable"])
def test_what_the_data_cannot_support(cars, form):
    def table(fit, *names):
        given = [f"exp({x})" for x in names] if form == "text" else lambda b: np.exp(b[list(names)])
        with pytest.warns(fm.ModelWarning, match="no standard error"):
            return fit.delta_method(given).frame

    aliased = table(
        fm.ols("mpg ~ wt + twice + hp", cars.assign(twice=2 * cars.wt)).fit(), "twice", "hp"
    )
    assert aliased.isna().sum(axis=1).tolist() == [6, 0]
    separated = table(fm.logit("vs ~ C(cyl) + wt", cars).fit(), "C(cyl)[T.8]", "wt")
    assert separated.se.isna().tolist() == [True, False]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "hp +",
        "hp = 0",
        "exp(hp, 2)",
        "open(hp)",
        "hp.real",
        "hp] + [hp",
        "hp hp",
        "2hp",
        "hp // 2",
    ],
)
def test_bad_text_is_refused(fit, text):
    with pytest.raises(fm.FormulaError):
        fit.delta_method(text)
