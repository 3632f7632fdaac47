"""What a fit's summary says of it in words, and the part of that which travels with it."""

from typing import Any

from formulae.core.protocols import HasEstimates, supplies
from formulae.design.notes import coding_notes, hierarchy_note
from formulae.messages import listing


def caveats(fit: Any) -> list[str]:
    """The event, how the terms came about, what went on in the fitting, and any aliasing."""
    hierarchy = filter(None, [hierarchy_note(fit.blueprint.formula)])
    return [*_event(fit), *_provenance(fit), *hierarchy, *fit.remarks, *_aliasing(fit)]


def summary_notes(fit: Any) -> list[str]:
    """The caveats, with all that there is to say of the rows and of the coding of factors."""
    coding = coding_notes(fit.blueprint) if fit.has_baselines else []
    return [
        *_event(fit),
        *_provenance(fit),
        *fit.sample.notes,
        *fit.remarks,
        *coding,
        *_aliasing(fit),
    ]


def _event(fit: Any) -> list[str]:
    response = fit.blueprint.response
    if fit.classes is None or response.levels is None:
        return []
    if supplies(fit, HasEstimates) and fit.estimates.equations:
        return [f"Coefficients are log-odds against {response.label} = {fit.classes[0]}."]
    if len(fit.classes) != 2:
        return []
    other, event = fit.classes
    return [f"The event is {response.label} = {event}, against {other}."]


def _provenance(fit: Any) -> list[str]:
    added = f"Added by the hierarchy principle: {listing(fit.added)}." if fit.added else ""
    return list(filter(None, [fit.selection, added]))


def _aliasing(fit: Any) -> list[str]:
    if not (supplies(fit, HasEstimates) and (aliased := fit.estimates.aliased)):
        return []
    return [f"Aliased, being zero or a combination of earlier columns: {listing(aliased)}."]
