"""Frequency weights and binomial counts give the tables of the rows that they stand for."""

import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.normal(size=(60, 3)), columns=["x", "z", "u"]).assign(
    g=np.tile(list("abc"), 20),
    n=RNG.integers(1, 5, 60),
    firm=np.arange(60) % 12,
    y=lambda rows: RNG.poisson(np.exp(1 + rows["x"] / 2)),
)
REPEATED = DATA.loc[DATA.index.repeat(DATA["n"])]
TABLES = {
    "aic": lambda fit: fm.step(fit).steps,
    "bic": lambda fit: fm.step(fit, "forward", "bic").steps,
    "adj_r2": lambda fit: fm.step(fit, criterion="adj_r2").steps,
    "cv": lambda fit: fm.step(fit, criterion="cv", folds=3).steps,
    "drop1": fm.drop1,
    "add1": lambda fit: fm.add1(fit, "x:z"),
    "anova": fm.anova,
    "vif": fm.vif,
    "emmeans": lambda fit: fm.emmeans(fit, "g"),
}


def both(make, **options):
    formula = "y ~ x + z + u + g"
    return [
        x.fit(**options) for x in (make(formula, DATA, freq_weights="n"), make(formula, REPEATED))
    ]


@pytest.mark.parametrize("options", [{}, {"cov_type": "cluster", "groups": "firm"}])
@pytest.mark.parametrize("make", [fm.ols, fm.poisson])
@pytest.mark.parametrize("name", TABLES)
def test_frequencies(name, make, options):
    close(*(TABLES[name](fit).frame for fit in both(make, **options)), 1e-6, 1e-9)


def test_best_subsets():
    close(*(fm.best_subsets(fit).frame.drop(columns="terms") for fit in both(fm.ols)))


def test_binomial_counts_are_held_out_trial_by_trial():
    counts = DATA.assign(s=np.minimum(DATA["y"], DATA["n"]))
    trials = counts.loc[counts.index.repeat(counts["n"])]
    trials = trials.assign(event=trials.groupby(level=0).cumcount() < trials["s"])
    fits = [fm.logit("cbind(s, n - s) ~ x + z + u", counts), fm.logit("event ~ x + z + u", trials)]
    close(*(TABLES["cv"](model.fit()).frame["cv_error"] for model in fits), 1e-6)
