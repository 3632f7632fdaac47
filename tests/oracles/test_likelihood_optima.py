"""Each likelihood's maximum, against a general optimiser on the likelihood as written here.

The designs are small and awkward: one-way layouts with a rare level, unequal dispersion, a column
far from zero, offsets, and weights of any size. FORMULAE_TEST_SCALE multiplies the number of cases.
"""

import os
import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, optimize, special

import formulae as fm
from formulae.numerics.glm.families import FAMILIES, NegativeBinomial
from formulae.registry import BACKENDS

SCALE = int(os.environ.get("FORMULAE_TEST_SCALE", "1"))
UNDEFINED = 1e30

pytestmark = pytest.mark.filterwarnings(
    "ignore::formulae.ModelWarning", "ignore::RuntimeWarning:.*test_likelihood_optima"
)

# For each link: the linear predictor of a mean, and the mean of a linear predictor.
LINKS = {
    "identity": (lambda mu: mu, lambda eta: eta),
    "log": (np.log, np.exp),
    "sqrt": (np.sqrt, lambda eta: np.sqrt(eta) ** 4),
    "inverse": (lambda mu: 1 / mu, lambda eta: 1 / eta),
    "1/mu^2": (lambda mu: mu**-2.0, lambda eta: eta**-0.5),
    "logit": (special.logit, special.expit),
    "probit": (special.ndtri, special.ndtr),
    "cloglog": (lambda mu: np.log(-np.log1p(-mu)), lambda eta: -np.expm1(-np.exp(eta))),
    "cauchit": (lambda mu: np.tan(np.pi * (mu - 0.5)), lambda eta: 0.5 + np.arctan(eta) / np.pi),
}
# The logarithms of the probabilities of a success and of a failure.
LOG_TAILS = {
    "logit": lambda eta: (special.log_expit(eta), special.log_expit(-eta)),
    "probit": lambda eta: (special.log_ndtr(eta), special.log_ndtr(-eta)),
    "cloglog": lambda eta: (np.log(-np.expm1(-np.exp(eta.clip(-700)))), -np.exp(eta)),
    "cauchit": lambda eta: np.log(np.arctan2(1, [-eta, eta]) / np.pi),
    "log": lambda eta: (eta, np.log(-np.expm1(eta))),
    "identity": lambda eta: (np.log(eta), np.log1p(-eta)),
}
LOG_DENSITIES = {
    "logit": lambda eta: special.log_expit(eta) + special.log_expit(-eta),
    "probit": lambda eta: -(eta**2) / 2,
    "cloglog": lambda eta: eta - np.exp(eta),
    "cauchit": lambda eta: -np.log1p(eta**2),
}


def row_losses(family, link, y, eta, theta=None):
    """Minus each row's log-likelihood at a dispersion of 1, up to a constant."""
    if family == "binomial":
        success, failure = LOG_TAILS[link](eta)
        return -y * success - (1 - y) * failure
    mu = LINKS[link][1](eta)
    if family == "gaussian":
        return (y - mu) ** 2 / 2
    log_mu = eta if link == "log" else np.log(mu)
    if family == "poisson":
        return mu - y - y * log_mu + special.xlogy(y, y)
    if family == "gamma":
        return y / mu - 1 + log_mu - np.log(y)
    if family == "inverse_gaussian":
        return (y * np.exp(-log_mu) - 1) ** 2 / y / 2
    ways = -special.betaln(theta, y + 1) - np.log(y + theta)
    return theta * np.log1p(mu / theta) - y * (log_mu - np.log(mu + theta)) - ways


@dataclass
class Case:
    """A design. `x` is its matrix, with orthonormal columns but for a factor of sqrt(n)."""

    data: pd.DataFrame
    formula: str
    codes: np.ndarray
    x: np.ndarray
    weights: np.ndarray
    offset: np.ndarray

    def fit(self, backend, y, **options):
        return fm.fit(self.formula, self.data.assign(y=y), backend, weights="w", **options)

    def coordinates(self, eta):
        return self.x.T @ (eta - self.offset) / len(self.x)

    def predictor(self, coef):
        return self.x @ coef + self.offset


