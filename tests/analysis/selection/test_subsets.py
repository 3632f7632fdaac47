import pickle
import warnings
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from support import close, stored

import formulae as fm


def test_hitters_equals_leaps_and_the_textbook():
    search = fm.best_subsets(fm.ols("Salary ~ .", fm.datasets.load("Hitters")).fit())
    for ours, theirs in {"rss": "rss", "cp": "cp", "rsquared_adj": "adjr2"}.items():
        close(search.frame[ours].loc[1:], stored(__file__, "by_r")["hitters"][theirs])
    assert [search.best(x).df_model for x in ("adj_r2", "cp", "bic")] == [11, 10, 6]
    best = pickle.loads(pickle.dumps(search)).best("bic")
    close(search.frame.loc[6, ["aic", "bic"]], [best.aic, best.bic])
    assert best.nobs == 263
    assert "optimistic" in str(best.summary())


def simulated(seed, rows=40):
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(rows, 5)) @ rng.normal(size=(5, 5))
    data = pd.DataFrame(numbers, columns=list("abcde"))
    for name, count in {"f": 2, "g": 3, "h": 4}.items():
        data[name] = rng.permutation(np.array(list("pqrs"))[np.arange(rows) % count])
    noise = rng.normal(size=rows)
    return data.assign(y=data.a * (data.g == "q") + 0.3 * data.b + noise, w=rng.uniform(1, 3, rows))


def is_hierarchical(subset, terms):
    def needs(term, other):
        return set(other.split(":")) < set(term.split(":")) or term == f"I({other} ** 2)"

    return all(other in subset for term in subset for other in terms if needs(term, other))


def brute_force(fit, data, keep=()):
    best, intercept = {}, int(fit.blueprint.formula.intercept)
    for count in range(1 - intercept, len(fit.terms) + 1):
        for subset in combinations(fit.terms, count):
            if set(keep) <= set(subset) and is_hierarchical(subset, fit.terms):
                formula = " + ".join([f"y ~ {intercept}", *subset])
                own = fm.ols(formula, data, weights="w", hierarchy="off").fit()
                size = own.rank - intercept
                best[size] = min(best.get(size, np.inf), own.rss)
    return {size: best[size] for size in sorted(best) if size + intercept < len(data)}


@pytest.mark.parametrize(
    ("right", "rows"),
    [
        ("a + b + c + f + g + h", 40),
        ("(a + g + h)^2 + b + I(b**2)", 40),
        ("a * f * g + c", 40),
        ("0 + g + h + a + b + a:g", 40),
        ("g:h + f:g + a:g + a:h + b", 40),
        ("a + b + I(a + b) + c + I(2 * c) + c:d + d", 40),
        ("g * h + a + f", 14),
        ("a + b + c + d + e + g", 6),
        ("a + b + c + d + g + h", 5),
    ],
)
@pytest.mark.parametrize("seed", range(2))
def test_equals_brute_force(right, rows, seed):
    data = simulated(seed, rows)
    with warnings.catch_warnings(action="ignore", category=fm.ModelWarning):
        fit = fm.ols(f"y ~ {right}", data, weights="w", hierarchy="off").fit()
        expected = brute_force(fit, data)
    for most in (None, 1, 2, 3, 4):
        sizes = [size for size in expected if size <= (most or size)]
        search = fm.best_subsets(fit, most)
        assert list(search.frame.index) == sizes
        close(search.frame["rss"], [expected[size] for size in sizes])
        assert all(is_hierarchical(terms, fit.terms) for terms in search.frame["terms"])
    close([search.best(size).rss for size in sizes], search.frame["rss"])


def test_kept_terms_are_in_every_model():
    data = simulated(0)
    fit = fm.ols("y ~ a * g + b + c + h", data, weights="w").fit()
    expected = brute_force(fit, data, keep=["a:g"])
    frame = fm.best_subsets(fit, keep="a:g").frame
    assert list(frame.index) == list(expected)
    close(frame["rss"], list(expected.values()))
    with pytest.raises(fm.DataError, match="max_size=3"):
        fm.best_subsets(fit, 3, keep="a:g")


@pytest.mark.parametrize("seed", range(6))
def test_bounds_never_cut_off_the_best(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(30, 11)) @ (np.eye(11) + rng.normal(size=(11, 11)) * seed / 3)
    y = x @ rng.choice([0, 1], 11) * (seed % 3) + rng.normal(size=30)
    fit = fm.ols("y ~ 0 + .", pd.DataFrame(x).add_prefix("x").assign(y=y)).fit()
    expected = [
        min(
            np.linalg.lstsq(x[:, own], y, rcond=None)[1][0] for own in combinations(range(11), size)
        )
        for size in range(1, 12)
    ]
    close(fm.best_subsets(fit).frame["rss"], expected)


def test_ill_conditioned_columns_keep_their_digits():
    year = np.arange(1990.0, 2020)
    data = pd.DataFrame({"t": year, "y": np.sin(year / 5), "z": np.cos(year)})
    search = fm.best_subsets(fm.ols("y ~ t + I(t**2) + I(t**3) + z", data).fit())
    close(search.frame.loc[3, "rss"], fm.ols("y ~ poly(t, 3)", data).fit().rss, rtol=1e-6)


def test_a_hopeless_search_is_refused_and_a_bounded_one_is_not():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 91))).add_prefix("x")
    fit = fm.ols("x0 ~ .", data).fit()
    with pytest.raises(fm.DataError, match=r"max_size=.*method="):
        fm.best_subsets(fit)
    strongest = data.corr()["x0"].iloc[1:].abs().idxmax()
    assert fm.best_subsets(fit, 2).frame.loc[1, "terms"] == (strongest,)


def test_plots_mark_the_best_sizes(cars):
    search = fm.best_subsets(fm.ols("mpg ~ .", cars).fit())
    titles = [ax.get_title() for ax in search.plot().axes]
    assert titles == ["Adjusted R²: best at 5", "Cp: best at 3", "BIC: best at 3"]
    close(search.plot("cp").lines[0].get_ydata(), search.frame["cp"].loc[1:])
    plt.close("all")


def test_bad_input_is_refused(cars):
    fit = fm.ols("mpg ~ wt + C(cyl)", cars).fit()
    with pytest.raises(TypeError, match=r"fm\.step"):
        fm.best_subsets(fm.logit("am ~ wt", cars).fit())
    with pytest.raises(ValueError, match="max_size="):
        fm.best_subsets(fit, -1)
    with pytest.raises(ValueError, match="criterion="):
        fm.best_subsets(fit).best("r2")
    with pytest.raises(ValueError, match="No model has size 7"):
        fm.best_subsets(fit).best(7)


@pytest.mark.parametrize("gap", [1, 1e-4, 1e-7])
def test_a_pair_that_matters_only_together_is_found(gap):
    rng = np.random.default_rng(1)
    x, hidden = rng.normal(size=(60, 16)), rng.normal(size=60)
    x[:, 9] = x[:, 4] + gap * hidden
    y = hidden + x[:, 0] + rng.normal(size=60)
    fit = fm.ols("y ~ .", pd.DataFrame(x).add_prefix("x").assign(y=y)).fit()
    for size in (2, 3):
        designs = (np.column_stack((np.ones(60), x[:, c])) for c in combinations(range(16), size))
        least = min(np.linalg.lstsq(design, y, rcond=None)[1][0] for design in designs)
        close(fm.best_subsets(fit, size).frame.loc[size, "rss"], least, rtol=1e-7)
