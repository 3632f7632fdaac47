"""What a saved file or a pickle holds, and what saving does to the file that was there."""

import os
import pickle
import stat
import threading
from dataclasses import dataclass

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm


@dataclass
class Settings:
    password: str
    values: dict

    def degree(self):
        return 2

    def halve(self, x):
        return x / 2


def pick(config):
    return config["degree"]


def copies(fit, path):
    """The fit after each way out of the process, and all the bytes that left."""
    fit.save(path)
    pickled = pickle.dumps(fit)
    return [fm.load(path), pickle.loads(pickled)], path.read_bytes() + pickled


@pytest.mark.parametrize("convert", [pd.DataFrame, lambda d: dd.from_pandas(d, 2)])
@pytest.mark.parametrize(
    "degree",
    [
        'config["degree"]',
        "config[key]",
        'config.get("degree")',
        'config["nested"][1]',
        'settings.values["degree"]',
        "settings.degree()",
        "pick(config)",
    ],
)
def test_only_the_entry_in_use_is_kept(cars, convert, degree, tmp_path):
    config = {"degree": 2, "password": "hush", "nested": ["hush", 2], "lock": threading.Lock()}
    key, settings = "degree", Settings("hush", config)  # noqa: F841
    fit = fm.ols(f"mpg ~ poly(wt, {degree})", convert(cars)).fit()
    config.update(degree=3, nested=None)
    again, written = copies(fit, tmp_path / "fit.json")
    assert b"hush" not in written
    for model in (*again, fit.update()):
        close(model.predict(cars), fm.ols("mpg ~ poly(wt, 2)", cars).fit().fittedvalues)


@pytest.mark.parametrize("convert", [pd.DataFrame, lambda d: dd.from_pandas(d, 2)])
def test_a_term_that_is_removed_takes_its_constants_along(cars, convert, tmp_path):
    names, settings = ["hush", "a"], Settings("hush", {})  # noqa: F841
    data = convert(cars.assign(g=list("ab") * 16))
    full = fm.ols("mpg ~ wt + qsec + g.isin(names) + settings.halve(gear)", data).fit()
    for fit in (full.update("~ wt"), fm.step(full, criterion="bic")):
        assert b"hush" not in copies(fit, tmp_path / "fit.json")[1]


def test_a_curve_keeps_its_constants_through_two_saves(cars, tmp_path):
    config = {"shift": 1.5, "password": "hush"}  # noqa: F841
    fit = fm.nls('mpg ~ a / (wt + b * config["shift"])', cars, start={"a": 50, "b": 1}).fit()
    (loaded, _), written = copies(fit, tmp_path / "fit.json")
    assert b"hush" not in written
    close(copies(loaded, tmp_path / "again.json")[0][0].predict(cars), fit.fittedvalues)


def test_saving_keeps_permissions_and_links(cars, tmp_path):
    fit, real, link = fm.ols("mpg ~ wt", cars).fit(), tmp_path / "real", tmp_path / "link"
    link.symlink_to(real)
    umask = os.umask(0o027)
    try:
        fit.save(link)
        assert stat.S_IMODE(real.stat().st_mode) == 0o640
        for mode in (0o600, 0o666):
            real.chmod(mode)
            fit.save(link)
            assert stat.S_IMODE(real.stat().st_mode) == mode
    finally:
        os.umask(umask)
    assert link.is_symlink()
    assert sorted(tmp_path.iterdir()) == [link, real]
    close(fm.load(real).params, fit.params)


@pytest.mark.parametrize("make", [fm.ols, fm.poisson, fm.lasso, fm.gam])
def test_a_pickled_dask_fit_holds_no_rows(make):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=2000), "y": rng.poisson(3, 2000)})
    fit = make("y ~ x", dd.from_pandas(data, 2), weights=dd.from_pandas(data.x**2, 2)).fit()
    pickled = pickle.dumps(fit)
    assert not any(x.tobytes() in pickled for x in data.x.to_numpy()[:50])
    close(pickle.loads(pickled).predict(data), fit.predict(data))


def test_a_pickled_dask_fit_keeps_its_extreme_residuals():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(80_000, 2)), columns=["x", "y"])
    found, exact = (fm.ols("y ~ x", d).fit() for d in (dd.from_pandas(data, 2), data))
    close(pickle.loads(pickle.dumps(found)).residual_quartiles[::4], exact.residual_quartiles[::4])


@pytest.mark.parametrize(
    "term",
    ["cyl.isin(codes)", "cyl.isin(values=codes)", "I(cyl %in% codes)", 'cyl.isin(config["codes"])'],
)
def test_of_a_dict_that_is_searched_only_the_keys_are_kept(cars, term, tmp_path):
    codes = {4: "hush", 6: threading.Lock()}
    config = {"codes": codes}  # noqa: F841
    fit = fm.ols(f"mpg ~ {term}", cars).fit()
    codes.clear()
    again, written = copies(fit, tmp_path / "fit.json")
    assert b"hush" not in written
    for model in (*again, fit.update()):
        close(model.predict(cars), fm.ols("mpg ~ I(cyl < 8)", cars).fit().fittedvalues)