def draw_design(rng, *, offsets=True, sizes=(1, 1, 1e-9, 300, 1e9)):
    counts = rng.integers(4, 25, rng.integers(2, 5))
    counts[rng.integers(len(counts))] = rng.integers(2, 5)
    codes = np.repeat(np.arange(len(counts)), counts)
    n = len(codes)
    formula = "y ~ C(g)"
    columns = np.eye(len(counts))[codes]
    x = np.round(rng.standard_t(4, n), 2)
    if rng.random() < 0.5:
        formula += " + x"
        columns = np.column_stack((columns, x))
    offset = np.zeros(n)
    if offsets and rng.random() < 0.3:
        formula += " + offset(o)"
        offset = rng.normal(0, 0.5, n)
    weights = rng.integers(1, 30, n) if rng.random() < 0.5 else np.ones(n)
    size = rng.choice(sizes)
    origin = rng.choice([0, 2000, 1e6])
    data = pd.DataFrame({"g": codes, "x": x + origin, "o": offset, "w": weights * size})
    basis = np.linalg.qr(columns)[0] * np.sqrt(n)
    return Case(data, formula, codes, basis, weights / weights.mean(), offset)


def draw_response(rng, case, family):
    n = len(case.codes)
    eta = rng.normal(0, 1.2, 5)[case.codes] + case.offset + case.x[:, -1] * rng.normal(0, 0.4)
    if family == "binomial":
        trials = rng.choice([1, 1, 8])
        y = rng.binomial(trials, special.expit(eta)) / trials
        y[rng.choice(n, 2, replace=False)] = [0, 1]
        return y
    if family in ("poisson", "negativebinomial"):
        shape = rng.choice([0.4, 3, 1e6], 5)[case.codes]
        level = rng.choice([1, 1, 100], 5)[case.codes]
        y = rng.poisson(4 * level * np.exp(eta) * rng.gamma(shape, 1 / shape)).astype(float)
        y[rng.integers(n)] += 1e7 if rng.random() < 0.1 else 1
        return y
    shape = rng.choice([2, 10, 100], 5)[case.codes]
    units = 1 if case.offset.any() else rng.choice([1, 1e-8, 1e8])
    return units * np.exp(eta) * rng.gamma(shape, 1 / shape)


def least(loss, starts, gradient=None):
    """The lowest point that BFGS reaches from any start."""

    def finite(point):
        value = loss(point)
        return value if np.isfinite(value) else UNDEFINED

    with warnings.catch_warnings(action="ignore"):
        ends = [optimize.minimize(finite, x, jac=gradient, options={"gtol": 1e-6}) for x in starts]
    return min(ends, key=lambda end: end.fun)


def slopes(function, at, step=1e-6):
    return np.nan_to_num((function(at + step) - function(at - step)) / (2 * step), nan=1)


def is_separated(x, sides):
    """Whether some direction moves rows of side 1 up or of side -1 down, and no other row."""
    moving = x[sides != 0] * sides[sides != 0, None]
    if not len(moving):
        return False
    still = x[sides == 0]
    zeros = np.zeros(len(x))
    constraints = (-moving, zeros[: len(moving)], still, zeros[: len(still)])
    return optimize.linprog(-moving.sum(axis=0), *constraints, bounds=(-1, 1)).fun < -1e-6


def sides_of(family, link, y):
    """The way in which each row's linear predictor may go for ever, and gain by it."""
    if family not in ("binomial", "poisson", "negativebinomial"):
        return np.zeros(len(y))
    limits = LINKS["logit" if link == "cauchit" else link][0](y)
    return np.sign(limits) * np.isinf(limits)


def has_edge(family, link):
    """Whether the loss may be least where a mean reaches an end of its range."""
    if family == "binomial":
        return link not in LOG_DENSITIES
    return family != "gamma" and (family, link) != ("poisson", "log")


def assert_no_stationary_minimum(best, found):
    """A fit may fail only where the least loss lies at an end of the means' range."""
    is_stationary = np.abs(best.jac).max() < 1e-4 and np.abs(best.hess_inv).max() < 1e3
    assert not (is_stationary and best.fun < UNDEFINED) or found < best.fun - 1e-3, "gave up"


def assert_no_higher(found, best):
    assert found <= best + 1e-6 * (1 + abs(best)), f"stopped at {found}, above {best}"


def starts_near(rng, case, link, y):
    """One mean for all rows, the groups' means, and random ones."""
    groups = pd.Series(y).groupby(case.codes).transform("mean").to_numpy()
    means = (np.full(len(y), y.mean()), 0.9 * groups + 0.1 * y.mean())
    flat, near = (case.coordinates(LINKS[link][0](mu)) for mu in means)
    return [flat, near, near + rng.normal(0, 0.3, len(near)) * np.abs(near).max()]


