"""The tables of a mixed model's variances and of its groups' effects."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from formulae.arguments import check_choice
from formulae.backends.mixed.terms import RandomEffects
from formulae.core.estimates import Inference
from formulae.design.blueprint import Blueprint
from formulae.design.terms.layout import INTERCEPT
from formulae.numerics.mixed.profile import Profile
from formulae.report import Column, Table, format_numbers, progress_bar
from formulae.report.estimates import EstimateTable
from formulae.report.plots.canvas import Axes, footnote
from formulae.report.plots.coefficients import draw_coefficients

_HEADINGS = {"variance": "Variance", "sd": "Std.Dev.", "lower": "Lower", "upper": "Upper"}


def component_rows(random: Sequence[RandomEffects], noise: float | None) -> list[dict[str, Any]]:
    """A row for each variance, with its correlations with the earlier effects of its block."""
    rows = []
    for effects in random:
        term = effects.term
        covariance = effects.written_covariance
        sd = np.sqrt(np.abs(covariance.diagonal()))
        products = np.outer(sd, sd)
        correlation = np.clip(covariance / np.where(products, products, np.nan), -1, 1)
        for j, name in enumerate(term.names):
            earlier = np.flatnonzero(term.blocks[:j] == term.blocks[j])
            row = {"group": term.group, "term": name, "variance": sd[j] ** 2, "sd": sd[j]}
            rows.append(row | {f"corr_{term.names[i]}": correlation[i, j] for i in earlier})
    if noise is not None:
        rows.append({"group": "Residual", "term": "", "variance": noise, "sd": math.sqrt(noise)})
    return rows


def interval_rows(
    random: Sequence[RandomEffects], profile: Profile, unit: float = 1.0
) -> list[dict[str, float]]:
    """The profile intervals for those rows. The profile's deviations are multiples of a `unit`."""
    rows: list[dict[str, float]] = []
    with progress_bar("Profiling", sum(x.term.n_parameters for x in random)) as tick:
        for f, term in enumerate(effects.term for effects in random):
            own: list[dict[str, float]] = []
            for j, row in enumerate(term.basis):
                lower, upper = profile.of_sd(f, row)
                own.append({"lower": unit * lower, "upper": unit * upper})
                tick()
                for i in np.flatnonzero(term.blocks[:j] == term.blocks[j]).tolist():
                    # An effect that may not vary at all may have any correlation.
                    is_open = 0 in (lower, own[i]["lower"])
                    ends = (-1.0, 1.0) if is_open else profile.of_correlation(f, term.basis[[i, j]])
                    name = term.names[i]
                    own[j] |= {f"lower_corr_{name}": ends[0], f"upper_corr_{name}": ends[1]}
                    tick()
            rows += own
    return rows


def _correlation(row: dict[str, Any], key: str) -> str:
    text = f"{row[key]:.2f}"
    if "lower" in row:
        text += f" [{row[f'lower_{key}']:.2f}, {row[f'upper_{key}']:.2f}]"
    return text.replace("nan", "NA")


def components_table(rows: list[dict[str, Any]]) -> Table:
    """Those rows as lme4 lays them out."""
    groups = [row["group"] for row in rows]
    labels = [x if x != before else "" for x, before in zip(groups, ["", *groups], strict=False)]
    names = ["(Intercept)" if row["term"] == INTERCEPT else row["term"] for row in rows]
    columns = [Column("Name", names, "left")]
    for key, heading in _HEADINGS.items():
        if key in rows[0]:
            columns.append(Column(heading, format_numbers([row[key] for row in rows], 4)))
    cells = [[_correlation(row, key) for key in row if key.startswith("corr_")] for row in rows]
    for j in range(max(map(len, cells))):
        own = [each[j] if j < len(each) else "" for each in cells]
        columns.append(Column("" if j else "Corr", own))
    return Table(labels, columns, "Random effects:", label_heading="Groups")


class EffectsTable(EstimateTable):
    """The effects of each group."""

    def plot(
        self, group: str | None = None, term: str | None = None, *, ax: "Axes | None" = None
    ) -> "Axes":
        """A caterpillar plot: the levels in the order of one effect, each with its interval.

        Parameters
        ----------
        group, term : str, optional
            The grouping factor and its effect; by default the first.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        frame: Any = self.frame
        chosen = []
        for option, given in (("group", group), ("term", term)):
            known = frame.index.unique(option).tolist()
            chosen.append(known[0] if given is None else given)
            check_choice(option, chosen[-1], known)
            frame = frame.xs(chosen[-1], level=option)
        frame = frame.sort_values("estimate", ascending=False)
        label = f"Random effect: {chosen[1]}"
        drawn = draw_coefficients({"": frame}, list(map(str, frame.index)), label, ax)
        drawn.set_ylabel(chosen[0], parse_math=False)
        return footnote(drawn, self._remarks)


def effects_table(
    random: Sequence[RandomEffects], blueprint: Blueprint, alpha: float, caveats: Sequence[str]
) -> EffectsTable:
    """The conditional modes, in the units of the formula's own columns."""
    frames = []
    for effects in random:
        term = effects.term
        variances = np.einsum("ab,bcl,ac->al", term.basis, effects.conditional, term.basis)
        modes = (term.basis @ effects.modes).ravel()
        found = Inference(modes, np.sqrt(np.abs(variances)).ravel(), math.inf)
        levels = pd.Index(blueprint.part_variables[term.label].levels or (), tupleize_cols=False)
        index = pd.MultiIndex.from_product(
            [[term.group], list(term.names), levels], names=["group", "term", "level"]
        )
        columns = {"estimate": found.estimate, "se": found.se, **found.interval(alpha)}
        frames.append(pd.DataFrame(columns, index))
    note = f"Conditional modes with {100 * (1 - alpha):g}% intervals, given the other estimates."
    return EffectsTable(pd.concat(frames), "Random effects:", [note, *caveats])
