"""A whole fit as plain data: what every fit has, around the state of its back end."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from formulae.design.groups import GIVEN_GROUPS, is_by_name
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
