"""What transforms have learned, saved under the names by which formulas call them."""

import dataclasses
from typing import Any

from formulae.design.bases import radial, smooths, splines, transforms
from formulae.design.expressions.evaluation import Transform
from formulae.design.expressions.functions import FUNCTIONS
from formulae.design.expressions.survival import EventCoding
from formulae.design.frames.contrasts import Contrast
from formulae.design.terms.variables import Variable
from formulae.errors import DataError
from formulae.fits.saving.schema import Record, State

VARIABLE = Record(
    Variable,
    *("label", "width", "levels", "respelt", "may_be_infinite", "is_ordinal"),
    contrast=("contrast", Record(Contrast, "kind", "baseline", "scores")),
)

_BUILT_IN = {
    "scale": Record(transforms.Scale, "centre", "spread"),
    "center": Record(transforms.Center, "centre", "spread"),
    "standardize": Record(transforms.Standardize, "centre", "spread"),
    "poly": Record(transforms.Poly, "degree", "centre", "shifts", "norms"),
    "cut": Record(transforms.Cut, "edges", "labels", "right"),
    "bs": Record(splines.BSpline, "knots", "degree", "intercept"),
    "ns": Record(splines.NaturalSpline, "knots"),
    "cr": Record(splines.CubicSpline, "knots"),
    "cc": Record(splines.CyclicSpline, "knots"),
    "Surv": Record(EventCoding, "event"),
    "rbf": Record(radial.RadialBasis, "centres", "widths"),
    "s": Record(smooths.Smooth, "margins", "df", by=("by", VARIABLE)),
    "te": Record(smooths.TensorSmooth, "margins", by=("by", VARIABLE)),
}


def transform_to_state(value: Any) -> State:
    """A learned transform as plain data. Refuses any other object."""
    for name, record in _BUILT_IN.items():
        if type(value) is record.kind:
            return {"name": name, "registered": False, "state": record.write(value)}
    for name, entry in FUNCTIONS.items():
        if entry == (Transform, type(value)) and dataclasses.is_dataclass(value):
            return {"name": name, "registered": True, "state": _registered(name).write(value)}
    raise DataError(
        f"The fit holds a {type(value).__name__}, which cannot be saved. Levels and constants "
        "must be numbers, text or dates, and a transform of your own a registered dataclass."
    )


def transform_from_state(name: str, registered: bool, state: State) -> Any:
    """The learned transform that was saved."""
    return (_registered(name) if registered else _BUILT_IN[name]).read(state)


def _registered(name: str) -> Record:
    role, kind = FUNCTIONS.get(name, (None, None))
    if role is not Transform or not dataclasses.is_dataclass(kind):
        raise DataError(
            f"The model needs the transform `{name}`: call fm.register_transform first."
        )
    return Record(kind, *(field.name for field in dataclasses.fields(kind)))
