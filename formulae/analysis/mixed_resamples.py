"""Resamples of a fit with random effects: of its whole groups, or simulated from the model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from formulae.analysis.resamples import Refitter
from formulae.core.folds import is_nested
from formulae.core.protocols import Simulates
from formulae.design.sample import Sample
from formulae.numerics.arrays import IntArray


@dataclass(frozen=True, eq=False)
class GroupRefitter(Refitter):
    """Fits resamples in which a group that is drawn twice is two groups."""

    def _refit(self, counts: IntArray) -> Any:
        units = self.units
        assert units.codes is not None
        rows, copy = units.taken(counts)
        whole = units.sample.observations
        drawn = whole.take(rows)
        blueprint = units.sample.blueprint
        values = dict(drawn.values)
        variables = dict(blueprint.part_variables)
        for label in blueprint.formula.random_groups:
            levels = variables[label].levels or ()
            is_copied = is_nested(whole.values[label], units.codes)
            keys = values[label] + len(levels) * copy * is_copied
            keys, values[label] = np.unique(keys, return_inverse=True)
            pairs = (divmod(key, len(levels)) for key in keys.tolist())
            names = tuple(f"{levels[j]} (copy {k})" if k else levels[j] for k, j in pairs)
            variables[label] = replace(variables[label], levels=names)
        sample = replace(
            units.resample(counts), blueprint=replace(blueprint, part_variables=variables)
        )
        return self._fitted(sample, replace(drawn, values=values))

    def _fitted(self, sample: Sample, observations: Any) -> Any:
        vars(sample)["observations"] = observations
        return self._model.on(sample).fit(**self.fit.options)


@dataclass(frozen=True, eq=False)
class SimulatingRefitter(GroupRefitter):
    """Fits responses that are simulated from the fit. In place of counts it takes their seeds."""

    fit: Simulates

    def _refit(self, counts: IntArray) -> Any:
        sample = self.fit.sample
        found = sample.observations
        response = self.fit.simulated_response(np.random.default_rng(counts))
        observations = replace(found, rows=replace(found.rows, response=response))
        return self._fitted(replace(sample), observations)
