"""The models of a comparison: their names, and the rows that they all have."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from formulae.core.covariance import OPTIONS, Covariance
from formulae.core.folds import frequencies_of, has_independent_trials, trials_as_weights
from formulae.core.protocols import Fitted, Predictive, Regression, Unfitted, supplies
from formulae.core.search import Search
from formulae.design.sample import Sample
from formulae.design.subjects import as_frequencies
from formulae.errors import DataError, FormulaError
from formulae.messages import counted


def named(function: str, given: Sequence[Any]) -> dict[str, Any]:
    """Models or fits by distinct names. They come one by one, or in one list or dict."""
    names = None
    if len(given) == 1 and isinstance(given[0], Mapping):
        names = [str(name) for name in given[0]]
        given = list(given[0].values())
    elif len(given) == 1 and isinstance(given[0], Iterable) and not isinstance(given[0], str):
        given = list(given[0])
    if not given:
        raise TypeError(f"{function} needs at least one model.")
    for each in given:
        if not (supplies(each, Unfitted) or supplies(each, Fitted)):
            raise TypeError(
                f'{function} takes models such as fm.ols("y ~ x", data), or their fits, not '
                f"{type(each).__name__}. Give any options by name."
            )
    names = names or _names(list(map(_model_of, given)))
    counts = Counter(names)
    distinct = [x if counts[x] == 1 else f"{x} [{place}]" for place, x in enumerate(names, 1)]
    return dict(zip(distinct, given, strict=True))


def _model_of(given: Any) -> Unfitted:
    model: Unfitted = given.model if supplies(given, Fitted) else given
    return model


def _names(models: Sequence[Unfitted]) -> list[str]:
    """The formulas, with whatever else tells the models apart."""
    settings = [model.settings for model in models]
    keys = dict.fromkeys(key for own in settings for key in own)
    is_mixed = len({model.backend for model in models}) > 1
    names = []
    for model, own in zip(models, settings, strict=True):
        kin = [
            s for other, s in zip(models, settings, strict=True) if other.backend == model.backend
        ]
        blueprint = model.sample.blueprint
        shown = [
            f"{k} = {own[k]}" for k in keys if k in own and any(s.get(k) != own[k] for s in kin)
        ]
        shown += [f"{k} = {v}" for k, v in blueprint.scope.constants.items() if np.isscalar(v)]  # type: ignore[str-bytes-safe]
        text = ", ".join([" ".join(blueprint.formula.text.split()), *shown])
        names.append(f"{model.backend}: {text}" if is_mixed else text)
    return names


@dataclass(frozen=True, eq=False)
class Candidate:
    """A model with the options of its `fit()`, and that fit if it was `given`.

    If a `search` chose the fit's terms, the model has all the candidates. The `covariance` says
    which rows depend on one another, and any `trials` are split in place of the rows of counts.
    """

    name: str
    model: Unfitted
    options: dict[str, Any]
    given: Fitted | None = None
    search: Search | None = None
    covariance: Covariance = field(default_factory=Covariance)
    trials: Sample | None = None

    @classmethod
    def of(cls, name: str, given: Unfitted | Fitted) -> "Candidate":
        """The candidate for a model or a fit."""
        model = _model_of(given)
        blueprint = model.sample.blueprint
        if (response := blueprint.formula.response) is None:
            raise TypeError(f"`{name}` has no response, so it has no errors to cross-validate.")
        is_survival = blueprint.response_kind == "survival"  # its coding is the same in every fold
        if not is_survival and any(x.text in blueprint.scope.learned for x in response.walk()):
            raise DataError(
                f"The response `{response.text}` is learned from the rows, so each fold would "
                "predict another quantity. Compute it as a column first."
            )
        if not supplies(given, Fitted):
            found = cls(name, model, {})
            if not blueprint.formula.strata:
                return found
            given = found.whole  # which knows whether its strata are to be held out whole
        if given.search is not None:
            scope = _scope_of(name, model.sample, given.search)
            return cls(name, model.on(scope), given.options, given, given.search, given.dependence)
        options = {k: v for k, v in given.options.items() if k not in OPTIONS}
        return cls(name, model, options, given, None, given.dependence)

    @property
    def sample(self) -> Sample:
        """All the rows."""
        return self.trials or self.model.sample

    def on_trials(self) -> "Candidate":
        """The candidate with any binomial counts as the frequencies of single trials."""
        is_binomial = has_independent_trials(self.whole.family)
        trials = as_frequencies(self.sample, is_binomial=is_binomial)
        return self if trials is self.sample else replace(self, given=self.whole, trials=trials)

    def fitted(self, sample: Sample) -> Any:
        """The fit to a sample, after any search, without a progress bar of its own."""
        if self.trials and not supplies(self.given, Regression):
            sample = trials_as_weights(sample)
        return self.search.repeated(self._fit, sample) if self.search else self._fit(sample)

    def _fit(self, sample: Sample) -> Any:
        return self.model.quiet().on(sample).fit(**self.options)

    @cached_property
    def whole(self) -> Predictive:
        """The fit to all the rows."""
        fit = self.given or self.fitted(self.sample)
        if not supplies(fit, Predictive):
            problem = f"`{self.name}` does not predict, so it cannot be cross-validated."
            raise TypeError(f"{problem} {fit.why_no('cross_validate', Predictive)}")
        return fit


def _scope_of(name: str, sample: Sample, search: Search) -> Sample:
    try:
        return sample.with_equations(search.scope, dict(search.equations))
    except FormulaError:
        raise DataError(
            f"The terms of `{name}` must be chosen again in each fold, but a pickled fit keeps "
            "only the columns that it uses. Repeat the search on the data."
        ) from None


def _repeated_alike(candidates: Sequence[Candidate]) -> list[Candidate]:
    """The candidates with a row for each subject, if the back end of any of them needs that."""
    counted_samples = [x.sample for x in candidates if x.sample.blueprint.freq_weights is not None]
    if all(sample.has_frequencies for sample in counted_samples):
        return list(candidates)
    return [replace(x, model=x.model.on(x.sample.repeated("cross_validate"))) for x in candidates]


def on_common_rows(candidates: Sequence[Candidate]) -> tuple[list[Candidate], list[str]]:
    """The candidates on the rows that all of them can use, and a note if any had more."""
    candidates = _repeated_alike(candidates)
    seen = [candidate.sample.observations for candidate in candidates]
    if all(each.frame.index.equals(seen[0].frame.index) for each in seen):
        keys = [np.asarray(each.positions) for each in seen]
    elif all(each.index.is_unique for each in seen):
        keys = [seen[0].index.get_indexer(each.index) for each in seen]
    else:
        raise DataError("The models have different data, whose rows no unique index matches.")
    notes = []
    aligned = list(candidates)
    if not all(np.array_equal(own, keys[0]) for own in keys):
        common = reduce(np.intersect1d, keys)
        if not len(common):
            raise DataError("The models have no rows in common. Give them all the same data.")
        for place, (candidate, own) in enumerate(zip(candidates, keys, strict=True)):
            if not np.array_equal(own, common):
                rows = np.intersect1d(own, common, return_indices=True)[1]
                model = candidate.model.on(candidate.sample.on_rows(rows))
                aligned[place] = replace(candidate, model=model, given=None)
        if len(common) < max(map(len, keys)):
            notes.append(f"Every model is held to the {counted(len(common), 'row')} that all have.")
    first = aligned[0]
    for other in aligned[1:]:
        expected, found = (each.sample.observations.rows for each in (first, other))
        if not np.array_equal(frequencies_of(expected), frequencies_of(found)):
            raise DataError(
                f"`{first.name}` and `{other.name}` count their rows differently, so their errors "
                "cannot be compared. Give them the same freq_weights=."
            )
        if not np.array_equal(expected.response, found.response):
            raise DataError(
                f"`{first.name}` and `{other.name}` have different response values, so their "
                "errors cannot be compared. Give them the same response and the same data."
            )
    return aligned, notes
