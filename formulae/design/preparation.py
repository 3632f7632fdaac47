"""From a user's arguments to rows, whether they are in memory or in partitions."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from formulae.design.blueprint import Blueprint, with_option
from formulae.design.expressions.scope import Scope
from formulae.design.frames.frame import Frame
from formulae.design.frames.storage import library_of
from formulae.design.learning import Recipe
from formulae.design.observations import Observations
from formulae.design.options import Functions
from formulae.design.sample import Sample
from formulae.design.unseen import by_unseen_factors
from formulae.formula.parser import parse_formula


def prepare(
    formula: str,
    data: Any,
    weights: Any = None,
    missing: str = "drop",
    hierarchy: str = "add",
    functions: Functions = None,
    freq_weights: Any = None,
    *,
    keep_missing: bool = False,
    takes_parts: Iterable[str] = (),
    equations: Mapping[str, str] | None = None,
) -> Sample:
    """The front end of every model: learn a sample from the user's arguments.

    Parameters
    ----------
    formula, data, weights, missing, hierarchy, functions, freq_weights
        As for `ols`.
    keep_missing : bool
        Whether to keep rows in memory that lack only predictors, as tree methods do.
    takes_parts : collection of str
        The kinds of part that the formula may have. Any other is refused before a row is read.
    equations : dict, optional
        Further right-hand sides by name, such as ``{"zero": "~ z"}``, on the same rows.

    Returns
    -------
    Sample
        Its `blueprint` makes the design of any rows, and its `rows` are those to fit.

    Examples
    --------
    >>> import formulae as fm
    >>> sample = fm.prepare("mpg ~ wt + C(am)", fm.datasets.load("mtcars"))
    >>> sample.nobs, sample.blueprint.layout.names
    (32, ('Intercept', 'wt', 'C(am)[T.1]'))
    """
    if isinstance(data, Sample):  # that of a saved fit, which `fm.load` gives to a constructor
        return data
    scope = Scope(dict(functions or {}))
    recipe = Recipe(
        formula,
        None,
        missing,
        hierarchy,
        scope,
        keep_missing=keep_missing,
        takes_parts=(*takes_parts, "equation") if equations else tuple(takes_parts),
        equations=tuple((equations or {}).items()),
    )
    return sample_of(recipe, data, weights, freq_weights).announce()


def sample_of(recipe: Recipe, data: Any, weights: Any = None, freq_weights: Any = None) -> Sample:
    """Learn a recipe from any kind of data, with weights as the user gave them, and no warning."""
    given = {"weights": weights, "freq_weights": freq_weights}
    options = {option: value for option, value in given.items() if value is not None}
    if library_of(data) == "dask":
        from formulae.design.partitions.sample import PartitionedSample

        return PartitionedSample.of(recipe, data, options)
    frame = Frame.of(data)
    texts: dict[str, Any] = {}
    for option, value in options.items():
        frame, texts[option] = with_option(frame, value, option)
    return Sample.learn(replace(recipe, **texts) if texts else recipe, frame)


def over_new_rows(
    blueprint: Blueprint,
    data: Any,
    compute: Callable[[Observations], Any],
    unseen: str = "raise",
    weights: Any = None,
    *,
    weighted: bool = False,
) -> Any:
    """Replay a blueprint and compute an array, or a dict of them, with an entry for every row."""

    def over(part: Any) -> Any:
        frame = Frame.of(part, hold=False)
        observations = blueprint.replay(frame, unseen, weights, weighted=weighted)
        if unseen != "average":
            return observations.labelled(compute(observations), pad=True)
        found = by_unseen_factors(
            blueprint.layouts, blueprint.equation_variables, observations, compute
        )
        return observations.labelled(found, pad=True)

    if library_of(data) != "dask":
        return over(data)
    from formulae.design.partitions.frames import lazily

    return lazily(over, data, blueprint.columns, weights)


def response_of(formula: str, data: Any, functions: Functions) -> Blueprint:
    """The blueprint of a formula's response alone."""
    left = parse_formula(formula)[0]
    assert left is not None
    recipe = Recipe(f"{left.text} ~ 1", None, "drop", "off", Scope(dict(functions or {})))
    return sample_of(recipe, data).blueprint