def linear_predictor(fit, case):
    return fit.predict(case.data, kind="link").to_numpy()


def check_glm(rng, name, link, backend="glm"):
    family = name.removeprefix("quasi")
    case = draw_design(rng, offsets=link == "log" or link in LOG_DENSITIES)
    y = draw_response(rng, case, family)
    fit = case.fit(backend, y, **({"family": name, "link": link} if backend == "glm" else {}))
    units = 1 if family in ("binomial", "poisson") or case.offset.any() else y.mean()
    eta = linear_predictor(fit, case)
    eta = eta - np.log(units) if link == "log" else eta * LINKS[link][0](1 / units) ** (units != 1)
    y = y / units
    losses = partial(row_losses, family, link, y)

    def loss(coef):
        eta = case.predictor(coef)
        is_past_pole = link == "inverse" and eta.min() <= 0
        return UNDEFINED if is_past_pole else case.weights @ losses(eta)

    best = least(
        loss,
        starts_near(rng, case, link, y),
        lambda coef: (case.weights * slopes(losses, case.predictor(coef))) @ case.x,
    )
    if not (fit.converged or fit.separated):
        assert has_edge(family, link), "did not converge"
        assert_no_stationary_minimum(best, case.weights @ losses(eta))
        return
    assert bool(fit.separated) == is_separated(case.x, sides_of(family, link, y)), "separation"
    assert_no_higher(case.weights @ losses(eta), best.fun)


def check_firth(rng, family, link):
    case = draw_design(rng, sizes=(1, 1, 0.1, 300, 1e6))
    y = draw_response(rng, case, family)
    weights = case.data.w.to_numpy()

    def loss(coef):
        eta = case.predictor(coef)
        log_weights = eta
        if family == "binomial":
            log_weights = 2 * LOG_DENSITIES[link](eta) - sum(LOG_TAILS[link](eta))
        information = case.x.T * (weights * np.exp(log_weights)) @ case.x
        return weights @ row_losses(family, link, y, eta) - np.linalg.slogdet(information)[1] / 2

    fit = case.fit("glm", y, family=family, link=link, firth=True)
    assert fit.converged, "did not converge"
    best = least(loss, starts_near(rng, case, link, y)[:2])
    assert_no_higher(loss(case.coordinates(linear_predictor(fit, case))), best.fun)


def check_negative_binomial(rng, link):
    case = draw_design(rng, offsets=link == "log")
    y = draw_response(rng, case, "negativebinomial")
    fit = case.fit("negativebinomial", y, link=link)

    def losses(eta, log_theta):
        return row_losses("negativebinomial", link, y, eta, np.exp(min(log_theta, 15)))

    def gradient(point):
        eta = case.predictor(point[:-1])
        by_row = slopes(lambda at: losses(at, point[-1]), eta)
        by_theta = slopes(partial(losses, eta), point[-1], 1e-4)
        return case.weights @ np.column_stack((case.x * by_row[:, None], by_theta))

    near = starts_near(rng, case, link, y)[1]
    best = least(
        lambda point: case.weights @ losses(case.predictor(point[:-1]), point[-1]),
        [np.append(near, log_theta) for log_theta in (-1, 2, 6)],
        gradient,
    )
    if not (fit.converged or fit.separated):
        assert has_edge("poisson", link), "did not converge"
        if case.predictor(best.x[:-1]).min() > 1e-3:  # under sqrt, the slope is zero at the edge
            assert_no_stationary_minimum(best, -fit.llf / case.data.w.mean())
        return
    assert bool(fit.separated) == is_separated(case.x, sides_of("poisson", link, y)), "separation"
    assert_no_higher(-fit.llf / case.data.w.mean(), best.fun)
    if np.log(fit.theta) < 15:
        found = case.weights @ losses(linear_predictor(fit, case), np.log(fit.theta))
        assert_no_higher(found, best.fun)


