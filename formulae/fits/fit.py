"""The one class of fit. What a fit can do follows from the protocols that its back end supplies."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from os import PathLike
from typing import Any, ClassVar, Self

import pandas as pd

from formulae.analysis import (
    classification,
    coefficients,
    delta_method,
    goodness_of_fit,
    hypotheses,
    margins,
    prediction,
    scoring,
)
from formulae.analysis.plots import (
    added_variable,
    calibration,
    coefficient_plot,
    diagnostics,
    effects,
)
from formulae.analysis.plots.surface import plot_surface
from formulae.analysis.slopes import numerical_slope
from formulae.analysis.unseen import max_leverage
from formulae.core.covariance import Covariance
from formulae.core.estimates import Estimates
from formulae.core.protocols import (
    Classifier,
    Differentiable,
    HasCoefficients,
    HasDeviance,
    HasEstimates,
    HasLikelihood,
    HasNullModel,
    HasSumsOfSquares,
    Linearisation,
    Predictive,
    Regression,
    Slope,
    require,
    supplies,
)
from formulae.core.search import Search, Steps
from formulae.design.blueprint import Blueprint
from formulae.design.expressions.derivatives import Derivatives
from formulae.design.frames.frame import Frame
from formulae.design.groups import is_by_name
from formulae.design.observations import Observations
from formulae.design.options import Unseen
from formulae.design.sample import Sample
from formulae.fits.compat.calls import OFFSETS, taking_offsets
from formulae.fits.compat.members import foreign_member
from formulae.fits.model import Model
from formulae.fits.notes import caveats, summary_notes
from formulae.fits.offered import Offered, attribute, cached, default, method
from formulae.fits.saving.files import fit_to_state, pickled_state, write_file
from formulae.fits.saving.schema import Record, State
from formulae.formula.algebra import update_formula
from formulae.keywords import advise_methods
from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import Rows
from formulae.numerics.glm.links import LINKS, Link
from formulae.report import Block, Notes, Report, Text, frame_table

_METHODS = ("summary", "glance", "augment", "update", "save", "predict", "plot", "tidy")
_REASONS: dict[object, str] = {
    Predictive: "It has no response to predict.",
    Classifier: "That needs a model of classes, and this one is a regression.",
    HasCoefficients: "It has no coefficients. See plot_effect(), or fm.cross_validate.",
    HasEstimates: "That needs coefficients with a covariance. For intervals, see fm.bootstrap.",
    Differentiable: "That needs coefficients with a covariance. See plot_effect().",
    HasSumsOfSquares: "It does not minimise a sum of squares. glance() has its own figures.",
    HasLikelihood: "It has no likelihood. To compare fits, see fm.cross_validate.",
    HasDeviance: "It has no deviance. glance() has its own figures.",
    HasNullModel: "That needs a likelihood and a null model. glance() has its own figures.",
    Regression: "That needs the leverages and residuals of a weighted regression.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A fitted model. A back end subclasses it, and adds the members of the protocols it follows.

    Attributes
    ----------
    model : Model
        What was fitted.
    options : dict
        The arguments that were given to `model.fit`.
    remarks : tuple of str
        What went on in the fitting that a user should know.
    steps, search
        The path of the search that chose the terms, and what it takes to repeat it.
    selection : str
        The caveat that the terms were chosen, if they were.
    added : tuple of str
        The terms that the hierarchy principle added to an earlier fit that this one came from.
    public : tuple of str
        The names that a subclass adds for its users, which tab completion shows.
    lacks : dict
        Names that other fits have, each with the reason why this one has not.
    saved, saved_settings : Record
        The keys under which a file holds a built-in fit's own fields, and those of its model.
    """

    model: Model
    _: KW_ONLY
    options: dict[str, Any] = field(default_factory=dict)
    remarks: tuple[str, ...] = ()
    steps: Steps | None = None
    search: Search | None = None
    selection: str = ""
    added: tuple[str, ...] = ()

    public: ClassVar[tuple[str, ...]] = (
        *("model", "formula", "terms", "nobs", "notes", "steps"),
        *("summary", "glance", "augment", "update"),
    )
    lacks: ClassVar[Mapping[str, str]] = {}
    saved: ClassVar[Record | None] = None
    saved_settings: ClassVar[Record | None] = None

    def __init_subclass__(cls) -> None:
        listed = (name for kind in cls.__mro__ for name in vars(kind).get("public", ()))
        advise_methods(cls, [*listed, *_METHODS])

    # What every fit has

    @property
    def sample(self) -> Sample:
        """The rows that were fitted, and their blueprint."""
        return self.model.sample

    @property
    def blueprint(self) -> Blueprint:
        """What was learned from the rows before fitting: levels, knots, centres."""
        return self.model.sample.blueprint

    @property
    def formula(self) -> str:
        """The formula as it was written."""
        return self.blueprint.formula.text

    @property
    def terms(self) -> list[str]:
        """The labels of the terms, without the intercept."""
        return [term.label for term in self.blueprint.formula.terms]

    @property
    def nobs(self) -> int:
        """The number of observations used."""
        return self.sample.nobs

    @property
    def n_subjects(self) -> int:
        """The number of observations, or for binomial counts of trials."""
        return self.nobs

    @cached_property
    def covariance(self) -> Covariance:
        """The covariance that the fit was asked for."""
        return Covariance.among(self.options)

    @property
    def dependence(self) -> Covariance:
        """How the rows depend on each other, for resampling: as a rule, as `covariance` says."""
        return self.covariance

    @property
    def caveats(self) -> list[str]:
        """What every table and plot that is made from the fit must say."""
        return caveats(self)

    @property
    def notes(self) -> list[str]:
        """The sentences that end the summary."""
        return summary_notes(self)

    def summary(self) -> Report:
        """The fit's tables: text when printed, HTML in a notebook."""
        call = Text([str(self.model)], title="Call:")
        steps = [self.steps.table()] if self.steps else []
        return Report([call, *self.summary_blocks(), *steps, Notes(self.notes)], self.summary_frame)

    def glance(self) -> pd.DataFrame:
        """The fit's figures, in one row."""
        return pd.DataFrame([{"nobs": self.nobs, **self.figures()}])

    def augment(self, new: Any = None, *, unseen: Unseen = "raise") -> pd.DataFrame:
        """What the fit says of each row that it used, or of new rows.

        Parameters
        ----------
        new : frame or dict of columns, optional
            They get `fitted` and `extrapolated`, and `resid` if they have the response.
        unseen : {"raise", "nan", "average"}
            As for `predict`.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.ols("mpg ~ wt", fm.datasets.load("mtcars")).fit()
        >>> fit.augment({"wt": [3], "mpg": [20]}).round(2)
           fitted  resid  extrapolated
        0   21.25  -1.25         False
        """
        if new is None:
            return self.sample.per_row(self.row_figures)  # type: ignore[no-any-return]
        fit = require("augment(new)", self, Predictive, "a fit with a response")
        return prediction.augment_new(fit, new, unseen)  # type: ignore[no-any-return]

    def update(self, formula: str = "~ .", *, data: Any = None) -> Self:
        """Fit again with a changed formula, or on other data.

        Parameters
        ----------
        formula : str
            A `.` stands for what that side was before.
        data : frame or dict of columns, optional
            By default, the fit's own.

        Returns
        -------
        Fit
            By the same back end, with the same options.

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.ols("mpg ~ wt + qsec", fm.datasets.load("mtcars")).fit()
        >>> fit.update("log(.) ~ . - qsec + hp").formula
        'log(mpg) ~ wt + hp'
        >>> fit.update(data=fm.datasets.load("mtcars").head(20)).nobs
        20
        """
        if not isinstance(formula, str):
            raise TypeError("update takes a formula. For other rows, write update(data=...).")
        text = update_formula(self.blueprint.formula, formula)
        if data is None:
            return self.refitted(self.sample.with_formula(text).announce())
        recipe = replace(self.sample.recipe, formula=text)
        return self.refitted(Sample.learn(recipe, self.other_rows(data)).announce())

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit as JSON, without its rows, for `fm.load` in this or any later version."""
        write_file(fit_to_state(self), path)

    # What a fit gets from what it supplies

    predict = method(taking_offsets(prediction.predict), Predictive)
    score = method(scoring.score, Predictive)
    fittedvalues = attribute(prediction.fittedvalues, Predictive)
    resid = attribute(prediction.resid, Predictive)
    plot = method(diagnostics.plot, Predictive)
    plot_effect = method(effects.plot_effect, Predictive)
    plot_surface = method(plot_surface, Predictive)
    marginal_effects = method(margins.marginal_effects, Predictive)
    average_predictions = method(margins.average_predictions, Predictive)

    confusion_matrix = method(classification.confusion_matrix, Classifier)
    roc = method(classification.roc, Classifier)
    auc = method(classification.auc, Classifier)
    plot_roc = method(classification.plot_roc, Classifier)
    plot_calibration = method(calibration.plot_calibration, Classifier)

    params = attribute(coefficients.params, HasEstimates)
    bse = attribute(coefficients.bse, HasEstimates)
    tvalues = attribute(coefficients.tvalues, HasEstimates)
    pvalues = attribute(coefficients.pvalues, HasEstimates)
    rank = cached(coefficients.rank, HasEstimates)
    df_model = default(attribute(coefficients.df_model, HasEstimates))
    df_resid = default(cached(coefficients.df_resid, HasEstimates))
    conf_int = method(coefficients.conf_int, HasEstimates)
    cov_params = method(coefficients.cov_params, HasEstimates)
    tidy = method(coefficients.tidy, HasEstimates)
    t_test = method(hypotheses.t_test, HasEstimates)
    f_test = method(hypotheses.f_test, HasEstimates)
    delta_method = method(delta_method.delta_method, HasEstimates)
    plot_coefficients = method(coefficient_plot.plot_coefficients, HasCoefficients)
    plot_event_study = method(coefficient_plot.plot_event_study, HasEstimates)
    plot_added_variable = method(added_variable.plot_added_variable, Regression)

    tss = default(cached(goodness_of_fit.tss, HasSumsOfSquares))
    ess = default(attribute(goodness_of_fit.ess, HasSumsOfSquares))
    rmse = attribute(goodness_of_fit.rmse, HasSumsOfSquares)
    rsquared = default(attribute(goodness_of_fit.rsquared, HasSumsOfSquares))
    rsquared_adj = default(attribute(goodness_of_fit.rsquared_adj, HasSumsOfSquares))
    aic = attribute(goodness_of_fit.aic, HasLikelihood)
    bic = attribute(goodness_of_fit.bic, HasLikelihood)
    deviance_explained = default(attribute(goodness_of_fit.deviance_explained, HasDeviance))
    llr = default(attribute(goodness_of_fit.llr, HasNullModel))
    llr_pvalue = attribute(goodness_of_fit.llr_pvalue, HasNullModel)
    prsquared = attribute(goodness_of_fit.prsquared, HasNullModel)
    odds_ratios = method(coefficients.odds_ratios, HasNullModel)

    # What a back end may override

    family = default(None)  # the exponential family, if it has one
    classes = default(None)  # the labels of the response's classes, the event last
    kinds = default(())  # what else it predicts, by the fit that `predicting(kind)` gives
    converged = default(True)
    separated = default(())  # the terms that separate the response
    noise_variance = default(None)  # of Gaussian noise at a weight of one, for prediction intervals
    dispersion = default(1.0)
    boundary_distributions = default(())  # what `distribution` becomes when a variance is zero
    theta = default(None)  # of a negative binomial
    # the part of a binomial likelihood that counts the orders of trials
    log_combinations = default(0.0)
    n_point_masses = default(0)  # the rows to which a density gives a probability, as at a limit
    is_restricted = default(False)  # whether `llf` is REML's, and so depends on the fixed columns
    predicts_risk = default(False)  # whether, of censored times, more means an earlier event
    ratio_name = default("")  # what an exponentiated coefficient is, if the link does not tell
    conditioning = default("")  # what a partial likelihood is conditional on
    is_posterior = default(False)  # whether the intervals are credible ones
    is_penalised = default(False)  # whether the objective is more than the deviance
    is_smooth = default(True)  # whether a tiny step shows the slope of `mean`, as a tree's does not
    is_validated = default(False)  # whether `judged_mean` is out of sample
    # whether factors are coded by contrasts, which the summary then names
    has_baselines = default(False)

    @property
    def link(self) -> Link:
        """The link between the mean and the scale on which intervals are made."""
        return LINKS["identity"] if self.family is None else self.family.link

    @property
    def is_discrete(self) -> bool:
        """Whether the likelihood is a probability, and not a density."""
        return self.classes is not None if self.family is None else self.family.is_discrete

    @property
    def n_parameters(self) -> float:
        """What AIC and BIC charge for: the coefficients, and any estimated dispersion."""
        return self.rank + math.isfinite(self.estimates.df)

    @property
    def df_tested(self) -> float:
        """The degrees of freedom of the test against the null model."""
        return self.df_model  # type: ignore[no-any-return]

    @cached_property
    def max_leverage(self) -> float:
        """The leverage beyond which a new row is extrapolated."""
        return max_leverage(self)

    def linearised(self, observations: Observations) -> list[Linearisation]:
        """The predictions with their Jacobian, for each class of three or more. Here numerical."""
        return prediction.numerical_linearisation(self, observations)

    def linearised_slope(self, observations: Observations, derivatives: Derivatives) -> list[Slope]:
        """The derivative of `linearised`, given those of some variables. Here numerical."""
        return numerical_slope(self, observations, derivatives)

    @property
    def centred_estimates(self) -> Estimates:
        """The estimates that go with `linearised` and `centre`; as a rule, the fit's own."""
        return self.estimates.centred  # type: ignore[no-any-return]

    def centre(self, rows: Rows) -> Rows:
        """Rows with the columns that the solver used. `core/centring.py` has an example."""
        return self.estimates.centring.columns(rows)  # type: ignore[no-any-return]

    def residuals(self, observations: Observations) -> Array:
        """The response less its prediction."""
        return prediction.residuals(observations.rows, self.mean(observations))

    def judged_mean(self) -> Array:
        """The predictions by which the fit is judged on its own rows."""
        return self.mean(self.sample.observations)  # type: ignore[no-any-return]

    def summary_blocks(self) -> list[Block]:
        """What the summary shows between the call and the notes."""
        if supplies(self, HasEstimates):
            return [*coefficients.tables(self.estimates), *goodness_of_fit.summary_blocks(self)]
        return [frame_table(self.glance().set_axis([""]))]

    def summary_frame(self) -> pd.DataFrame:
        """The numbers behind the summary."""
        return self.tidy() if supplies(self, HasCoefficients) else self.glance()

    def figures(self) -> dict[str, Any]:
        """The columns of `glance`, after `nobs`."""
        return goodness_of_fit.figures(self)

    def row_figures(self, observations: Observations) -> dict[str, Any]:
        """The columns of `augment`."""
        mean = self.mean(observations)
        own = prediction.fitted_and_resid(observations.rows, mean)
        return own | prediction.class_columns(self.classes, mean)

    def tidy_columns(self) -> dict[str, Array]:
        """Further columns for `tidy`."""
        return {}

    def tuned_options(self) -> dict[str, Any]:
        """The fields of the model that cross-validation chose, at this fit's values."""
        return {}

    def to_state(self) -> State:
        """The back end's own fields as plain data, for `save`. The shared ones are saved for it."""
        if self.saved is not None:
            return self.saved.write(self)
        name = self.model.backend
        if supplies(self, HasCoefficients):
            raise TypeError(f"To save `{name}`, give its fit to_state and its model from_state.")
        reason = self.why_no("save") or "Pickle it, for the same versions of the libraries only."
        raise TypeError(f"`{name}` has no coefficients to save. {reason}")

    @classmethod
    def from_state(cls, model: Any, state: State, **shared: Any) -> Self:
        """The fit of a model without rows, from its `saved` keys and the shared fields."""
        assert cls.saved is not None
        fit: Self = cls.saved.build(cls, state, model=model, **shared)
        return fit

    # What the shared code asks of any fit

    @property
    def unrestricted(self) -> Self:
        """The fit by maximum likelihood, which compares with those of other fixed terms."""
        return self

    def refitted(self, sample: Sample) -> Self:
        """The same model, fitted in the same way to another sample, with the same caveats."""
        return self.succeeded_by(self.model.on(sample).fit(**self.options))

    def succeeded_by(self, fit: Any) -> Self:
        """A fit that was derived from this one, told how its terms came about."""
        added = (*self.added, *(term.label for term in self.blueprint.formula.added))
        if added or self.selection:
            kept = tuple(label for label in added if label in fit.terms)
            fit = replace(fit, selection=self.selection, added=kept)
        return fit  # type: ignore[no-any-return]

    def tuned_model(self) -> Model:
        """The model, with any setting that cross-validation chose held at this fit's value."""
        return replace(self.model, **self.tuned_options())

    def other_rows(self, data: Any) -> Frame:
        """A frame to fit in place of this fit's, unless an option had a value for each old row."""
        given = [name for name, value in self.options.items() if not is_by_name(value)]
        given += ["weights= or sd"] * ("`(weights)`" in (self.blueprint.weights or ""))
        given += ["freq_weights"] * (self.blueprint.freq_weights == "`(freq_weights)`")
        given += [name for name in OFFSETS if f"({name})" in self.blueprint.columns]
        given += [x for x in ("groups", "time") if self.model.settings.get(x) == "<given>"]
        if self.sample.is_subset:
            raise ValueError(
                "subset= chose among this fit's rows, so it does not carry over to other data. "
                "Make the model again, with that data and its subset=."
            )
        if given:
            raise ValueError(
                f"{given[0]}= was given as values, so it does not carry over to other data. "
                "Make it a column, and give its name."
            )
        return Frame.of(data)

    def why_no(self, name: str, protocol: object = None) -> str:
        """The reason, if any, for lacking an attribute, or an analysis that needs a protocol."""
        offered = vars(Fit).get(name)
        if isinstance(offered, Offered) and not supplies(self, offered.protocol):
            protocol = offered.protocol
        return self.lacks.get(name, _REASONS.get(protocol, ""))

    def __getstate__(self) -> dict[str, Any]:
        return pickled_state(self)

    def __dir__(self) -> list[str]:
        listed = [name for kind in type(self).__mro__ for name in vars(kind).get("public", ())]
        offered = [
            name
            for name, member in vars(Fit).items()
            if isinstance(member, Offered) and member.is_on(self)
        ]
        classes = [] if self.classes is None else ["classes"]
        saving = ["save"] if supplies(self, HasCoefficients) else []
        refused = [] if coefficients.has_odds_ratios(self) else ["odds_ratios"]
        return sorted({*listed, *offered, *classes, *saving, *dir(object)}.difference(refused))

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().to_html()

    def __getattr__(self, name: str) -> Any:
        if reason := self.why_no(name):
            raise AttributeError(f"`{self.model.backend}` has no `{name}`. {reason}")
        if hasattr(type(self), name):  # a property that failed: let its own error show
            return object.__getattribute__(self, name)
        return foreign_member(self, name)


advise_methods(Fit, _METHODS)
