"""What a bootstrap draws, and the fit of each resample."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from formulae.core.covariance import OPTIONS
from formulae.core.folds import (
    frequencies_of,
    has_independent_trials,
    is_nested,
    outermost,
    trials_as_weights,
)
from formulae.core.protocols import Fitted, HasEstimates, Mixed, Regression, Unfitted, supplies
from formulae.design.frames.values import DataColumn
from formulae.design.frequencies import RepeatedFrame
from formulae.design.groups import groupings
from formulae.design.sample import Sample
from formulae.design.subjects import as_frequencies
from formulae.errors import DataError, FewGroupsWarning, muted
from formulae.numerics import resampling
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.folds import has_few_subjects
from formulae.numerics.glm.families import family_named

_NARROW = 32  # coefficients, up to which resamples are fitted together on any number of rows


@dataclass(frozen=True, eq=False)
class Units:
    """What is drawn: the subjects in the rows of a sample, or whole groups with some `codes`."""

    sample: Sample
    codes: IntArray | None
    description: str

    @classmethod
    def of(cls, fit: Fitted, groups: Any) -> Self:
        """The given groups, or else the fit's clusters, trials, subjects or rows."""
        if groups is None and not fit.dependence.is_serial:
            groups = fit.dependence.groups
        if groups is not None:
            drawn = outermost(groupings(fit.sample, groups))
            by = f", by {drawn.name}" if drawn.name else ""
            return cls(fit.sample, drawn.codes_as_met, f"{drawn.count:,} groups of rows{by}")
        if fit.dependence.is_serial:
            raise ValueError(
                "Drawing single rows would break the dependence that HAC errors allow for. "
                "Draw stretches of time with groups=."
            )
        sample = as_frequencies(fit.sample, is_binomial=has_independent_trials(fit.family))
        if sample.nobs < 2:
            raise DataError("The bootstrap needs at least two rows or groups to draw from.")
        if sample is not fit.sample:
            return cls(sample, None, f"{sample.nobs:,} trials")
        return cls(sample, None, f"{sample.nobs:,} subjects" if sample.has_frequencies else "rows")

    @cached_property
    def sizes(self) -> IntArray:
        """How many units each group or row holds."""
        if self.codes is None:
            return frequencies_of(self.sample.observations.rows)
        return np.ones(self.codes.max() + 1, int)

    @property
    def cost(self) -> int:
        """About the bytes that the counts of one resample take."""
        n_rows = self.sample.observations.rows.n_rows
        if self.codes is not None:
            return n_rows
        return self.sample.nobs if has_few_subjects(self.sizes) else 8 * n_rows

    def resample(self, counts: IntArray) -> Sample:
        """The sample that takes each row's subjects, or each group's rows, so many times."""
        sample = self.sample
        if self.codes is None and sample.has_frequencies:
            return sample.with_frequencies(counts)
        rows, copy = self.taken(counts)
        nobs = int(frequencies_of(sample.observations.rows)[rows].sum())
        drawn = replace(sample, kept=sample.observations.positions[rows], nobs=nobs)
        formula = sample.blueprint.formula
        if self.codes is None or not (formula.absorbed_parts or formula.random_groups):
            return drawn
        return self._with_copied_levels(drawn, rows, copy)

    def _with_copied_levels(self, drawn: Sample, rows: IntArray, copy: IntArray) -> Sample:
        """A resample in which each copy of a group has absorbed or random levels of its own."""
        assert self.codes is not None
        seen = self.sample.observations
        taken = seen.take(rows)
        values = dict(taken.values)
        variables = dict(drawn.blueprint.part_variables)
        formula = drawn.blueprint.formula
        for label in filter(None, {part.groups_label for part in formula.parts}):
            levels = variables[label].levels or ()
            keys = values[label] + len(levels) * copy * is_nested(seen.values[label], self.codes)
            # A random term has only the levels that were drawn, which are what it counts.
            kept = np.union1d(keys, np.arange(0 if label in formula.random_groups else len(levels)))
            pairs = (divmod(key, len(levels)) for key in kept.tolist())
            names = tuple(f"{levels[j]} (copy {k})" if k else levels[j] for k, j in pairs)
            variables[label] = replace(variables[label], levels=names)
            values[label] = kept.searchsorted(keys).astype(np.int32)
        vars(drawn)["observations"] = replace(taken, values=values)
        return drawn.with_blueprint(replace(drawn.blueprint, part_variables=variables))

    def clustered_resample(self, counts: IntArray, groups: Any) -> tuple[Sample, list[str]]:
        """A resample and its `groups=`, in which a cluster that is drawn twice is two clusters."""
        assert self.codes is not None
        rows, copy = self.taken(counts)
        drawn = self.resample(counts)
        frame = RepeatedFrame.taken(drawn.held_frame, drawn.observations.positions)
        names = list[str]()
        ways = [self.codes] if groups is None else [x.codes for x in groupings(self.sample, groups)]
        for way in ways:
            codes = way[rows] + (way.max() + 1) * copy * is_nested(way, self.codes)
            names.append(f"(clusters {len(names) + 1})")
            frame.read[names[-1]] = DataColumn(codes)
        sample = replace(drawn, frame=frame, kept=None)
        # Evaluated again on this frame, a lag would come from the wrong rows.
        vars(sample)["observations"] = replace(drawn.observations, frame=frame, kept=None)
        return sample, names

    def taken(self, counts: IntArray) -> tuple[IntArray, IntArray]:
        """The rows of a resample, and which copy of its row each is. A group keeps its order."""
        counts = (counts if self.codes is None else counts[self.codes]).astype(np.intp)
        rows = np.arange(len(counts)).repeat(counts)
        copy = np.arange(len(rows)) - (counts.cumsum() - counts)[rows]
        order = slice(None) if self.codes is None else np.argsort(copy, kind="stable")
        return rows[order], copy[order]


