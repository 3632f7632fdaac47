import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from support import close, stored

import formulae as fm

R = stored(__file__, "means_by_r")


@pytest.mark.filterwarnings("ignore:Each level of `plot`")
@pytest.mark.parametrize("case", R["cases"], ids=lambda x: f"{x['formula']} {x['factors']}")
def test_against_r(case):
    data = R["fields"] if case["data"] == "fields" else fm.datasets.load(case["data"])
    options = {key: case[key] for key in ("weights", "family", "link", "cov_type") if case[key]}
    fit = fm.fit(case["formula"], data, "glm" if case["family"] else "ols", **options)
    means = fm.emmeans(fit, case["factors"], by=case["by"], at=case["at"], scale=case["scale"])
    close(means.frame, case["means"], rtol=1e-6)
    for adjust, expected in case["pairs"].items():
        found, expected = means.pairs(adjust).frame.to_numpy(), np.array(expected, float)
        close(found[:, [0, 1, 4]], expected[:, [0, 1, 4]], rtol=1e-6)
        # R's ptukey has about 8 decimals, and its qtukey stops at 4.
        close(found[:, 5], expected[:, 5], rtol=1e-5, atol=1e-8)
        close(found[:, 3] - found[:, 2], expected[:, 3] - expected[:, 2], rtol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_means_are_averages_of_predictions_on_the_whole_grid(seed):
    rng = np.random.default_rng(seed)
    levels = {name: list("pqrs"[: rng.integers(2, 5)]) for name in "abc"}
    data = pd.DataFrame({name: rng.choice(own, 900) for name, own in levels.items()})
    data = data.assign(x=rng.uniform(1, 2, 900), y=rng.normal(size=900))
    fit = fm.ols("y ~ C(a, Sum) * b * c + log(x) * b + offset(x * (c == 'p'))", data).fit()
    grid = pd.DataFrame(itertools.product(*levels.values()), columns=list(levels))
    expected = fit.predict(grid.assign(x=data.x.mean())).groupby([grid.c, grid.a]).mean()
    found = fm.emmeans(fit, "a", by="c").frame["estimate"]
    assert found.index.tolist() == expected.index.tolist()
    close(found, expected)


def test_many_factors_need_no_whole_grid():
    rng = np.random.default_rng(0)
    data = {f"g{j}": pd.Categorical(rng.integers(8, size=2000)) for j in range(30)}
    fit = fm.ols("y ~ .", {**data, "y": rng.normal(size=2000)}).fit()
    close(np.diff(fm.emmeans(fit, "g0").frame["estimate"]), np.diff([0, *fit.params[1:8]]))


def test_labels(cars):
    fit = fm.ols("mpg ~ C(cyl) * C(gear)", cars).fit()
    means = pickle.loads(pickle.dumps(fm.emmeans(fit, "C( cyl )")))
    assert means.frame.index.tolist() == [4, 6, 8]
    assert means.pairs().frame.index.tolist() == ["cyl4 - cyl6", "cyl4 - cyl8", "cyl6 - cyl8"]
    assert "8 nonEst" in " ".join(str(means).split())
    assert 'by="gear"' in str(means)


def test_a_computed_factor_is_a_factor(cars):
    cars["size"] = pd.cut(cars.wt, [1, 2.5, 3.5, 6]).astype(str)
    computed = fm.ols("mpg ~ C(am) + cut(wt, [1, 2.5, 3.5, 6])", cars).fit()
    plain = fm.ols("mpg ~ C(am) + size", cars).fit()
    close(fm.emmeans(computed, "am").frame, fm.emmeans(plain, "am").frame)
    close(fm.emmeans(computed, computed.terms[1]).frame, fm.emmeans(plain, "size").frame)
    with pytest.raises(ValueError, match="Ask for 'cut"):
        fm.emmeans(computed, "wt")


def test_dates_booleans_and_dropped_rows(cars):
    cars = cars.assign(day=pd.date_range("2020", periods=32), n=range(32), manual=cars.am == 1)
    cars.iloc[:3, 0] = np.nan
    dated = fm.emmeans(fm.ols("mpg ~ manual + day", cars).fit(), "manual")
    close(dated.frame, fm.emmeans(fm.ols("mpg ~ am + n", cars[3:]).fit(), "am").frame)


def test_a_shifted_logarithm_is_undone(cars):
    expected = np.expm1(np.log1p(cars.mpg).groupby(cars.cyl).mean())
    for response in ("log1p(mpg)", "np.log(mpg + 1)", "log(1 + mpg)"):
        means = fm.emmeans(fm.ols(f"{response} ~ C(cyl)", cars).fit(), "cyl", scale="response")
        close(means.frame["estimate"], expected)


def test_a_difference_keeps_its_digits_far_from_the_data(cars):
    fit = fm.ols("mpg ~ C(am) + wt", cars).fit()
    with pytest.warns(fm.ExtrapolationWarning):
        pairs = fm.emmeans(fit, "am", at={"wt": 1e7}).pairs()
    close(pairs.frame["se"], fit.bse[1:2])


def test_refusals(cars):
    fit = fm.ols("I((mpg - 20)^2) ~ C(cyl) + wt", cars).fit()
    with pytest.raises(ValueError, match="Did you mean `cyl`"):
        fm.emmeans(fit, "cyls")
    with pytest.raises(fm.DataError, match="no level 5"):
        fm.emmeans(fit, "cyl", at={"cyl": [4, 5]})
    with pytest.raises(ValueError, match="cannot undo"):
        fm.emmeans(fit, "cyl", scale="response")
    with pytest.raises(fm.DataError, match="0 pairs"):
        fm.emmeans(fit, "wt").pairs()
    with pytest.raises(ValueError, match="adjust="):
        fm.emmeans(fit, "cyl").pairs("sidak")