def check_mixedlm(rng):
    g, h = rng.integers(5, size=(2, 40))
    x = rng.normal(size=40)
    y = x + rng.normal(0, rng.uniform(0, 2), 5)[g] + rng.normal(size=40)
    design = np.column_stack([np.ones(40), x])

    def objective(point):
        shared = point[2] ** 2 * (g[:, None] == g) + point[3] ** 2 * (h[:, None] == h)
        covariance = shared + np.exp(point[4]) * np.eye(40)
        resid = y - design @ point[:2]
        squares = resid @ np.linalg.solve(covariance, resid)
        return (np.linalg.slogdet(2 * np.pi * covariance)[1] + squares) / 2

    data = {"y": y, "x": x, "g": g, "h": h}
    fit = fm.mixedlm("y ~ x + (1 | g) + (1 | h)", data, reml=False).fit()
    least = min(optimize.minimize(objective, rng.normal(size=5)).fun for _ in range(2))
    assert abs(fit.llf + least) < 1e-6, "likelihood"


def check_mnlogit(rng):
    case = draw_design(rng, offsets=False)
    n, p = case.x.shape
    y = (case.x @ rng.normal(0, 0.3, (p, 3)) + rng.gumbel(size=(n, 3))).argmax(axis=1)
    y[rng.choice(n, 3, replace=False)] = [0, 1, 2]
    chosen = np.eye(3)[y]

    def logs(coef):
        return special.log_softmax(case.x @ coef.reshape(p, 3), axis=1)

    best = least(
        lambda coef: -case.weights @ logs(coef)[np.arange(n), y],
        [np.zeros(3 * p), rng.normal(size=3 * p)],
        lambda coef: (case.x.T * case.weights @ (np.exp(logs(coef)) - chosen)).ravel(),
    )
    fit = case.fit("mnlogit", y)
    margins = np.vstack([np.kron(case.x[i], chosen[i] - np.eye(3)) for i in range(n)])
    assert bool(fit.separated) == is_separated(margins, np.ones(3 * n)), "separation"
    assert fit.converged or fit.separated, "did not converge"
    found = -case.weights @ np.log(fit.predict(case.data).to_numpy()[np.arange(n), y])
    assert_no_higher(found, best.fun)


def check_coxph(rng):
    x, z, time = rng.normal(size=(3, 30))
    event = rng.random(30) < 0.8
    fit = fm.coxph("Surv(exp(t), e) ~ x + z", {"t": time, "e": event, "x": x, "z": z}).fit()

    def loss(coef):
        eta = coef @ [x, z]
        return sum(special.logsumexp(eta[time >= time[i]]) - eta[i] for i in np.flatnonzero(event))

    assert_no_higher(loss(fit.params.to_numpy()), least(loss, [np.zeros(2)]).fun)


