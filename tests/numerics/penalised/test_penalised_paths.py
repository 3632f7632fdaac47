from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise

import numpy as np
import pytest
from scipy.special import expit
from support import close

from formulae.numerics.data.design import Design, Subterm
from formulae.numerics.data.folds import with_folds
from formulae.numerics.data.rows import Rows, merge
from formulae.numerics.glm.families import family_named
from formulae.numerics.penalised.tuning import fit_path, penalised_problem, penalty_grid


@dataclass(frozen=True)
class Parts:
    parts: list

    @property
    def n_rows(self):
        return sum(part.n_rows for part in self.parts)

    def total(self, measure):
        return reduce(merge, map(measure, self.parts))

    def map(self, change):
        return Parts([change(part) for part in self.parts])

    def preview(self, size):
        return self.parts[1]


def simulate(n, p, family):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    y = x[:, 0] - x[:, 1] + rng.normal(size=n)
    ones = Design((Subterm(np.zeros(1, int)),), n, 1)
    return x, Rows(ones.beside(Design.of(x)), y if family == "gaussian" else 1.0 * (y > 0))


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("shape", [(90, 5), (30, 50)])
def test_the_answer_does_not_depend_on_how_rows_are_split(family, shape):
    rows = simulate(*shape, family)[1]
    cuts = pairwise([0, 0, 7, 7, 20, rows.n_rows])
    parts = Parts([replace(rows.take(slice(a, b)), start=a) for a, b in cuts])
    paths = []
    for source in (rows, parts):
        folded = with_folds(source, 4, 0, stratified=family != "gaussian")
        problem = penalised_problem(folded, family_named(family), 1.0, 4)
        paths.append(fit_path(problem, penalty_grid(problem)[:60:5], lambda: None)[0])
    close(paths[1].error, paths[0].error, rtol=1e-7)
    close(paths[1].coefs, paths[0].coefs, atol=1e-8)


def test_folds_share_out_the_events():
    rows = simulate(103, 2, "binomial")[1]
    folds = with_folds(rows, 10, 0, stratified=True).groups
    assert np.ptp(np.bincount(folds)) == 1
    assert np.ptp(np.bincount(folds, rows.response)) <= 1


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("spare", [3, 60])
def test_columns_that_a_strong_set_misses_still_enter(family, spare, monkeypatch):
    monkeypatch.setattr("formulae.numerics.penalised.paths._SPARE_COLUMNS", spare)
    monkeypatch.setattr("formulae.numerics.penalised.batched_newton._SPARE_COLUMNS", spare)
    x, rows = simulate(40, 400, family)
    path = fit_path(penalised_problem(rows, family_named(family), 1.0, 0), None, lambda: None)[0]
    predictors = path.coefs[:, :1] + path.coefs[:, 1:] @ x.T
    resid = rows.response - (predictors if family == "gaussian" else expit(predictors))
    slopes = resid @ x / x.std(axis=0) / len(x) / path.penalties[:, None]
    tolerance = 1e-7 if family == "gaussian" else 1e-2
    assert np.abs(slopes).max() < 1 + tolerance
    kept = path.coefs[:, 1:] != 0
    close(slopes[kept], np.sign(path.coefs[:, 1:][kept]), rtol=tolerance)