@dataclass(frozen=True, eq=False)
class Refitter:
    """Fits a model to resamples, and keeps what those that went badly said in `failures`."""

    fit: Fitted
    units: Units
    statistic: Callable[[Any], Any] | None
    failures: list[str] = field(default_factory=list)

    @cached_property
    def estimate(self) -> "pd.Series[float]":
        """The statistic of the fit itself, in the form that the resamples have."""
        if self.statistic is None or self.units.sample is self.fit.sample:
            return self._measured(self.fit)
        with muted():
            return self._measured(self._refit(self.units.sizes))

    def values(self, counts: IntArray, tick: Callable[[], None]) -> Array:
        """The statistic of each resample."""
        values = self._together(counts)
        for j, is_unknown in enumerate(np.isnan(values[:, 0]).tolist()):
            if is_unknown:
                values[j] = self._alone(counts[j])
            tick()
        values[:, np.isnan(self.estimate.to_numpy())] = np.nan
        return values

    def _measured(self, fit: Any) -> "pd.Series[float]":
        found = fit.params if self.statistic is None else self.statistic(fit)
        if isinstance(found, pd.DataFrame):
            found = found.unstack()
        is_number = not (np.ndim(found) or isinstance(found, dict))
        return pd.Series({"statistic": found} if is_number else found, dtype=float)

    @cached_property
    def _model(self) -> Unfitted:
        """The model to refit, not tuned again: folds that shared a row's copies would overfit."""
        return self.fit.tuned_model().quiet()

    def _together(self, counts: IntArray) -> Array:
        """The coefficients of resamples that are fitted all at once; NaN for the others."""
        fit = self.fit
        unknown = np.full((len(counts), len(self.estimate)), np.nan)
        is_plain = fit.model.is_plain_regression and not (self.statistic or fit.separated)
        if not (is_plain and supplies(fit, Regression)):
            return unknown
        rows = self.units.sample.observations.rows
        root = fit.solution.root
        is_narrow = 0 < root.rank <= _NARROW or 0 < rows.n_rows * root.rank**2 < 20_000_000
        if fit.theta is not None or fit.is_penalised or fit.solution.of_centred or not is_narrow:
            return unknown
        codes = self.units.codes
        family = fit.family or family_named("gaussian")
        return resampling.refit_all(
            rows.unrepeated if codes is None else rows,
            family,
            fit.estimates.coef,
            root.inverse,
            math.sqrt(fit.solution.rss / fit.nobs) if family.has_dispersion else 1.0,
            counts if codes is None else counts.take(codes, axis=1),
        )

    def _refit(self, counts: IntArray) -> Any:
        options = self.fit.options
        if supplies(self.fit, Mixed):
            return self._model.on(self.units.resample(counts)).fit(**options)
        covariance = self.fit.dependence
        is_series = covariance.is_serial and not self.fit.covariance.is_serial
        if is_series or (covariance.groups is not None and "groups" not in options):
            # The groups are the model's own. Each stretch of a single series becomes one.
            sample, groups = self.units.clustered_resample(counts, covariance.groups)
            return replace(self._model, sample=sample, groups=groups).fit(**options)  # type: ignore[type-var]
        if self.statistic is None:
            options = {name: value for name, value in options.items() if name not in OPTIONS}
        elif covariance.groups is not None and not covariance.is_serial:
            sample, groups = self.units.clustered_resample(counts, covariance.groups)
            return self._model.on(sample).fit(**options | {"groups": groups})
        sample = self.units.resample(counts)
        if self.units.sample is not self.fit.sample and not supplies(self.fit, Regression):
            sample = trials_as_weights(sample)
        return self._model.on(sample).fit(**options)

    def _alone(self, counts: IntArray) -> Array | float:
        with muted() as caught, muted(FewGroupsWarning):
            try:
                refit = self._refit(counts)
                found = self._measured(refit)
            except DataError as error:
                self.failures.append(str(error))
                return np.nan
        # Separation that the fit itself has is no failure of the resample.
        if not (refit.separated and self.fit.separated and _is_separated_alike(refit, self.fit)):
            self.failures.extend(caught[:1])
        values: Array = np.asarray(found.reindex(self.estimate.index), float)
        if self.statistic is None and supplies(refit, HasEstimates):
            return np.where(self._has_moved(refit), np.nan, values)
        return values

    def _has_moved(self, refit: HasEstimates) -> Any:
        """The coefficients whose meaning a lost column changes, as a lost baseline does."""
        assert supplies(self.fit, HasEstimates)
        lost = self.fit.estimates.kept & ~refit.estimates.kept
        if not lost.any() or not supplies(refit, Regression):
            return lost.any()
        solution = refit.solution
        shares = np.abs(solution.root.inverse @ solution.root.matrix[:, lost])
        return (shares * solution.norms[:, None] > 1e-8 * solution.norms[lost]).any(axis=1)


def _is_separated_alike(refit: Any, fit: Any) -> bool:
    return not (np.isnan(refit.estimates.se) & np.isfinite(fit.estimates.se)).any()


class SimulatingRefitter(Refitter):
    """Fits responses that are simulated from the fit. In place of counts it takes their seeds."""

    fit: Any

    def _refit(self, counts: IntArray) -> Any:
        sample = replace(self.fit.sample)
        found = self.fit.sample.observations
        response = self.fit.simulated_response(np.random.default_rng(counts))
        vars(sample)["observations"] = replace(found, rows=replace(found.rows, response=response))
        return self._model.on(sample).fit(**self.fit.options)
