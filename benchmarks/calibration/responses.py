"""Each function draws a response `y`, and gives the true value of what is predicted as `mean`."""

import numpy as np
from numpy.random import Generator
from scipy.special import expit, ndtr, ndtri

from benchmarks.calibration.designs import GROUP_SD, SLOPE, Data

THRESHOLDS = (-1, 0, 1)
RARE_THRESHOLDS = (-3, 0, 3)


def normal(rng: Generator, d: Data) -> Data:
    """The design's own noise."""
    return {"y": d["eta"] + d["noise"], "mean": d["eta"]}


def conditional(rng: Generator, d: Data) -> Data:
    """The same, where the mean includes the group's effect."""
    return normal(rng, d) | {"mean": d["eta"] + d["effect"]}


def independent(rng: Generator, d: Data) -> Data:
    """Normal noise that ignores any groups."""
    return {"y": rng.normal(d["eta"]), "mean": d["eta"]}


def unequal(rng: Generator, d: Data) -> Data:
    """Noise whose variance `v` grows with the size of both predictors."""
    v = (1 + d["x"] ** 2 + d["z"] ** 2) / 3
    return {"y": d["eta"] + np.sqrt(v) * d["noise"], "mean": d["eta"], "v": v}


def heavy(rng: Generator, d: Data) -> Data:
    """Student's t noise on 3 degrees of freedom."""
    return {"y": d["eta"] + rng.standard_t(3, len(d["x"])), "mean": d["eta"]}


def upper_decile(rng: Generator, d: Data) -> Data:
    """Normal noise, where the 0.9 quantile is predicted."""
    return normal(rng, d) | {"mean": d["eta"] + ndtri(0.9)}


def exponential(rng: Generator, d: Data) -> Data:
    """An exponential curve. The predictors are `u` and `v`, to leave `x` and `z` as parameters."""
    mean = 3 * np.exp(d["eta"])
    return {"y": mean + d["noise"], "mean": mean, "u": d.pop("x"), "v": d.pop("z")}


def wave(rng: Generator, d: Data) -> Data:
    """A sine wave with normal noise."""
    mean = np.sin(1.5 * d["x"])
    return {"y": mean + d["noise"] / 2, "mean": mean}


def binary_wave(rng: Generator, d: Data) -> Data:
    """Two classes, whose log-odds are a sine wave."""
    return binary(rng, d | {"eta": np.sin(1.5 * d["x"])})


def instrumented(rng: Generator, d: Data, strength: float = 0.7, bias: float = 0.8) -> Data:
    """An `x` that depends on the instruments `u` and `v`, and by `bias` on the noise."""
    u, v, own = rng.normal(size=(3, len(d["x"])))
    x = strength * (u + v) + bias * d["noise"] + np.sqrt(1 - bias**2) * own
    return {"y": SLOPE * x + d["noise"], "mean": SLOPE * x, "x": x, "u": u, "v": v}


def binary(rng: Generator, d: Data) -> Data:
    """Two classes, by a logit within each group."""
    mean = expit(d["eta"] + d["effect"])
    return {"y": rng.binomial(1, mean), "mean": mean}


def marginal_binary(rng: Generator, d: Data) -> Data:
    """Two classes that are correlated within groups, by a logit over all the groups."""
    mean = expit(d["eta"])
    return {"y": 1 * (ndtr(d["noise"] / np.hypot(1, GROUP_SD)) < mean), "mean": mean}


def probit(rng: Generator, d: Data) -> Data:
    """Two classes, by a probit."""
    return {"y": 1 * (d["noise"] < d["eta"]), "mean": ndtr(d["eta"])}


def classes(rng: Generator, d: Data) -> Data:
    """Three classes, whose log-odds against the first have the same slope."""
    utility = np.outer(d["eta"], [0, 1, 1]) + rng.gumbel(size=(len(d["x"]), 3))
    return {"y": utility.argmax(axis=1)}


def ordered(rng: Generator, d: Data, thresholds: tuple[float, ...] = THRESHOLDS) -> Data:
    """Four ordered classes with proportional odds."""
    return {"y": np.digitize(rng.logistic(d["eta"]), thresholds)}


def counts(rng: Generator, d: Data) -> Data:
    """Poisson counts."""
    mean = np.exp(1 + d["eta"] + d["effect"])
    return {"y": rng.poisson(mean), "mean": mean}


def overdispersed(rng: Generator, d: Data) -> Data:
    """Negative binomial counts with a theta of 2."""
    mean = np.exp(1 + d["eta"])
    return {"y": rng.negative_binomial(2, 2 / (2 + mean)), "mean": mean}


def inflated(rng: Generator, d: Data) -> Data:
    """Poisson counts, 30% of which are replaced by zeros."""
    mean = np.exp(1 + d["eta"])
    return {"y": rng.poisson(mean) * rng.binomial(1, 0.7, len(mean)), "mean": 0.7 * mean}


def amounts(rng: Generator, d: Data) -> Data:
    """Gamma amounts of shape 3."""
    mean = np.exp(d["eta"])
    return {"y": rng.gamma(3, mean / 3), "mean": mean}


def shares(rng: Generator, d: Data) -> Data:
    """Beta shares of precision 15."""
    mean = expit(d["eta"])
    return {"y": rng.beta(15 * mean, 15 * (1 - mean)), "mean": mean}


def censored(rng: Generator, d: Data) -> Data:
    """Normal values, of which a third are cut off at zero."""
    mean = 0.5 + d["eta"]
    return {"y": np.maximum(mean + d["noise"], 0), "mean": mean}


def lifetimes(rng: Generator, d: Data) -> Data:
    """Exponential times whose log is linear, of which about a quarter are censored."""
    mean = np.exp(d["eta"])
    time = rng.exponential(mean)
    end = rng.exponential(3, len(time))
    return {"y": np.minimum(time, end), "event": time < end, "mean": mean}


def hazards(rng: Generator, d: Data) -> Data:
    """The same, where the log of the hazard is linear."""
    return lifetimes(rng, {"eta": -d["eta"]})


def marginal_hazards(rng: Generator, d: Data) -> Data:
    """Uncensored times that are correlated within groups, by Cox's model over all the groups."""
    time = -np.log(ndtr(d["noise"] / np.hypot(1, GROUP_SD))) * np.exp(-d["eta"])
    return {"y": time, "event": time > 0}


def equal_hazards(rng: Generator, d: Data) -> Data:
    """Times whose hazard is 1 in every row."""
    return lifetimes(rng, {"eta": 0 * d["eta"]})
