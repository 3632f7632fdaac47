"""A sample without its rows, as plain data, and back."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from formulae.design.blueprint import Blueprint
from formulae.design.curve import CurveRecipe
from formulae.design.expressions.evaluation import Transform
from formulae.design.expressions.scope import Scope
from formulae.design.frames.frame import Frame
from formulae.design.frames.values import DataColumn
from formulae.design.learning import Dropped, Recipe
from formulae.design.options import Functions
from formulae.design.sample import Sample
from formulae.design.terms.variables import Variable
from formulae.fits.saving.schema import Each, Record, State
from formulae.fits.saving.values import VARIABLE
from formulae.formula.hierarchy import margins
from formulae.formula.syntax import quote
from formulae.formula.terms import Formula

TERM_LISTS = ("terms", "added", "absorbed", "implied")

_RECIPE = Record(
    Recipe,
    *("formula", "weights", "freq_weights", "missing", "hierarchy"),
    *("keep_missing", "takes_parts", "equations"),
)
_DROPPED = Record(Dropped, "missing", missing_by_cause="cause", zero_weight="zero")


class _SealedScope(Scope):
    """A scope in which a saved formula never reaches the names of the program that loads it."""

    def reopened(self) -> Scope:
        return Scope(dict(self.functions), dict(self.constants))


def sample_to_state(sample: Sample) -> State:
    """What was asked for, and all that was learned from the rows."""
    recipe = sample.recipe
    blueprint = sample.blueprint
    formula = blueprint.formula
    scope = blueprint.scope.in_use()
    return {
        "call": _RECIPE.write(recipe),
        "parameters": recipe.parameters if isinstance(recipe, CurveRecipe) else None,
        **{name: tuple(term.label for term in getattr(formula, name)) for name in TERM_LISTS},
        "dot": formula.dot,
        "columns": blueprint.columns,
        "response": blueprint.response and VARIABLE.write(blueprint.response),
        "variables": Each(VARIABLE).write(blueprint.variables.values()),
        "part_variables": Each(VARIABLE).write(blueprint.part_variables.values()),
        "design": blueprint.layout.names,
        "constants": scope.constants,
        "learned": scope.learned,
        "row_bound": tuple(sorted(scope.row_bound)),
        "ranges": blueprint.ranges,
        "aliases": tuple(blueprint.aliases.items()),
        "time_zones": {name: zone and str(zone) for name, zone in blueprint.zones.items()},
        "nobs": sample.nobs,
        "dropped": _DROPPED.write(sample.dropped),
        "remarks": sample.remarks,
    }


def sample_from_state(state: Mapping[str, Any], functions: Functions) -> Sample:
    """The sample that was saved, with the user's own functions."""
    recipe, written, factors = read_as_written(state, functions)
    known = {x.label: x for term in reversed(written.terms) for x in margins(term, factors)}
    known |= {term.label: term for term in written.terms}
    lists: State = {name: tuple(known[label] for label in state[name]) for name in TERM_LISTS}
    blueprint = Blueprint(
        formula=replace(written, **lists),
        response=state["response"] and VARIABLE.read(state["response"]),
        variables=_variables(state),
        weights=recipe.weights,
        scope=recipe.scope,
        columns=state["columns"],
        ranges={name: (float(low), float(high)) for name, (low, high) in state["ranges"].items()},
        keep_missing=recipe.keep_missing,
        aliases=dict(state["aliases"]),
        zones=dict(state["time_zones"]),
        freq_weights=recipe.freq_weights,
        part_variables={x.label: x for x in Each(VARIABLE).read(state.get("part_variables", ()))},
    )
    _check(blueprint, state["design"])
    dropped = _DROPPED.read(state["dropped"])
    return Sample(recipe, blueprint, state["nobs"], dropped, remarks=state["remarks"])


def read_as_written(
    state: Mapping[str, Any], functions: Functions
) -> tuple[Recipe, Formula, frozenset[str]]:
    """A saved recipe, its formula before the hierarchy principle, and the columns of levels."""
    scope = _SealedScope(
        dict(functions or {}),
        dict(state["constants"]),
        dict(state["learned"]),
        set(state["row_bound"]),
    )
    if (parameters := state["parameters"]) is None:
        recipe = _RECIPE.build(Recipe, state["call"], scope=scope)
    else:
        recipe = _RECIPE.build(CurveRecipe, state["call"], scope=scope, parameters=parameters)
    dot = state["dot"]
    empty = {name: DataColumn(np.zeros(0)) for name in (*dot, *state["columns"])}
    spare = tuple(name for name in empty if name not in dot)
    keys = dict(zip(dot, dot, strict=True))
    frame = Frame(keys, pd.RangeIndex(0), None, empty, index_columns=spare)
    formula, _, bound = replace(recipe, hierarchy="off").read(frame)
    scope.used.update(bound.used)
    labels = {label for label, x in _variables(state).items() if x.levels is not None}
    return recipe, formula, frozenset(name for name in empty if quote(name) in labels)


def _variables(state: Mapping[str, Any]) -> dict[str, Variable]:
    return {variable.label: variable for variable in Each(VARIABLE).read(state["variables"])}


def _check(blueprint: Blueprint, design: tuple[str, ...]) -> None:
    """Refuse a blueprint that could not predict as the saved one did."""
    if blueprint.layout.names != design or not set(blueprint.ranges) <= set(blueprint.columns):
        raise ValueError("its formula does not give its columns")
    learned = blueprint.scope.learned
    for part in (part for whole in blueprint.program.predictors for part in whole.walk()):
        # Without its state, a transform would learn afresh from the rows to be predicted.
        if isinstance(part, Transform) and not hasattr(learned.get(part.node.text), "apply"):
            raise ValueError(f"it lacks what `{part.node.text}` learned")
