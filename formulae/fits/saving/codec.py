"""A fit as JSON values, and back. Only the classes in `RECORDS` are ever built."""

import dataclasses
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from formulae.design.blueprint import Blueprint
from formulae.design.expressions.evaluation import Transform
from formulae.design.expressions.functions import FUNCTIONS
from formulae.design.expressions.scope import Scope
from formulae.design.frames.frame import Frame
from formulae.design.frames.values import DataColumn
from formulae.design.options import Functions
from formulae.design.sample import Sample
from formulae.errors import DataError
from formulae.fits.saving import values
from formulae.fits.saving.records import FROM_ROWS, RECORDS, UNSAVED
from formulae.formula.syntax import quote

_NAMES = {kind: name for name, kind in RECORDS.items()}
_REGISTERED = "transform "
_SCOPE: dict[str, Any] = {"constants": dict, "learned": dict, "row_bound": set}


def encode(value: Any) -> Any:
    """A fit, or any part of one, as JSON values."""
    return values.encode(value, _encode_record)


def field_names(kind: Any) -> tuple[str, ...]:
    """What is saved of a class."""
    if not dataclasses.is_dataclass(kind):
        return tuple(kind._fields)
    return *(x.name for x in dataclasses.fields(kind) if x.name not in UNSAVED), *_from_rows(kind)


def _from_rows(kind: Any) -> list[str]:
    return [name for name in FROM_ROWS if isinstance(getattr(kind, name, None), cached_property)]


def _encode_record(value: Any) -> Any:
    if isinstance(value, Sample):
        name = "sample"
        contents = _describe(value)
    elif isinstance(value, Scope):
        name = "scope"
        contents = {field: getattr(value.in_use(), field) for field in _SCOPE}
    elif name := _NAMES.get(type(value), "") or _registered_name(type(value)):
        contents = {field: getattr(value, field) for field in field_names(type(value))}
    else:
        raise DataError(
            f"The fit holds a {type(value).__name__}, which cannot be saved. Levels and constants "
            "must be numbers, text or dates, and a transform of your own a registered dataclass."
        )
    return {name: {field: encode(part) for field, part in contents.items()}}


def _registered_name(kind: type) -> str:
    names = (name for name, entry in FUNCTIONS.items() if entry == (Transform, kind))
    return next((_REGISTERED + name for name in names if dataclasses.is_dataclass(kind)), "")


def _describe(sample: Sample) -> dict[str, Any]:
    blueprint = sample.blueprint
    return {
        "recipe": dataclasses.replace(sample.recipe, scope=blueprint.scope),
        "dot": blueprint.formula.dot,
        "columns": blueprint.columns,
        "response": blueprint.response,
        "variables": tuple(blueprint.variables.values()),
        "ranges": blueprint.ranges,
        "aliases": blueprint.aliases,
        "zones": {name: zone and str(zone) for name, zone in blueprint.zones.items()},
        "design": blueprint.layout.names,
        "nobs": sample.nobs,
        "dropped": sample.dropped,
        "remarks": sample.remarks,
    }


def decode(saved: Any, functions: Functions) -> Any:
    """What `encode` wrote, with the user's own functions."""

    def record(name: str, contents: dict[str, Any]) -> Any:
        parts = {field: values.decode(part, record) for field, part in contents.items()}
        if name == "sample":
            return _sample(**parts)
        if name == "scope":
            return _SealedScope(dict(functions or {}), **{x: _SCOPE[x](parts[x]) for x in _SCOPE})
        kind = _registered(name.removeprefix(_REGISTERED)) if name not in RECORDS else RECORDS[name]
        if not set(parts) <= set(field_names(kind)):  # an older file leaves a field at its default
            raise ValueError(f"its {name} has other fields than it should")
        cached = {field: parts.pop(field) for field in _from_rows(kind) if field in parts}
        made = kind(**parts)
        if cached:
            vars(made).update(cached)
        return made

    return values.decode(saved, record)


def _registered(name: str) -> Any:
    role, kind = FUNCTIONS.get(name, (None, None))
    if role is not Transform:
        raise DataError(
            f"The model needs the transform `{name}`: call fm.register_transform first."
        )
    return kind


class _SealedScope(Scope):
    """A scope in which a saved formula never reaches the names of the program that loads it."""

    def reopened(self) -> Scope:
        return Scope(dict(self.functions), dict(self.constants))


def _sample(
    *,
    recipe: Any,
    dot: tuple[str, ...],
    columns: tuple[str, ...],
    response: Any,
    variables: tuple[Any, ...],
    ranges: Any,
    design: tuple[str, ...],
    aliases: Any = (),
    zones: Any = (),
    **rest: Any,
) -> Sample:
    """A sample without rows. Its formula is read again, on empty columns of the right kinds."""
    factors = {variable.label for variable in variables if variable.levels is not None}
    read = {
        x: DataColumn(np.zeros(0, bool if quote(x) in factors else float)) for x in (*dot, *columns)
    }
    frame = Frame(dict(zip(dot, dot, strict=True)), pd.RangeIndex(0), None, read)
    formula, _, scope = recipe.read(frame)
    recipe.scope.used.update(scope.used)
    by_label = {variable.label: variable for variable in variables}
    ranges = {name: (float(low), float(high)) for name, (low, high) in ranges.items()}
    blueprint = Blueprint(
        formula,
        response,
        by_label,
        recipe.weights,
        recipe.scope,
        columns,
        ranges,
        aliases=dict(aliases),
        zones=dict(zones),
    )
    if blueprint.layout.names != design or not set(ranges) <= set(columns):
        raise ValueError("its formula does not give its columns")
    for part in (part for whole in blueprint.program.predictors for part in whole.walk()):
        # Without its state, a transform would learn afresh from the rows to be predicted.
        if isinstance(part, Transform) and not hasattr(
            recipe.scope.learned.get(part.node.text), "apply"
        ):
            raise ValueError(f"it lacks what `{part.node.text}` learned")
    return Sample(recipe, blueprint, **rest)
