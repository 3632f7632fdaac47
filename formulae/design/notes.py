"""What a user should be told about a blueprint."""

from formulae.design.blueprint import Blueprint
from formulae.design.frames.contrasts import labels
from formulae.design.frames.matching import normalised
from formulae.design.frames.text import lookalike_note
from formulae.errors import HierarchyWarning, ModelWarning
from formulae.formula.terms import Formula
from formulae.messages import listing

_SCHEMES = {
    "Sum": "sum-to-zero",
    "Helmert": "Helmert",
    "Poly": "polynomial",
    "Diff": "successive-difference",
}


def hierarchy_note(formula: Formula) -> str:
    """The sentence on the terms that the hierarchy principle added, if it added any."""
    if not formula.added:
        return ""
    added = listing(term.label for term in formula.added)
    absorbed = listing(term.label for term in formula.absorbed)
    instead = f", in place of {absorbed}" if absorbed else ""
    return f"Added by the hierarchy principle: {added}{instead}."


def cautions(blueprint: Blueprint) -> list[tuple[str, type[ModelWarning]]]:
    """What deserves a warning, with the warning's class."""
    found: list[tuple[str, type[ModelWarning]]] = []
    if message := hierarchy_note(blueprint.formula):
        found.append((message, HierarchyWarning))
    for variable in filter(None, (blueprint.response, *blueprint.variables.values())):
        if variable.levels is None:
            continue
        if note := lookalike_note(variable.label, variable.levels):
            found.append((note, ModelWarning))
        if (
            len(variable.levels) == 1
            and variable is not blueprint.response
            and not blueprint.keep_missing
        ):
            only = f"`{variable.label}` has only one level, {variable.levels[0]!r}"
            found.append((f"{only}, so its effect cannot be estimated.", ModelWarning))
    return found


def spelling_notes(blueprint: Blueprint) -> list[str]:
    """Which names and levels were taken for others."""
    notes = []
    if aliases := blueprint.aliases:
        pairs = listing(f"`{name}` is the column {column!r}" for name, column in aliases.items())
        notes.append(f"Names were matched apart from case and outer spaces: {pairs}.")
    for variable in filter(None, (blueprint.response, *blueprint.variables.values())):
        if variable.respelt:
            pairs = listing((f"{x!a} is {normalised(x)!a}" for x in variable.respelt), most=3)
            label = variable.label
            notes.append(f"Levels of `{label}` ignore outer spaces and Unicode form: {pairs}.")
    return notes


def coding_notes(blueprint: Blueprint) -> list[str]:
    """What each factor's coefficients are measured against."""
    reduced = {
        variable.label: variable
        for piece in blueprint.layout.pieces
        for variable, _ in piece.factors
        if variable.label not in piece.full
    }
    baselines = []
    notes = []
    for label, variable in reduced.items():
        contrast = variable.contrast
        levels = variable.levels or ()
        if contrast.kind == "Treatment":
            baselines.append(f"{label} = {labels([levels[contrast.left_out(levels, label)]])[0]}")
        else:
            notes.append(f"{label} has {_SCHEMES[contrast.kind]} contrasts.")
    heading = "Baselines" if len(baselines) > 1 else "Baseline"
    return [f"{heading}: {'; '.join(baselines)}.", *notes] if baselines else notes
