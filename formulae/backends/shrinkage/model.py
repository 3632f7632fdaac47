"""A penalised model: its rows, their folds, and the way from these to a fit."""

from dataclasses import dataclass
from functools import partial
from typing import get_args

import numpy as np

from formulae.arguments import check_choice
from formulae.backends.glm.response import check_response_kind, glm_rows
from formulae.backends.multinomial import checked_classes
from formulae.backends.shrinkage.bases import basis_columns
from formulae.backends.shrinkage.fit import ShrinkageFit
from formulae.backends.shrinkage.options import FamilyName, PenalisedModel
from formulae.core.folds import folded_rows
from formulae.core.responses import class_weights
from formulae.errors import DataError, FormulaError, warn
from formulae.formula.parser import parse_formula
from formulae.formula.syntax import quote
from formulae.messages import listing
from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.penalised.paths import PenalisedProblem, PenalisedSolution
from formulae.numerics.penalised.tuning import (
    N_PENALTIES,
    Path,
    fit_path,
    folds_with_each_outcome,
    has_aliased_free_columns,
    penalised_problem,
    penalty_grid,
)
from formulae.numerics.threads import blas_threads_for
from formulae.report import progress_bar

_MIN_ROWS = 3
_MAX_PRODUCTS = 500_000_000  # of all the training sets together: 4 GB


