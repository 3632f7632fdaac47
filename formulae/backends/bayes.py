"""`bayes_ols`: a linear model with a Gaussian prior on its coefficients."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from formulae.analysis.coefficients import index_of, labelled
from formulae.analysis.goodness_of_fit import NO_F_TEST, gaussian_llf, noise_line
from formulae.analysis.plots.coefficient_plot import plot_posterior
from formulae.arguments import check_positive
from formulae.core.centring import choose_centring, uncentred
from formulae.core.estimates import Estimates
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import prepare
from formulae.design.terms.layout import INTERCEPT, Layout
from formulae.errors import DataError
from formulae.fits.known_noise import lack_of_fit_lines, sd_as_weights, showing_sd, warn_of_misfit
from formulae.fits.linear_predictor import LinearPredictorFit
from formulae.fits.model import Model
from formulae.fits.saving.schema import Pairs, Record
from formulae.messages import listing, suggestion
from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import weight_totals
from formulae.numerics.linear.least_squares import Solution, least_squares
from formulae.numerics.linear.posterior import empirical_bayes, posterior
from formulae.numerics.linear.triangular import norms
from formulae.report import Block, Text, format_number, frame_table

Prior: TypeAlias = float | Mapping[str, float] | Sequence[float] | Array | None

_AS_PRINTED = {"(Intercept)": INTERCEPT}
_WEAK = 10  # the default prior sd, as a multiple of the largest that least squares could give


def bayes_ols(
    formula: str,
    data: Any,
    *,
    prior_mean: Prior = None,
    prior_sd: Prior = None,
    sigma: float | None = None,
    sd: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> "BayesModel":
    """Bayesian linear regression, with independent Gaussian priors on the coefficients.

    Parameters
    ----------
    formula, data, weights, freq_weights, missing, hierarchy, functions
        As for `ols`.
    prior_mean, prior_sd : number, dict or list, optional
        In the data's units: a number for every slope (in ``y ~ 1``, for the intercept), a dict by
        the name of a coefficient or a term, or a list with one for each coefficient. By default
        the means are 0, the intercept's prior is flat (an infinite sd), and the others are weak.
    sigma : float, optional
        The standard deviation of the noise, if it is known. By default it is the value with the
        greatest marginal likelihood, and intervals use Student's t to allow for that.
    sd : str, number, array or Series, optional
        Each row's known standard deviation, as for `wls`, in place of `sigma` and `weights`.

    Returns
    -------
    Model
        Call its `fit` method.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.bayes_ols("mpg ~ wt", fm.datasets.load("mtcars"), prior_sd=1, sigma=3).fit()
    >>> fit.tidy()[["estimate", "se", "mle"]].round(2)
               estimate    se    mle
    Intercept     33.28  1.64  37.29
    wt            -4.10  0.48  -5.34
    """
    if sigma is not None:
        check_positive("sigma", sigma)
    if sigma is not None and sd is not None:
        raise TypeError("Give one of sigma= and sd=, since each says how large the noise is.")
    data, weights = sd_as_weights(data, weights, sd)
    sample = prepare(formula, data, weights, missing, hierarchy, functions, freq_weights)
    means = _by_name("prior_mean", prior_mean, sample.blueprint.layout)
    sds = _by_name("prior_sd", prior_sd, sample.blueprint.layout)
    has_width = isinstance(sds, dict) and INTERCEPT in sds
    is_named = hasattr(prior_mean, "items")  # in a list, a zero only keeps the intercept's place
    centre = means.get(INTERCEPT) if isinstance(means, dict) else None
    if centre is not None and not has_width and (centre or is_named):
        raise ValueError(
            "prior_mean= gives the intercept a mean, which a flat prior would ignore. Give it a "
            'width too, as in prior_sd={"Intercept": 10}.'
        )
    return BayesModel("bayes_ols", sample, means, sds, sigma, has_sd=sd is not None)


def _by_name(option: str, given: Any, layout: Layout) -> float | dict[str, float] | None:
    """A number for the slopes, or a dict, so that a refit with other terms keeps each prior."""
    if given is None:
        return None
    is_named = hasattr(given, "items")
    try:
        values = np.asarray([float(x) for _, x in given.items()] if is_named else given, float)
    except (TypeError, ValueError):
        raise ValueError(f"{option}= takes numbers, not {given!r}.") from None
    names = [_AS_PRINTED.get(x, str(x)) for x, _ in given.items()] if is_named else layout.names
    known = [*layout.names, *layout.columns]
    for name in names:
        if name not in known:
            fix = suggestion(name, known) or f"There are {listing(layout.names)}."
            raise ValueError(f"{option}= names `{name}`, which is no coefficient. {fix}")
    if not values.ndim:
        return {INTERCEPT: float(values)} if list(names) == [INTERCEPT] else float(values)
    if values.shape != (len(names),):
        raise ValueError(
            f"{option}= needs one value for each of {listing(names)}, but has shape "
            f"{values.shape}. A dict may name only some."
        )
    return dict(zip(names, values.tolist(), strict=True))


@dataclass(frozen=True, eq=False, repr=False)
class BayesModel(Model):
    """A Bayesian linear model not fitted yet. If it `has_sd`, 1 / weight is a row's variance."""

    prior_mean: Prior = None
    prior_sd: Prior = None
    sigma: float | None = None
    has_sd: bool = False

    takes_frequencies = True
    why_not_robust = (
        "Its covariance is the posterior's, which trusts the model of the noise. For robust "
        "errors, use fm.ols."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_numeric_response()
        self.require_columns()

    @property
    def unused_priors(self) -> list[str]:
        """The names that have a prior but, after a refit, no coefficient."""
        layout = self.sample.blueprint.layout
        priors = (x for x in (self.prior_mean, self.prior_sd) if isinstance(x, Mapping))
        return sorted({name for x in priors for name in x} - {*layout.names, *layout.columns})

    @property
    def settings(self) -> dict[str, str]:
        shown = self._changed(bayes_ols)
        return showing_sd(shown) if self.has_sd else shown

    def fit(self) -> "BayesFit":
        """Compute the posterior."""
        sample = self.sample
        names = self.sample.blueprint.layout.names
        centring = choose_centring(sample.rows)
        data = least_squares(sample.rows, centring).uncentred(centring)
        weight, logs = sample.rows.total(weight_totals)
        spread = _spread(data, sample.blueprint.formula.intercept) or self.sigma or 1.0
        mean = self._by_column(self.prior_mean, np.zeros(len(names)))
        sd = self._by_column(self.prior_sd, self._weak_sd(data, spread, weight))
        _check_prior(names, mean, sd, data)
        if self.has_sd or self.sigma is not None:
            found = posterior(data, sample.nobs, mean, sd, self.sigma or 1.0)
            df = math.inf
        else:
            guess = math.sqrt((data.rss or spread**2) / max(sample.nobs - data.root.rank, 1))
            if (best := empirical_bayes(data, sample.nobs, mean, sd, guess)) is None:
                raise DataError(
                    "The model can fit every row exactly, so the noise cannot be estimated. "
                    "Give sigma=, or a smaller prior_sd=."
                )
            found = best
            df = sample.nobs - best.edf
        estimates = Estimates(
            names,
            found.mean,
            found.root,
            found.sigma,
            df,
            np.ones(len(names), bool),
            terms=sample.blueprint.layout.columns,
        )
        mle = np.where(data.root.kept, data.coef, np.nan)
        evidence = found.log_evidence + logs / 2
        remarks = warn_of_misfit(data.rss, sample.nobs - data.root.rank) if self.has_sd else ()
        return BayesFit(
            self,
            uncentred(estimates, centring, sample.rows),
            mle,
            mean,
            sd,
            found.rss,
            found.edf,
            logs,
            evidence,
            data.rss,
            remarks=remarks,
        )

    def _weak_sd(self, data: Solution, spread: float, weight: float) -> Array:
        """No least-squares slope exceeds `spread` times the length of its row of the inverse."""
        lengths = np.where(data.norms > 0, data.norms, math.sqrt(weight))
        sd = _WEAK * spread * np.where(data.root.kept, norms(data.root.inverse.T), 1 / lengths)
        sd[: int(self.sample.blueprint.formula.intercept)] = np.inf
        return sd

    def _by_column(self, given: Prior, values: Array) -> Array:
        """The default `values`, with those that were given in their places."""
        blueprint = self.sample.blueprint
        if isinstance(given, Mapping):
            columns = {name: np.array([j]) for j, name in enumerate(blueprint.layout.names)}
            for name, places in (*blueprint.layout.columns.items(), *columns.items()):
                values[places] = given.get(name, values[places])
        elif isinstance(given, float):
            values[int(blueprint.formula.intercept) :] = given
        elif given is not None:
            values[:] = given
        return values


def _spread(data: Solution, has_intercept: bool) -> float:
    """The root of the total sum of squares."""
    effects = data.effects
    if has_intercept:
        ones = data.root.matrix[:, 0]
        effects = effects - ones * (ones @ effects / (ones @ ones))
    return math.sqrt(data.rss + effects @ effects)


def _check_prior(names: Sequence[str], mean: Array, sd: Array, data: Solution) -> None:
    faults = {
        "prior_mean= must be finite": ~np.isfinite(mean),
        "prior_sd= must be positive": ~(sd > 0),
        "prior_sd= must be finite for an aliased column": np.isinf(sd) & ~data.root.kept,
    }
    for rule, broken in faults.items():
        if broken.any():
            raise ValueError(f"{rule}, but is not for `{names[int(broken.argmax())]}`.")


@dataclass(frozen=True, eq=False, repr=False)
class BayesFit(LinearPredictorFit):
    """A posterior. `params` is its mode and mean, and `conf_int` gives credible intervals.

    `edf` is the effective number of coefficients, and `rss` and `llf` are at the mode. Lack of fit
    is tested by `mle_rss`, that of least squares, which is a chi-squared whatever the prior.
    """

    model: BayesModel
    mle_coef: Array
    means: Array
    sds: Array
    rss: float
    edf: float
    log_weights: float
    log_marginal_likelihood: float
    mle_rss: float = math.nan

    is_posterior = True
    public = (
        *("mle", "prior", "plot_posterior"),
        *("sigma", "rss", "edf", "llf", "log_marginal_likelihood"),
    )
    saved_settings = Record(
        None,
        "sigma",
        known_sd="has_sd",
        prior_mean=("prior_mean", Pairs()),
        prior_sd=("prior_sd", Pairs()),
    )
    saved = Record(
        None,
        *("rss", "edf", "log_weights", "log_marginal_likelihood", "mle_rss"),
        mle="mle_coef",
        prior_means="means",
        prior_sds="sds",
    )
    lacks = NO_F_TEST

    plot_posterior = plot_posterior

    @property
    def mle(self) -> "pd.Series[float]":
        """The maximum-likelihood coefficients, which are those of `ols`."""
        return labelled(self.estimates, self.mle_coef)

    @property
    def prior(self) -> pd.DataFrame:
        """The `mean` and `sd` of each coefficient's prior."""
        return pd.DataFrame(
            {"mean": self.means, "sd": self.sds}, index_of(self.estimates), copy=True
        )

    @property
    def sigma(self) -> float:
        """The standard deviation of the noise, as given or estimated."""
        return self.estimates.scale

    @property
    def has_known_noise(self) -> bool:
        """Whether `sigma` or `sd` was given."""
        return math.isinf(self.estimates.df)

    @property
    def df_resid(self) -> float:
        """The number of rows less the effective number of coefficients."""
        return self.nobs - self.edf

    @property
    def df_model(self) -> float:
        """The effective number of coefficients, besides the constant."""
        return self.edf - self.blueprint.formula.intercept

    @property
    def llf(self) -> float:
        """The Gaussian log-likelihood at the posterior mode."""
        known = self.sigma if self.has_known_noise else None
        return gaussian_llf(self.rss, self.nobs, self.log_weights, known)

    @property
    def notes(self) -> list[str]:
        """The sentences that end the summary."""
        aliased = listing(self.estimates.named(np.isnan(self.mle_coef)))
        note = f"Aliased, so that only the prior tells them from earlier columns: {aliased}."
        unused = listing(f"`{name}`" for name in self.model.unused_priors)
        lack = f"The prior on {unused} is not used, since this model has no such coefficient."
        return [*super().notes, *([note] if aliased else []), *([lack] if unused else [])]

    @property
    def n_parameters(self) -> float:
        """The effective number of coefficients, and the noise if it was estimated."""
        return self.edf + (not self.has_known_noise)

    @property
    def noise_variance(self) -> float:
        """The variance of a row with a weight of one."""
        return self.sigma**2

    def tidy_columns(self) -> dict[str, Array]:
        """The maximum-likelihood estimates and the prior, beside the posterior."""
        return {"mle": self.mle_coef, "prior_mean": self.means, "prior_sd": self.sds}

    def figures(self) -> dict[str, Any]:
        names = ("sigma", "rss", "edf", "log_marginal_likelihood")
        return {name: getattr(self, name) for name in names} | super().figures()

    def summary_blocks(self) -> list[Block]:
        headings = {"estimate": "MAP", "se": "Post. sd", "lower": "2.5%", "upper": "97.5%"}
        headings |= {"mle": "MLE", "prior_mean": "Prior mean", "prior_sd": "Prior sd"}
        shown = self.tidy()[list(headings)].rename({INTERCEPT: "(Intercept)"})
        lines = [
            *self._noise_lines(),
            f"Effective number of coefficients: {self.edf:.1f} of {self.rank}",
            f"Log marginal likelihood: {self.log_marginal_likelihood:.2f}",
        ]
        return [frame_table(shown.rename(columns=headings), title="Posterior:"), Text(lines)]

    def _noise_lines(self) -> list[str]:
        if self.model.has_sd:
            return lack_of_fit_lines(self.mle_rss, self.nobs - self.mle.count())
        if self.has_known_noise:
            return [f"Noise standard deviation: {format_number(self.sigma)} (known)"]
        return [noise_line(self.sigma, self.df_resid)]
