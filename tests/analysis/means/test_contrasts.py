import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy
from support import close, stored

import formulae as fm

R = stored(__file__, "contrasts_by_r")
CARS = fm.datasets.load("mtcars").assign(share=lambda cars: cars.mpg / 50)
OWN = {"a": [2, -1, -1], "b": {6: 1, 8: -1}, "c": [1, -1, 0]}


def cars(*factors, **options):
    return fm.emmeans(fm.ols("mpg ~ C(cyl) * C(am) + wt", CARS).fit(), factors, **options)


def logged():
    return fm.emmeans(fm.ols("2 * log(mpg) ~ C(carb) + wt", CARS).fit(), "carb")


def breaks(*factors):
    fit = fm.poisson("breaks ~ wool * tension", fm.datasets.load("warpbreaks")).fit()
    return fm.emmeans(fit, factors, scale="response")


def wages(**options):
    formula = "wage ~ education * jobclass + maritl * jobclass + race"
    return fm.emmeans(
        fm.ols(formula, fm.datasets.load("Wage"), weights="age").fit(), "education", **options
    )


def slopes(**options):
    formula = "mpg ~ C(cyl) * log(wt) + C(am) * I(wt^2) + offset(hp / 50)"
    return fm.emtrends(fm.ols(formula, CARS).fit(), "cyl", "wt", **options)


TABLES = {
    "slopes": slopes,
    "slope_pairs": lambda: slopes(by="am").pairs("holm"),
    "control": lambda: cars("cyl", by="am").pairs(control=6),
    "control_cell": lambda: cars("cyl", "am").pairs(control=(4, 1), reverse=True),
    "control_counts": lambda: breaks("tension").pairs(control="L"),
    "reverse": lambda: cars("cyl", "am").pairs("holm", reverse=True),
    "fdr": lambda: cars("cyl", "am").pairs("fdr"),
    "own": lambda: cars("cyl", by="am").contrast(OWN, "bonferroni"),
    "own_mvt": lambda: cars("cyl").contrast(OWN, "mvt"),
    "own_ratios": lambda: breaks("tension").contrast(OWN | {"b": {"M": 1, "H": -1}}),
    "poly": lambda: wages().contrast("poly"),
    "poly_six": lambda: logged().contrast("poly"),
    "opoly": lambda: logged().contrast("opoly"),
    "consec": lambda: wages().contrast("consec"),
    "eff": lambda: wages().contrast("eff"),
    "interaction": lambda: cars("cyl", "am").contrast(
        interaction={"cyl": "poly", "am": "pairwise"}
    ),
    "interaction_ratios": lambda: breaks("tension", "wool").contrast(interaction="pairwise"),
    "proportional": lambda: wages(weights="proportional"),
    "proportional_at": lambda: wages(
        by="race", weights="proportional", at={"maritl": ["1. Never Married", "2. Married"]}
    ),
}


@pytest.mark.parametrize("name", TABLES)
def test_against_r(name):
    table = pickle.loads(pickle.dumps(TABLES[name]()))
    found = table.frame
    expected = np.array(R["tables"][name], float)
    close(found[["estimate", "se"]], expected[:, :2], rtol=1e-5 if "slope" in name else 1e-6)
    # R simulates the multivariate t, to within 0.001.
    is_simulated = name.startswith("control") or name.endswith("mvt")
    close(
        found.upper - found.lower,
        expected[:, 3] - expected[:, 2],
        rtol=5e-3 if is_simulated else 1e-6,
    )
    if "p_value" in found:
        close(found.p_value, expected[:, 4], rtol=1e-5, atol=1e-3 if is_simulated else 0)
    assert "estimate" in str(table).lower()


@pytest.mark.parametrize("response", R["responses"])
def test_back_transforms_against_r(response):
    fit = fm.ols(f"{response} ~ C(cyl) + wt", CARS).fit()
    expected = np.array(R["responses"][response])
    expected[:, 2:].sort()  # R leaves the limits of a decreasing transform crossed
    close(fm.emmeans(fit, "cyl", scale="response").frame, expected, rtol=1e-7)


