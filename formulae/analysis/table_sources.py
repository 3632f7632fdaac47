"""What fills a column of a regression table: coefficients, their ratios, or marginal effects."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from formulae.analysis.coefficients import ratio_name
from formulae.analysis.margins import MarginalEffects
from formulae.analysis.naming import TIDY_COLUMNS, coefficient_frames, plain_column
from formulae.core.protocols import Fitted
from formulae.design.blueprint import Blueprint


@dataclass(frozen=True, eq=False)
class Source:
    """A fit's `frames` by equation. `kind` says what they hold, unless that is coefficients."""

    fit: Fitted
    frames: dict[str, pd.DataFrame]
    kind: str = ""
    notes: Sequence[str] = ()
    are_ratios: bool = False
    alpha: float = 0.05

    @classmethod
    def of(cls, given: Any, alpha: float, *, exponentiate: bool) -> Self:
        """The source for a fit, or for its marginal effects."""
        if isinstance(given, MarginalEffects):
            kind = given.blocks[0].title.removesuffix(":")  # type: ignore[union-attr]
            return cls(given.fit, _effect_frames(given), kind, given.notes, alpha=given.alpha)
        frames = coefficient_frames(given, alpha, exponentiate=exponentiate)
        kind = ratio_name(given) if exponentiate else ""
        return cls(given, frames, kind, are_ratios=exponentiate, alpha=alpha)


def _effect_frames(effects: MarginalEffects) -> dict[str, pd.DataFrame]:
    """Effects by class, if there are three or more, on the rows of their coefficients if any."""
    frame = effects.frame.reindex(columns=TIDY_COLUMNS)
    if effects.fit.is_posterior:
        frame["p_value"] = math.nan
    has_classes = len(effects.fit.classes or ()) > 2
    classes = frame.index.get_level_values(-1).map(str) if has_classes else [""] * len(frame)
    rows = _coefficient_rows(effects.fit.blueprint)
    labels = [
        x.removesuffix(f", class = {own}") for x, own in zip(effects.labels, classes, strict=True)
    ]
    frame = frame.set_axis([rows.get(label, label) for label in labels])
    return {str(name): part for name, part in frame.groupby(np.array(classes), sort=False)}


def _coefficient_rows(blueprint: Blueprint) -> dict[str, str]:
    """For the label of an effect, the coefficient that describes the same change."""
    rows: dict[str, str] = {}
    for node in blueprint.formula.variables:
        column = plain_column(node, blueprint.columns) or node.text
        levels = blueprint.variables[node.text].levels
        if levels is None:
            rows |= {column: node.text, f"{column}: 1 - 0": node.text}
            continue
        names = {level: f"{node.text}[T.{level}]" for level in levels}
        baselines = [level for level in levels if names[level] not in blueprint.layout.names]
        if len(baselines) == 1:
            rows |= {f"{column}: {level} - {baselines[0]}": names[level] for level in levels}
    return rows
