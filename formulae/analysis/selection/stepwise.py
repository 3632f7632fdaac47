"""`step`: add and drop one term at a time, for as long as the model gets better."""

import math
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from typing import Any, Literal, TypeAlias, get_args

from formulae.analysis.anova.deviance import has_saturated_model
from formulae.analysis.selection.equations import scope_of
from formulae.analysis.selection.scope import AnyFit, Subset, TermNames
from formulae.analysis.selection.single_terms import submodels_for
from formulae.analysis.selection.submodels import Measure, Submodels
from formulae.analysis.selection.walks import (
    Direction,
    ExtendedSearch,
    GreedySearch,
    Moves,
    PathPoint,
    PValueSearch,
)
from formulae.arguments import check_choice, check_share
from formulae.core.folds import fold_count, has_independent_trials
from formulae.core.protocols import Restrictable, supplies
from formulae.core.search import Fitter, Search, Steps
from formulae.design.sample import Sample
from formulae.design.subjects import as_frequencies
from formulae.errors import DataError, muted, warn
from formulae.messages import counted
from formulae.numerics.data.folds import RandomFolds
from formulae.numerics.threads import blas_threads_for
from formulae.report import progress_bar

Criterion: TypeAlias = Literal["aic", "bic", "adj_r2", "p_value", "cv"]
Rule: TypeAlias = GreedySearch | ExtendedSearch | PValueSearch


def step(
    fit: AnyFit,
    direction: Direction = "both",
    criterion: Criterion = "aic",
    *,
    keep: TermNames = None,
    alpha: float | None = None,
    folds: int | None = None,
    seed: int = 0,
    progress: bool = True,
) -> AnyFit:
    """Stepwise selection among a fit's terms, adding or dropping one at a time. R's `step`.

    A factor moves whole. A term stays while an interaction that contains it stays, and `x` while
    `I(x**2)` does. When no single move helps, a term may enter together with the terms that it
    needs. Every candidate is fitted on the rows of the given fit.

    Parameters
    ----------
    fit
        A least-squares or likelihood fit that has all the terms to choose from.
    direction : {"both", "backward", "forward"}
        "forward" starts from the intercept and the kept terms, the others from the whole fit.
    criterion : {"aic", "bic", "adj_r2", "p_value", "cv"}
        For a GLM, "adj_r2" is the adjusted share of the deviance that is explained, and "cv" is
        the held-out deviance for each row. Going forward with more columns than rows, "aic" and
        "bic" are extended by a penalty for the number of terms to choose from.
    keep : str or list of str, optional
        Terms that must stay, such as ``"age + sex"``. They bring the terms that they need.
    alpha : float
        For "p_value", the level below which a term enters and above which it goes; by default 0.05.
    folds : int
        For "cv", the number of folds; by default 10.
    seed : int
        The seed of the folds.
    progress : bool

    Returns
    -------
    Fit
        The chosen model. Its `steps` are the path to it, which its summary also shows.

    Examples
    --------
    >>> import formulae as fm
    >>> chosen = fm.step(fm.ols("mpg ~ .", fm.datasets.load("mtcars")).fit(), "forward")
    >>> chosen.formula
    'mpg ~ cyl + hp + wt'
    >>> chosen.steps.frame["aic"].round(1).to_dict()
    {'<start>': 208.8, '+ wt': 166.0, '+ cyl': 156.0, '+ hp': 155.5}
    """
    kind = submodels_for("step", fit)
    check_choice("direction", direction, get_args(Direction))
    check_choice("criterion", criterion, get_args(Criterion))
    for option, value, user in (("alpha", alpha, "p_value"), ("folds", folds, "cv")):
        if value is not None and criterion != user:
            raise ValueError(f'{option}= goes with criterion="{user}".')
    options: dict[str, Any] = {
        "direction": direction,
        "criterion": criterion,
        "alpha": alpha,
        "folds": folds,
    }
    alpha = 0.05 if alpha is None else alpha
    check_share("alpha", alpha)
    scope = scope_of(fit.sample)
    kept = scope.closed(scope.named(keep, "keep"))

    threads = blas_threads_for(len(fit.blueprint.layout.names))
    with threads, progress_bar("Trying models", enabled=progress) as tick:
        submodels = kind(fit, scope, tick=tick)
        moves = Moves(submodels, direction, kept)
        _check_start(moves, criterion)
        if criterion == "cv":
            rule: Rule = _cross_validated(submodels, 10 if folds is None else folds, seed)
        else:
            rule = _rule(moves, criterion, alpha)
        path = list(rule.walk(moves))
        if direction == "forward":
            value = math.nan if criterion == "p_value" else path[-1].value
            path += [PathPoint(x, value) for x in submodels.reductions(path[-1].subset, kept)]
    if failed := sum(math.isnan(x.deviance) for x in submodels.measured.values()):
        warn(f"The search passed over {counted(failed, 'model')} that did not converge.")
    subset = path[-1].subset
    if not subset and not fit.blueprint.formula.has_constant:
        raise DataError(
            "No term earns its place, and without an intercept nothing is left to fit. Put the "
            "intercept back, or name a term in keep=."
        )
    if direction == "forward" and submodels.is_wide and not isinstance(rule, ExtendedSearch):
        _warn_if_overfitted(submodels, path, criterion)
    steps = _steps(submodels, path, rule, direction)
    again = partial(_step_again, keep=scope.labels(kept), seed=seed, **options)
    record = Search.of(fit.blueprint.formula, fit.search, again)
    return replace(scope.chosen(fit, subset, record), steps=steps)