@pytest.mark.parametrize(
    "response",
    [
        *("-1 / mpg", "100 / mpg", "log(50 - mpg)", "log(mpg / (50 - mpg))", "scale(log(mpg))"),
        *(
            "(mpg - mean(mpg)) / sd(mpg)",
            "mpg^(1 / 3)",
            "I((mpg - 20)^3)",
            "2^share",
            "logit(share)",
        ),
        *("sqrt(mpg) + sqrt(mpg + 1)", "sign(mpg - 20) * abs(mpg - 20)^0.5", "boxcox(mpg, 0.3)"),
        *("log(-log(1 - share))", "qnorm(share)", "np.log2(3 * mpg)", "1 / sqrt(mpg)"),
    ],
)
def test_a_mean_that_is_undone_transforms_to_the_mean(response):
    functions = {
        "logit": scipy.special.logit,
        "boxcox": scipy.special.boxcox,
        "qnorm": scipy.special.ndtri,
    }
    fit = fm.ols(f"{response} ~ C(cyl)", CARS, functions=functions).fit()
    found = fm.emmeans(fit, "cyl", scale="response").frame
    expression = fit.blueprint.program.response

    def forward(values):
        frame = fm.prepare("mpg ~ share", {"mpg": values, "share": values}).held_frame
        return expression.value(fit.blueprint.run(frame), None)

    link = fm.emmeans(fit, "cyl").frame
    close(forward(found.estimate), link.estimate)
    close(np.sort([forward(found.lower), forward(found.upper)], axis=0).T, link[["lower", "upper"]])
    slope = (forward(found.estimate + 1e-6) - forward(found.estimate - 1e-6)) / 2e-6
    close(found.se * np.abs(slope), link.se, rtol=1e-6)
    assert (found.lower < found.upper).all()


def test_an_interval_that_crosses_a_pole_is_unbounded():
    data = {"y": [0.1, 50, 60, 2, 2.1, 2.2], "g": list("aaabbb")}
    found = fm.emmeans(fm.ols("1 / y ~ g", data).fit(), "g", scale="response").frame
    assert np.isposinf(found.upper).all()
    assert (found.lower.gt(0) & found.lower.lt(found.estimate)).all()


@pytest.mark.parametrize(
    ("response", "odds"),
    [("2 * log(mpg)", False), ("-log10(mpg / 3)", False), ("log(mpg / (50 - mpg))", True)],
)
def test_pairs_are_ratios_of_the_means(response, odds):
    means = fm.emmeans(fm.ols(f"{response} ~ C(am)", CARS).fit(), "am", scale="response")
    first, second = means.frame.estimate / (50 - means.frame.estimate if odds else 1)
    close(means.pairs().frame.estimate, [first / second])
    assert ("odds" in str(means.pairs())) == odds


def test_levels_follow_the_baseline_and_trends_do_not():
    plain, moved = (
        fm.emmeans(fm.ols(f"breaks ~ {term}", fm.datasets.load("warpbreaks")).fit(), "tension")
        for term in ("tension", "C(tension, baseline='M')")
    )
    assert moved.frame.index.tolist() == ["M", "L", "H"]
    assert moved.pairs().frame.index.tolist() == ["M - L", "M - H", "L - H"]
    close(moved.frame.loc[["L", "M", "H"]], plain.frame)
    for method in ("poly", "consec"):
        close(moved.contrast(method).frame, plain.contrast(method).frame)


def test_proportional_means_of_an_additive_model_average_the_rows():
    data = CARS.assign(plot=CARS.cyl * 10 + CARS.am)
    fit = fm.ols("mpg ~ C(vs) + C(gear) + C(carb)", data, freq_weights="cyl").fit()
    expected = [np.average(fit.predict(data.assign(vs=x)), weights=data.cyl) for x in (0, 1)]
    close(fm.emmeans(fit, "vs", weights="proportional").frame.estimate, expected)
    nested = fm.ols("mpg ~ C(cyl) / C(am)", data).fit()
    close(
        fm.emmeans(nested, "cyl", weights="proportional").frame.estimate,
        data.groupby("cyl").mpg.mean(),
    )