@dataclass(frozen=True, eq=False, repr=False)
class ShrinkageModel(PenalisedModel):
    """A ridge, lasso or elastic-net model that has not been fitted yet."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("family", self.family, get_args(FamilyName))
        label = self.response.label
        blueprint = self.sample.blueprint
        levels = self.response.levels or ()
        if (family := self.glm_family) is None:
            checked_classes(self)
        elif self.family != "binomial" and len(levels) == 2 and isinstance(levels[0], str):
            raise DataError(f'`{label}` has two classes. To model them, pass family="binomial".')
        elif self.family == "binomial" and len(levels) > 2:
            raise DataError(f'`{label}` has {len(levels)} classes. Pass family="multinomial".')
        elif len(levels) > 2:
            self.require_numeric_response('family="multinomial"')
        else:
            check_response_kind(self, family)
        if len(blueprint.layout.names) == blueprint.formula.intercept:
            raise FormulaError(f"`{self.backend}` needs a term besides the intercept to shrink.")
        slopes = range(blueprint.formula.intercept, len(blueprint.layout.names))
        if set(self.unpenalised_columns).issuperset(slopes):
            raise FormulaError(
                "unpenalised= leaves no term to shrink. Name fewer, or fit without a penalty."
            )
        folds = self.tuning.folds
        if isinstance(folds, str) and (column := quote(folds)) in blueprint.variables:
            written = parse_formula(blueprint.formula.text)[1].walk()
            if not any(node.text == column for node in written):
                raise FormulaError(f"`.` makes the folds a predictor. Write . - {column} instead.")

    @property
    def settings(self) -> dict[str, str]:
        shown: dict[str, str] = {} if self.family == "gaussian" else {"family": self.family}
        ratio = {"l1_ratio": f"{self.tuning.l1_ratio:g}"} if self.backend == "elastic_net" else {}
        given = {} if self.tuning.fixed is None else {"penalty": f"{self.tuning.fixed:g}"}
        rule = {} if self.tuning.rule == "min" else {"rule": self.tuning.rule}
        if self.tuning.unpenalised:
            shown["unpenalised"] = f"[{', '.join(self.tuning.unpenalised)}]"
        return {**shown, **ratio, **given, **rule, **super().settings}

    def fit(self) -> ShrinkageFit:
        """Choose the penalty by cross-validation, unless it was given, and fit all the rows."""
        with blas_threads_for(self._order):
            return self._fit()

    def _fit(self) -> ShrinkageFit:
        tuning = self.tuning
        path = None
        problem = self._problem(validated=tuning.fixed is None)
        penalty = tuning.fixed
        start = problem.null.coef
        if penalty is None:
            given = None if tuning.penalties is None else np.array(tuning.penalties)
            fits = (1 + problem.table.n_folds) * (N_PENALTIES if given is None else len(given))
            with progress_bar("Cross-validating", fits, enabled=self.progress) as tick:
                path, working = fit_path(problem, given, tick)
            chosen = path.chosen(tuning.rule)
            penalty = float(path.penalties[chosen])
            start = working[chosen]
            if problem.table.n_rows != self.sample.rows.n_rows:
                # The folds split rows into trials, whose deviance is not that of the rows.
                problem = self._problem(validated=False)
                start = problem.null.coef
        with progress_bar("Fitting", enabled=self.progress) as tick:
            solved = problem.solve(penalty, start, tick)
        remarks = self._cautions(problem, solved, path, penalty)
        for remark in remarks:
            warn(remark)
        table = problem.table
        return ShrinkageFit(
            self,
            table.restore(solved.coef),
            table.restore(problem.scalings[0].spreads[: len(table.order)]),
            penalty,
            solved.df - table.intercept * self.n_equations,
            solved.deviance,
            problem.null.deviance,
            solved.converged,
            path,
            remarks=tuple(remarks),
        )

    def path_through(self, penalty: float) -> Path:
        """The path of coefficients alone, without cross-validation, with this penalty on it."""
        problem = self._problem(validated=False)
        penalties = np.union1d(penalty_grid(problem), [penalty])[::-1]
        bar = progress_bar("Fitting", len(penalties), enabled=self.progress)
        with blas_threads_for(self._order), bar as tick:
            return fit_path(problem, penalties, tick)[0]

    @property
    def _order(self) -> int:
        """About the order of the largest matrix that is factorised."""
        layout = self.sample.blueprint.layout
        if self.glm_family is None:
            return (self.n_equations + 1) * min(self.sample.nobs, len(layout.names))
        widest = max(map(len, layout.columns.values()))
        return min(self.sample.nobs, len(layout.names) - widest)

    def _problem(self, *, validated: bool) -> PenalisedProblem:
        family = self.glm_family
        tuning = self.tuning
        sample = self.sample
        n_classes = self.n_equations + 1
        n_folds = 0
        rows = glm_rows(sample, family) if family and family.is_discrete else sample.rows
        if validated:
            if sample.nobs < _MIN_ROWS:
                raise DataError(
                    f"Choosing a penalty needs at least {_MIN_ROWS} rows. Give penalty=."
                )
            rows, n_folds = folded_rows(sample, family, tuning.folds, tuning.seed, n_classes)
        self._check_size(n_folds)
        if validated and self.family != "gaussian":
            self._check_outcomes(rows, n_folds)
        bases = basis_columns(sample.blueprint)
        problem = penalised_problem(
            rows, family or n_classes, tuning.l1_ratio, n_folds, bases, self.unpenalised_columns
        )
        if not problem.null.converged:
            raise DataError(
                f"The unpenalised terms predict some rows of `{self.response.label}` perfectly, so "
                "their coefficients are infinite at any penalty. Take those at fault out of "
                f"unpenalised=: {listing(tuning.unpenalised)}."
            )
        return problem

    def _check_outcomes(self, rows: RowSource, n_folds: int) -> None:
        label = self.response.label
        if family := self.glm_family:
            sides = partial(_sides, family.mean_range[1])
            if folds_with_each_outcome(rows, n_folds, sides).min() < 2:
                raise DataError(
                    f"Without one of the folds `{label}` has a single value, so no penalty can be "
                    "chosen. Give penalty= or, if several rows have the rare outcome, folds= that "
                    "part them."
                )
            return
        classes = self.response.levels or ()
        outcomes = partial(class_weights, n_classes=len(classes))
        counts = folds_with_each_outcome(rows, n_folds, outcomes)
        if rare := [repr(x) for x, count in zip(classes, counts, strict=True) if count < 2]:
            raise DataError(
                f"Without one of the folds `{label}` is never {listing(rare)}, so no penalty can "
                "be chosen. Merge rare classes, or give penalty=."
            )

    def _check_size(self, n_folds: int) -> None:
        width = len(self.sample.blueprint.layout.names)
        size = n_folds * self._order * min(width, self.sample.nobs)
        advice = "Use fewer folds or columns, or give penalty=."
        what = f"{n_folds:,} folds of {width:,} columns"
        if self.glm_family is None:
            size = (1 + n_folds) * self._order**2
            advice = "Merge rare classes, or use fewer columns or folds."
            what = f"{self.n_equations + 1:,} classes of {width:,} columns"
        if size > _MAX_PRODUCTS:
            raise DataError(
                f"{what} need {size:,} cross-products; the limit is {_MAX_PRODUCTS:,}. {advice}"
            )

    def _cautions(
        self,
        problem: PenalisedProblem,
        solved: PenalisedSolution,
        path: Path | None,
        penalty: float,
    ) -> list[str]:
        found = []
        table = problem.table
        units = table.restore(problem.scalings[0].units[: len(table.order)])
        if constant := [self.sample.blueprint.layout.names[j] for j in np.flatnonzero(units == 0)]:
            found.append(f"Constant, and so held at zero: {listing(constant)}.")
        kept = np.count_nonzero(np.atleast_2d(solved.coef), axis=0).clip(max=self.n_equations).sum()
        if not solved.converged:
            found.append(
                "The fit did not converge: the penalty is too small to keep the coefficients "
                "finite. Use a larger one."
            )
        elif solved.df < kept and not penalty * (1 - self.tuning.l1_ratio):
            found.append(
                "The columns that were kept are collinear, so other coefficients would fit equally "
                "well. Remove the redundant ones, or use elastic_net with a penalty above 0."
            )
        elif self.unpenalised_columns and has_aliased_free_columns(problem):
            found.append(
                "The unpenalised columns are collinear, so other coefficients would fit equally "
                "well. Take the redundant ones out of the formula."
            )
        if path is not None and not path.converged:
            found.append("Some fits along the path did not converge, so their errors are rough.")
        if path is not None and path.penalties[-1] and path.is_cut_short(problem.resolution):
            found.append(
                "The cross-validated error was still falling at the smallest penalty tried, "
                f"{path.penalties[-1]:.3g}. Pass smaller ones as penalty=."
            )
        return found


def _sides(top: float, rows: Rows) -> list[Array]:
    """The weights of the responses that are above zero, and of those below `top`."""
    return list(rows.weigh(np.array([rows.response > 0, rows.response < top], float)))
