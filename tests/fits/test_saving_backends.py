"""Saving the back ends that users write."""

from dataclasses import dataclass

import numpy as np
import pytest
from support import close

import formulae as fm
from formulae import registry

FORMULA = "mpg ~ scale(wt) + C(cyl)"


@dataclass(frozen=True, eq=False, repr=False)
class Normal(fm.LikelihoodModel):
    sd: float

    def start(self, y):
        return [y]

    def log_likelihood(self, y, eta):
        z = (y - eta) / self.sd
        return -(z**2) / 2, [z / self.sd], [[np.full_like(z, -(self.sd**-2))]]


def normal(formula, data, *, variance=1.0, **options):
    return Normal("normal", fm.prepare(formula, data, **options), variance**0.5)


@dataclass(frozen=True, eq=False, repr=False)
class QuantileFit(fm.Fit):
    value: float

    def mean(self, observations):
        return np.full(observations.rows.n_rows, self.value)

    def to_state(self):
        return {"value": self.value}


@dataclass(frozen=True, eq=False, repr=False)
class Quantile(fm.Model):
    q: float

    def fit(self):
        return QuantileFit(self, np.quantile(self.sample.observations.rows.response, self.q))

    def from_state(self, state, **shared):
        return QuantileFit(self, state["value"], **shared)


def quantile(formula, data, *, q):
    return Quantile("quantile", fm.prepare(formula, data), q)


@pytest.mark.parametrize(
    ("constructor", "options"),
    [
        (normal, {"variance": 9, "weights": "hp"}),
        (normal, {"cov_type": "cluster", "groups": "carb", "maxiter": 20}),
        (quantile, {"q": 0.25}),
    ],
)
def test_a_registered_back_end_is_saved(cars, constructor, options, tmp_path, monkeypatch):
    name = constructor.__name__
    path = tmp_path / "fit.json"
    with monkeypatch.context() as patch:
        patch.setitem(registry.BACKENDS, name, constructor)
        fit = fm.fit(FORMULA, cars, name, **options)
        fit.save(path)
        fm.load(path).save(path)
        loaded = fm.load(path)
    assert repr(loaded) == repr(fit)
    assert vars(loaded.model) | {"sample": None} == vars(fit.model) | {"sample": None}
    close(loaded.predict(cars), fit.fittedvalues)
    with pytest.raises(fm.DataError, match="register_backend"):
        fm.load(path)