def test_contrasts_that_avoid_an_empty_cell_are_estimable():
    means = fm.emmeans(fm.ols("mpg ~ C(cyl) * C(gear)", CARS).fit(), "cyl")
    found = means.contrast({"known": [1, -1, 0], "unknown": [1, 0, -1]}, "mvt").frame
    close(found.iloc[0], means.pairs("none").frame.iloc[0])
    assert found.iloc[1].isna().all()
    assert means.letters().frame.letters[8] == ""


@pytest.mark.parametrize("seed", range(5))
def test_means_share_a_letter_unless_they_differ(seed):
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(12), rng.choice([2, 5, 60], 12))
    data = pd.DataFrame({"g": group, "y": rng.normal(rng.normal(size=12)[group])})
    means = fm.emmeans(fm.ols("y ~ C(g)", data).fit(), "g")
    shared = [
        bool(set(a) & set(b)) for a, b in itertools.combinations(means.letters().frame.letters, 2)
    ]
    assert shared == (means.pairs().frame.p_value >= 0.05).tolist()


@pytest.mark.parametrize(
    ("model", "formula", "options"),
    [
        (fm.poisson, "carb ~ C(am) * ns(wt, 2) + C(vs) + offset(log(wt))", {}),
        (fm.mnlogit, "C(gear) ~ C(vs) + log(wt) + qsec", {}),
        (fm.nls, "mpg ~ a * exp(b * wt) + c * vs * wt", {"start": {"a": 40, "b": -0.3, "c": 0}}),
        (fm.gam, "mpg ~ s(wt, k=5) + C(vs) * wt", {}),
    ],
)
@pytest.mark.filterwarnings("ignore::formulae.ModelWarning")
def test_a_slope_is_the_limit_of_a_difference_of_means(model, formula, options):
    fit = model(formula, CARS, **options).fit()
    found = fm.emtrends(fit, "vs", "wt", at={"wt": 3}, weights="proportional").frame
    means = fm.emmeans(fit, "wt", by="vs", at={"wt": [2.999, 3.001]}, weights="proportional")
    expected = means.contrast({"slope": [-500, 500]}).frame
    close(found[["estimate", "se"]], expected[["estimate", "se"]], rtol=1e-4, atol=1e-8)


@pytest.mark.filterwarnings("ignore::formulae.ModelWarning")
@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_group_with_one_value_has_no_slope(unit):
    fit = fm.ols("mpg ~ C(carb) * wt", CARS.assign(wt=CARS.wt * unit)).fit()
    assert fm.emtrends(fit, "carb", "wt").frame.estimate.isna().tolist() == [False] * 4 + [True] * 2


def test_plots_show_the_tables():
    means = breaks("tension")
    for table, scale in ((means, "linear"), (means.pairs(), "log"), (means.letters(), "linear")):
        ax = table.plot()
        bars = np.array(ax.collections[0].get_segments())
        close(bars[:, :, 0], table.frame[["lower", "upper"]])
        assert ax.get_xscale() == scale
    assert ax.get_yticklabels()[0].get_text() == "tension: L  (c)"


def test_a_relevelled_factor_is_its_column():
    fit = fm.ols("mpg ~ relevel(factor(cyl), ref='8')", CARS).fit()
    expected = CARS.groupby("cyl").mpg.mean()[[8, 4, 6]]
    close(fm.emmeans(fit, "cyl").frame.estimate, expected)


@pytest.mark.parametrize("name", ["cyl", "hp", "wt", "cut(wt, 2)"])
def test_only_a_number_in_a_term_has_a_slope(name):
    fit = fm.ols("mpg ~ C(cyl) + cut(wt, 2) + offset(hp)", CARS).fit()
    with pytest.raises(ValueError, match="has no slope"):
        fm.emtrends(fit, "cyl", name)
