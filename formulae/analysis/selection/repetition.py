"""Runs the search that chose a fit's terms again, on other rows."""

from collections.abc import Callable
from typing import Any

from formulae.analysis.selection.stepwise import step
from formulae.analysis.selection.subsets import best_subsets
from formulae.backends.shrinkage.model import ShrinkageModel
from formulae.backends.steps import Search
from formulae.design.sample import Sample


def repeated(search: Search, sample: Sample, fitter: Callable[[Sample], Any]) -> Any:
    """The fit that a search ends at. `fitter` fits the `sample`, which has all the candidates."""
    options = dict(search.options)
    if search.method == "refit":
        return ShrinkageModel(sample=sample, progress=False, **options).fit().refit()
    fit = fitter(sample) if search.earlier is None else repeated(search.earlier, sample, fitter)
    if search.method == "step":
        return step(fit, **options, progress=False)
    criterion = options.pop("criterion")
    return best_subsets(fit, **options, progress=False).best(criterion)