def check_conditional_logit(rng):
    """Sets of four, against a sum over every choice of their cases."""
    x = rng.normal(size=(15, 4))
    y = rng.random((15, 4)) < 0.5
    data = {"y": y.ravel(), "x": x.ravel(), "g": np.arange(60) // 4}
    fit = fm.conditional_logit("y ~ x + strata(g)", data).fit()
    choices = np.arange(16)[:, None] >> np.arange(4) & 1
    is_possible = y.sum(axis=1)[:, None] == choices.sum(axis=1)

    def loss(coef):
        totals = special.logsumexp(coef[0] * x @ choices.T, axis=1, b=is_possible)
        return totals.sum() - coef[0] * x[y].sum()

    assert_no_higher(loss(fit.params.to_numpy()), least(loss, [np.zeros(1)]).fun)


def assert_highest(fit, case, logs, *others):
    """`logs` gives the rows' log-likelihoods from eta and other parameters, started at `others`."""
    assert fit.converged or fit.separated, "did not converge"
    width = case.x.shape[1]
    best = least(
        lambda point: -case.weights @ logs(case.predictor(point[:width]), *point[width:]),
        [np.append(np.zeros(width), start) for start in others],
    )
    found = -fit.llf / case.data.w.mean()
    assert_no_higher(found, best.fun)
    assert fit.separated or found > best.fun - 1e-3, "another likelihood"


def check_tobit(rng):
    case = draw_design(rng)
    y = rng.normal(case.codes / 2).clip(-0.5, 2)

    def logs(eta, log_scale):
        z = (y - eta) / np.exp(log_scale)
        tails = [special.log_ndtr(z), special.log_ndtr(-z)]
        return np.select([y == -0.5, y == 2], tails, -(z**2 + np.log(2 * np.pi)) / 2 - log_scale)

    assert_highest(case.fit("tobit", y, left=-0.5, right=2), case, logs, [0])


def check_survreg(rng, dist):
    case = draw_design(rng)
    y = rng.weibull(rng.uniform(0.5, 4), len(case.x)) * np.exp(case.codes / 2)
    event = rng.random(len(y)) < 0.7
    link = {"weibull": "cloglog", "lognormal": "probit", "loglogistic": "logit"}[dist]

    def logs(eta, log_scale):
        z = (np.log(y) - eta) / np.exp(log_scale)
        density = LOG_DENSITIES[link](z) - np.log(2 * np.pi) / 2 * (link == "probit")
        return np.where(event, density - log_scale - np.log(y), LOG_TAILS[link](z)[1])

    formula = case.formula.replace("y", "Surv(y, event)")
    fit = fm.survreg(formula, case.data.assign(y=y, event=event), dist=dist, weights="w").fit()
    assert_highest(fit, case, logs, [1])


def check_ordinal(rng, link):
    case = draw_design(rng)
    y = np.digitize(rng.logistic(case.codes / 2), [0, 1])
    y[rng.choice(len(y), 3, replace=False)] = [0, 1, 2]

    def logs(eta, log_gap):
        ends = np.array([-np.inf, 0, np.exp(log_gap), np.inf])
        return np.log(LINKS[link][1](ends[y + 1] - eta) - LINKS[link][1](ends[y] - eta))

    assert_highest(case.fit("ordinal", y, link=link), case, logs, [-1], [1])


def check_tweedie(rng):
    case = draw_design(rng)
    y = rng.gamma(rng.poisson(1 + case.codes), 10 ** rng.uniform(-2, 2))
    power = rng.uniform(1.1, 1.9)
    fit = case.fit("glm", y, family="tweedie", var_power=power)

    def loss(eta):
        return case.weights @ (
            np.exp((1 - power) * eta) * (np.exp(eta) / (2 - power) + y / (power - 1))
        )

    assert fit.converged or fit.separated, "did not converge"
    best = least(lambda coef: loss(case.predictor(coef)), starts_near(rng, case, "log", y)[:1])
    assert_no_higher(loss(linear_predictor(fit, case)), best.fun)


def check_betareg(rng):
    case = draw_design(rng)
    y = rng.beta(1 + case.codes, rng.choice([0.5, 3, 100]))

    def logs(eta, log_phi):
        a, b = np.exp(log_phi) * special.expit([eta, -eta])
        return (a - 1) * np.log(y) + (b - 1) * np.log1p(-y) - special.betaln(a, b)

    assert_highest(case.fit("betareg", y), case, logs, [1])


def check_zeros(rng, backend, family):
    case = draw_design(rng)
    y = rng.poisson(rng.gamma(2, 1 + case.codes)) * (rng.random(len(case.x)) < 0.7)
    y[0] = 0

    def logs(eta, zeta, log_theta):
        theta = np.exp(min(log_theta, 15))
        count, zero = (-row_losses("negativebinomial", "log", x, eta, theta) for x in (y, 0))
        if family == "poisson":
            count, zero = (x * eta - np.exp(eta) - special.gammaln(x + 1) for x in (y, 0))
        yes, no = LOG_TAILS["logit"](zeta)
        if backend == "hurdle":
            return np.where(y > 0, yes + count - np.log(-np.expm1(zero)), no)
        return np.where(y > 0, no + count, np.logaddexp(yes, no + zero))

    assert_highest(case.fit(backend, y, zero="~ 1", family=family), case, logs, [0, 0], [-2, 2])


CURVES = {
    "a * exp(-b * x) + c": lambda x, a, b, c: a * np.exp(-b * x) + c,
    "a * x / (b + x) + c": lambda x, a, b, c: a * x / (b + x) + c,
    "a / (1 + exp(2 * (log(x) - log(b)))) + c": lambda x, a, b, c: a / (1 + (x / b) ** 2) + c,
}


def check_nls(rng):
    text, curve = list(CURVES.items())[rng.integers(len(CURVES))]
    x = np.append(0, rng.uniform(0, 5, rng.integers(15, 40)))
    truth = np.array([rng.uniform(2, 5), rng.uniform(0.5, 2), rng.choice([0, 1])])
    y = curve(x, *truth) + rng.normal(0, 0.05, len(x))
    weights = rng.integers(1, 10, len(x))
    units = np.array([1, 0, 1]) * rng.choice([0, -8, 8])
    data = {"x": x, "y": y * 10.0 ** units[0], "w": weights * rng.choice([1, 1e-9, 1e9])}
    start = (truth + 0.1) * rng.uniform(0.5, 2, 3)
    right = text if rng.random() < 0.5 else "f(x, a, b, c)"
    named = dict(zip("abc", start * 10.0**units, strict=True))
    fit = fm.nls(f"y ~ {right}", data, start=named, weights="w", functions={"f": curve}).fit()

    def loss(theta):
        return weights @ (y - curve(x, *theta)) ** 2

    assert fit.converged, "did not converge"
    assert_no_higher(loss(fit.params / 10.0**units), least(loss, [truth, start]).fun)


def check_least_squares(rng, backend):
    case = draw_design(rng)
    y = rng.normal(size=len(case.x)) + case.codes

    def loss(eta):
        return case.weights @ (y - eta) ** 2

    best = least(lambda coef: loss(case.predictor(coef)), [np.zeros(case.x.shape[1])])
    assert_no_higher(loss(case.fit(backend, y).fittedvalues.to_numpy()), best.fun)


def check_bayes(rng):
    """The noise has the greatest marginal likelihood, even where prior and data conflict."""
    n = rng.integers(5, 30)
    x = rng.normal(size=(n, 2)) * 10 ** rng.uniform(-1, 1, 2)
    y = x @ rng.normal(0, 10, 2) + rng.normal(0, 10 ** rng.uniform(-2, 1), n)
    sd = 10 ** rng.uniform(-1, 1, 2)
    data = {"a": x[:, 0], "b": x[:, 1], "y": y}
    fit = fm.bayes_ols("y ~ 0 + a + b", data, prior_sd=sd).fit()
    variances, axes = linalg.eigh(x * sd**2 @ x.T)

    def loss(log_sigma):
        total = variances.clip(0) + np.exp(2 * log_sigma)
        return np.sum((y @ axes) ** 2 / total + np.log(2 * np.pi * total)) / 2

    assert_no_higher(loss(np.log(fit.sigma)), least(loss, [[-4], [0], [4]]).fun)


def check_theta(rng, backend):
    """In a one-way layout the means are known, so theta can be found by brute force.

    Small, scattered counts beside large, even ones often make two peaks.
    """
    size = rng.integers(3, 9)
    scattered = rng.poisson(rng.gamma(0.7, 8, (rng.integers(1, 3), size))) + (np.arange(size) == 0)
    y = np.vstack((scattered, rng.poisson(10 ** rng.uniform(2, 4), size)))
    mu = y.mean(axis=1, keepdims=True)

    def loss(theta):
        likelihood = -row_losses("negativebinomial", "identity", y, mu, theta).sum(axis=(1, 2))
        volume = np.log(mu / (1 + mu / theta)).sum(axis=(1, 2)) / 2  # REML's addition
        return volume * (backend == "gam") - likelihood

    data = {"g": np.repeat(np.arange(len(y)), size), "y": y.ravel()}
    options = {"family": "negativebinomial"} if backend == "gam" else {}
    fit = fm.fit("y ~ C(g)", data, backend, **options)
    assert fit.converged, "did not converge"
    grid = np.geomspace(1e-3, 1e6, 400)
    losses = loss(np.append(grid, min(fit.theta, 1e6))[:, None, None])
    assert_no_higher(losses[-1] - 1e-4, losses.min())


def check_gls(rng):
    """Series with gaps, against a grid of dense likelihoods."""
    t = np.sort(rng.choice(40, 20, replace=False))
    lags = np.abs(t[:, None] - t)
    y = rng.multivariate_normal(np.zeros(20), rng.uniform(-0.9, 0.9) ** lags)
    fit = fm.gls("y ~ 1", {"y": y, "t": t}, time="t", reml=False).fit()

    def loss(rho):
        inverse = np.linalg.inv(rho**lags)
        resid = y - inverse.sum(axis=0) @ y / inverse.sum()
        kernel = 20 * (np.log(2 * np.pi * resid @ inverse @ resid / 20) + 1)
        return (kernel - np.linalg.slogdet(inverse)[1]) / 2

    assert_no_higher(-fit.llf, min(map(loss, np.linspace(-0.99, 0.99, 100))))


def check_mixedglm(rng):
    """Counts with a random intercept, whose integrals are sums over a fine grid."""
    y = rng.poisson(np.exp(rng.normal(1, rng.uniform(0, 1), (8, 1))), (8, 3))
    data = {"y": y.ravel(), "g": np.arange(24) // 3}
    fit = fm.mixedglm("y ~ 1 + (1 | g)", data, family="poisson").fit()
    u = np.linspace(-7, 7, 281)
    masses = np.exp(-(u**2) / 2) / np.exp(-(u**2) / 2).sum()

    def loss(params):
        eta = params[0] + params[1] * u
        logs = y.sum(axis=1)[:, None] * eta - 3 * np.exp(eta)
        return special.gammaln(y + 1).sum() - special.logsumexp(logs, 1, masses).sum()

    assert_no_higher(-fit.llf - 2e-4, least(loss, [[1, 0.2], [1, 1]]).fun)


def oracle(backend, cases, check, *arguments):
    label = "-".join([backend, check.__name__.removeprefix("check_"), *arguments])
    return pytest.param(backend, cases, lambda rng: check(rng, *arguments), id=label)


ORACLES = [
    *(oracle("glm", 4, check_glm, f, link) for f in FAMILIES for link in FAMILIES[f].links),
    *(oracle("glm", 3, check_firth, "binomial", link) for link in LOG_DENSITIES),
    oracle("glm", 3, check_firth, "poisson", "log"),
    oracle("logit", 3, check_glm, "binomial", "logit", "logit"),
    oracle("probit", 3, check_glm, "binomial", "probit", "probit"),
    oracle("poisson", 3, check_glm, "poisson", "log", "poisson"),
    *(oracle("negativebinomial", 6, check_negative_binomial, x) for x in NegativeBinomial.links),
    oracle("mnlogit", 6, check_mnlogit),
    oracle("mixedlm", 3, check_mixedlm),
    oracle("coxph", 4, check_coxph),
    oracle("conditional_logit", 4, check_conditional_logit),
    oracle("gls", 6, check_gls),
    oracle("mixedglm", 4, check_mixedglm),
    oracle("glm", 3, check_tweedie),
    oracle("tobit", 3, check_tobit),
    *(oracle("survreg", 2, check_survreg, x) for x in ("weibull", "lognormal", "loglogistic")),
    *(oracle("ordinal", 2, check_ordinal, link) for link in ("logit", "probit", "cloglog")),
    oracle("betareg", 3, check_betareg),
    *(
        oracle(backend, 2, check_zeros, backend, family)
        for backend in ("zeroinflated", "hurdle")
        for family in ("poisson", "negativebinomial")
    ),
    oracle("nls", 8, check_nls),
    oracle("ols", 2, check_least_squares, "ols"),
    oracle("wls", 2, check_least_squares, "wls"),
    oracle("bayes_ols", 12, check_bayes),
    oracle("negativebinomial", 30, check_theta, "negativebinomial"),
    oracle("gam", 6, check_theta, "gam"),
]
# These minimise a penalised loss, whose conditions their own tests check, or have no likelihood.
WITHOUT_A_LIKELIHOOD = {
    "kaplan_meier",
    "gee",
    *("ridge", "lasso", "elastic_net", "kernel_ridge", "kernel_smooth", "loess"),
    "iv",
    *("quantreg", "rlm", "lda", "qda", "naive_bayes", "pca", "pcr", "pls"),
    *("tree", "bagging", "forest", "boosting", "svm", "knn", "neural_net", "kmeans", "hclust"),
}


@pytest.mark.parametrize(("backend", "cases", "check"), ORACLES)
def test_no_optimiser_does_better(backend, cases, check):
    failures = []
    for seed in range(cases * SCALE):
        try:
            check(np.random.default_rng(seed))
        except (AssertionError, fm.DataError) as failure:
            failures.append(f"seed {seed}: {str(failure).splitlines()[0]}")
    assert not failures, f"{len(failures)} of {cases * SCALE} by {backend}: {'; '.join(failures)}"


@pytest.mark.parametrize(
    ("link", "seed"), [("sqrt", 260), ("sqrt", 340), ("sqrt", 408), ("identity", 692)]
)
def test_one_extreme_count_does_not_hold_the_slopes_at_a_local_maximum(link, seed):
    check_negative_binomial(np.random.default_rng(seed), link)


@pytest.mark.parametrize("backend", sorted(BACKENDS))
def test_every_likelihood_has_an_oracle(backend):
    has_oracle = backend in {each.values[0] for each in ORACLES}
    assert has_oracle != (backend in WITHOUT_A_LIKELIHOOD)
