"""The table of baseline characteristics, against pandas and R."""

import numpy as np
import pytest
from support import close, stored

import formulae as fm

R = stored(__file__, "described_by_r")


def test_each_variable_keeps_its_own_rows(cars):
    data = cars.assign(mpg=cars.mpg.mask(cars.hp > 200), cyl=cars.cyl.mask(cars.wt < 2))
    data["am"] = data.am.mask(data.carb == 8)
    table = fm.describe("~ mpg + wt + C(cyl)", data, by="am")
    frame = table.frame.sort_index()
    for group, rows in {"Overall": data, "am = 1": data[data.am == 1]}.items():
        for name in ("mpg", "wt"):
            found = frame.loc[(name, "", group), ["n", "mean", "sd", "q1", "median", "q3"]]
            close(found, rows[name].describe().drop(["min", "max"]))
        shares = frame.xs(("cyl", group), level=["variable", "group"])["share"]
        close(shares, rows.cyl.value_counts(normalize=True).sort_index())
    assert frame.loc[("mpg", "", "Overall"), "missing"] == 7
    assert "the 1 row without `am`" in str(table)


@pytest.mark.parametrize(
    ("name", "variable", "by"),
    [
        ("welch_two", "mpg", "am"),
        ("welch_three", "mpg", "cyl"),
        ("kruskal", "hp", "cyl"),
        ("chi_squared", "vs", "am"),
        ("fisher", "I(carb > 3)", "I(am * vs)"),
        ("simulated", "C(carb)", "am"),
    ],
)
def test_p_values(cars, name, variable, by):
    found = fm.describe(f"~ {variable}", cars, by, median=variable == "hp", tests=True).frame
    close(found["p_value"].iloc[0], R[name], 0.04 if name == "simulated" else 1e-8)


def test_standardised_differences(cars):
    smd = fm.describe("~ mpg + vs + C(cyl)", cars, by="am", smd=True).frame["smd"]
    mpg = cars.groupby("am").mpg
    close(smd["mpg"].iloc[0], np.ptp(mpg.mean()) / np.sqrt(mpg.var().mean()))
    p = cars.groupby("am").vs.mean()
    close(smd["vs"].iloc[0], np.ptp(p) / np.sqrt((p * (1 - p)).mean()))
    groups = [np.equal.outer(x.to_numpy(), [6, 8]) for _, x in cars.groupby("am").cyl]
    difference = groups[0].mean(axis=0) - groups[1].mean(axis=0)
    covariance = np.mean([np.cov(x.T, ddof=0) for x in groups], axis=0)
    close(smd["cyl"].iloc[0] ** 2, difference @ np.linalg.solve(covariance, difference))
    assert np.isinf(fm.describe("~ I(1 - am)", cars, by="am", smd=True).frame["smd"]).all()


def test_the_layout_in_each_format():
    data = {"arm": ["a", "a", "b"], "sex": ["F", "M", None], "x": [1, 2, 4], "z": [np.nan] * 3}
    table = fm.describe("~ .", data, by="arm", median="x", labels={"sex": "Sex"})
    lines = [" ".join(line.split()) for line in str(table).splitlines()]
    assert lines[3:8] == [
        "Sex, n (%)",
        "F 1 (50.0) 1 (50.0) NA",
        "M 1 (50.0) 1 (50.0) NA",
        "Missing 1 0 1",
        "x, median (Q1, Q3) 2.0 (1.5, 3.0) 1.5 (1.2, 1.8) 4.0 (4.0, 4.0)",
    ]
    assert r"\quad{}F &" in table.to_latex()
    assert "\xa0\xa0F" in table.to_html()
    assert "\xa0\xa0F" in table.to_markdown()
