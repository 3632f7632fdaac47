"""What is kept of a whole fit: plain data around its back end's state, or a pickle."""

import copy
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from formulae.design.groups import GIVEN_GROUPS, group_columns, is_by_name
from formulae.fits.saving.samples import sample_to_state
from formulae.fits.saving.schema import Record, State
from formulae.fits.saving.shared import ESTIMATES, STEPS

_HISTORY = Record(None, "remarks", "selection", "added", steps=("steps", STEPS))


def fit_to_state(fit: Any) -> State:
    """All that a file holds of a fit."""
    state = fit.to_state()
    model = fit.model
    own = (x.name for x in fields(model) if x.name not in ("backend", "sample"))
    has_estimates = any(x.name == "estimates" for x in fields(fit))
    return {
        "backend": model.backend,
        "registered": fit.saved_settings is None,
        "settings": (fit.saved_settings or Record(None, *own)).write(model),
        # Groups given as values would be a column of the training data.
        "options": {name: x if is_by_name(x) else GIVEN_GROUPS for name, x in fit.options.items()},
        "sample": sample_to_state(fit.sample),
        "estimates": ESTIMATES.write(fit.estimates) if has_estimates else None,
        "max_leverage": fit.max_leverage,
        "history": _HISTORY.write(fit),
        "state": state,
    }


def shared_fields(saved: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a saved fit that are not its back end's own."""
    shared = _HISTORY.attributes(saved["history"]) | {"options": dict(saved["options"])}
    if saved["estimates"] is not None:
        shared["estimates"] = ESTIMATES.read(saved["estimates"])
    return shared


def pickled_state(fit: Any) -> dict[str, Any]:
    """A fit's attributes, with the columns of its clusters, and with no rows of a Dask frame."""
    groups = fit.covariance.groups
    sample = fit.sample
    if sample.pickle_loses_rows:
        str(fit.summary())  # what it needs of the rows is cached
        _ = fit.max_leverage
    state = {name: value for name, value in vars(fit).items() if name != "covariance"}
    if groups is not None and sample.frame is not None:
        keeping = sample.changed(
            spare_columns=(*sample.spare_columns, *group_columns(sample, groups))
        )
        state["model"] = copy.copy(fit.model)
        vars(state["model"])["sample"] = keeping
    elif sample.pickle_loses_rows and not is_by_name(groups):
        state["options"] = fit.options | {"groups": GIVEN_GROUPS}
    return state
