"""The cross-validated error of each size, with the search repeated without each fold."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from formulae.analysis.selection.scope import Subset
from formulae.analysis.selection.sequences import SizeSearch
from formulae.analysis.validation.cross_validation import cross_validate
from formulae.core.folds import frequencies_of
from formulae.core.search import Fitter, Search
from formulae.design.sample import Sample
from formulae.errors import muted, warn


def validated_sizes(
    search: SizeSearch, subsets: Mapping[int, Subset], **options: Any
) -> tuple[pd.DataFrame, list[str]]:
    """Each size's `cv_error` and `cv_se`, by `cross_validate` with its `options`; and warnings."""
    fit = search.fit
    searched: dict[bytes, dict[int, str]] = {}

    def choose(size: int, sample: Sample, fitter: Fitter) -> Any:
        # Every size meets the same training rows, and one search of them serves all.
        if (key := _fingerprint(sample)) not in searched:
            with muted():  # the fit of all the candidates only serves the search
                again = replace(search, fit=fitter(sample))
            scope = again.submodels.scope
            searched[key] = {x: scope.formula(terms) for x, terms in again.subsets().items()}
        formula = searched[key][nearest_size(size, searched[key])]
        return fit.model.on(sample.with_formula(formula, same_rows=True)).fit()

    fits = {}
    with muted():
        for size, subset in subsets.items():
            record = Search.of(fit.blueprint.formula, fit.search, partial(choose, size))
            fits[f"size {size}"] = search.submodels.scope.chosen(fit, subset, record)
    with muted() as cautions:
        errors = cross_validate(fits, **options).frame
    for caution in cautions:
        warn(caution)
    columns = {"cv_error": errors["rmse"].to_numpy(), "cv_se": errors["se"].to_numpy()}
    return pd.DataFrame(columns, pd.Index(list(subsets), name="size")), list(cautions)


def nearest_size(size: int, found: Collection[int]) -> int:
    """The largest size found that is within `size`: on other rows, a factor may step over it."""
    return max((x for x in found if x <= size), default=min(found))


def _fingerprint(sample: Sample) -> bytes:
    seen = sample.observations
    return hashlib.sha256(seen.positions.tobytes() + frequencies_of(seen.rows).tobytes()).digest()