def _cross_validated(submodels: Submodels, count: int, seed: int) -> GreedySearch:
    fit = submodels.fit
    # Only `cross_validate` knows how to hold out rows that depend on each other.
    are_dependent = fit.covariance.groups is not None or fit.covariance.is_serial
    if not are_dependent:
        subjects = as_frequencies(fit.sample, is_binomial=has_independent_trials(fit.family))
        if subjects.has_frequencies:
            with muted():
                fit = fit.refitted(subjects.repeated('step with criterion="cv"'))
            submodels = type(submodels)(fit, scope_of(fit.sample), tick=submodels.tick)
    n_rows = fit.sample.nobs
    submodels = replace(submodels, folds=RandomFolds(n_rows, fold_count(count, n_rows), seed))
    error = cache(submodels.refitted_error if are_dependent else submodels.held_out_error)
    name = f"{count}-fold cross-validation"
    return GreedySearch(name, "cv_error", lambda subset, _: error(subset))


def _rule(moves: Moves, criterion: Criterion, alpha: float) -> Rule:
    submodels = moves.submodels
    if criterion == "p_value":
        return PValueSearch(f"p-value at {alpha:g}", alpha)
    if criterion == "adj_r2":
        # Deviances compare only at one theta, so each model is held against a null with its own.
        has_theta = submodels.fit.theta is not None
        variance = submodels.null_variance

        def unexplained(measure: Measure) -> float:
            return measure.deviance / measure.df_resid / variance if measure.df_resid else math.inf

        def cost(subset: Subset, measure: Measure) -> float:
            if not has_theta:
                return unexplained(measure)
            null_deviance = submodels.measure(frozenset()).deviance
            return float(
                unexplained(measure) * null_deviance / submodels.refit(subset).null_deviance
            )

        score = None if has_theta else unexplained
        return GreedySearch("adjusted R²", "rsquared_adj", cost, score, lambda x: 1 - x)
    penalty = 2 if criterion == "aic" else math.log(submodels.fit.nobs)

    def information(measure: Measure) -> float:
        return -2 * measure.llf + penalty * measure.n_parameters

    if moves.direction == "forward" and submodels.is_wide:
        name = f"extended {criterion.upper()}"
        return ExtendedSearch(name, f"extended_{criterion}", information)
    return GreedySearch(criterion.upper(), criterion, lambda _, x: information(x), information)


def _check_start(moves: Moves, criterion: Criterion) -> None:
    start = moves.submodels.measure(moves.start)
    fit = moves.submodels.fit
    if math.isnan(start.deviance):
        raise DataError(
            "The search would start from a model that did not converge, which gives it nothing to "
            'compare with. Use direction="forward" and keep few terms.'
        )
    if criterion in ("aic", "bic") and math.isnan(fit.llf):
        raise ValueError(
            f"This family has no likelihood, and so no {criterion.upper()}. Use "
            'criterion="p_value" or "cv".'
        )
    if criterion == "adj_r2" and supplies(fit, Restrictable) and not has_saturated_model(fit):
        raise ValueError(
            "This deviance is -2 times the log of a density, so no share of it is explained. Use "
            'criterion="aic".'
        )
    if start.df_resid <= 0 and moves.submodels.has_dispersion:
        raise DataError(
            "The search would start from a model with as many coefficients as rows, which fits "
            'perfectly. Use direction="forward" and keep few terms, or fm.lasso.'
        )


def _warn_if_overfitted(submodels: Submodels, path: list[PathPoint], criterion: Criterion) -> None:
    first, last = (submodels.measure(point.subset) for point in (path[0], path[-1]))
    if 2 * last.df_resid < first.df_resid:
        stricter = 'criterion="bic"'
        if math.isnan(last.llf):
            stricter = f'criterion="p_value" and alpha={0.05 / len(submodels.scope.terms):.1g}'
        warn(
            f'With more columns than rows, criterion="{criterion}" lets in terms that fit noise: '
            f"the search used over half the degrees of freedom. Use {stricter}."
        )


def _steps(submodels: Submodels, path: list[PathPoint], rule: Rule, direction: Direction) -> Steps:
    moves = submodels.scope.moves(point.subset for point in path)
    measures = [submodels.measure(point.subset) for point in path]
    sizes = [measure.n_parameters for measure in measures]
    columns = {
        "df": [abs(after - before) for before, after in pairwise(sizes[:1] + sizes)],
        "df_resid": [measure.df_resid for measure in measures],
        submodels.misfit: [measure.deviance for measure in measures],
    }
    if isinstance(rule, ExtendedSearch):
        columns[rule.column.removeprefix("extended_")] = list(map(rule.score, measures))
    columns[rule.column] = [point.value for point in path]
    title = f"Stepwise selection ({direction}) by {rule.name}:"
    return Steps(title, ("<start>", *moves), tuple((name, tuple(x)) for name, x in columns.items()))


def _step_again(sample: Sample, fitter: Fitter, **options: Any) -> Any:
    return step(fitter(sample), **options, progress=False)
