"""Permutation importance (Breiman, 2001) of whole columns, on rows that were not trained on."""

from dataclasses import replace

import numpy as np
import pandas as pd

from formulae.arguments import whole_number
from formulae.backends.learners.model import LearnerModel
from formulae.backends.learners.task import Matrix, Trial, held_out
from formulae.design.expressions.program import columns_read
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.threads import in_parallel
from formulae.report import Notes, Report, frame_table, progress_bar
from formulae.report.plots.canvas import Axes, footnote
from formulae.report.plots.selection import importance_plot


class Importance(Report):
    """For each column, the rise in error as `importance`, its `se`, and `relative` to the error."""

    def __init__(
        self, frame: pd.DataFrame, measure: str, validation: str, caveats: list[str]
    ) -> None:
        self.caveats = caveats
        self.measure = measure
        title = f"Rise in {measure} when a column is shuffled ({validation}):"
        note = "A column can look unimportant when others carry the same information."
        table = frame_table(frame, title=title, digits=3)
        super().__init__([table, Notes([note, *caveats])], frame.copy)

    def plot(self, top: int = 25, *, ax: "Axes | None" = None) -> "Axes":
        """Bars for the `top` columns, with two standard errors on each side."""
        shown = self.frame.head(whole_number("top", top))
        return footnote(importance_plot(shown, self.measure, ax), self.caveats)


def permutation_importance(
    model: LearnerModel, trials: list[Trial], repeats: int, seed: int
) -> pd.DataFrame:
    """The importance of each column that the model's variables read."""
    task = model.task
    random = np.random.default_rng(seed)
    names = columns_read(model.sample.blueprint.program.variables.values())
    shuffles = [random.permutation(len(task)) for _ in range(repeats)]

    def losses(x: Matrix) -> Array:
        return task.losses(task.pooled(held_out(trials, x)))

    base = losses(task.x)
    rises = np.zeros((len(names), len(task)))
    jobs = [(place, shuffle) for place in range(len(names)) for shuffle in shuffles]
    matrices = (_shuffled(model, names[place], shuffle) for place, shuffle in jobs)
    with progress_bar("Shuffling", len(jobs), enabled=model.progress) as tick:
        for (place, _), found in zip(jobs, in_parallel(losses, matrices, len(task)), strict=True):
            rises[place] += (found - base) / repeats
            tick()
    index = pd.Index(names, name="variable")
    frame = pd.DataFrame([task.mean_and_se(rise) for rise in rises], index, ["importance", "se"])
    relative = frame["importance"] / (task.mean_and_se(base)[0] or np.nan)
    frame = (frame * model.response_units[1] ** 2).assign(relative=relative)
    return frame.sort_values("importance", ascending=False)


def _shuffled(model: LearnerModel, name: str, shuffle: IntArray) -> Matrix:
    """The inputs of the task when a column's values are exchanged among the used rows."""
    observations = model.sample.observations
    blueprint = model.sample.blueprint
    frame = observations.frame
    used = observations.positions[model.order]
    source = np.arange(len(frame))
    source[used] = used[shuffle]
    run = blueprint.run(replace(frame, read={**frame.read, name: frame[name].take(source)}))
    values = dict(observations.values)
    for label, expression in blueprint.program.variables.items():
        if name in columns_read([expression]):
            variable = blueprint.variables[label]
            present, gaps = expression.present_among(run, observations.kept)
            with np.errstate(all="ignore"):
                moved = variable.padded(variable.encode(expression.value(run, present)), gaps)
            # A pairing that never occurs may have no value, as in log(a - b).
            is_valid = np.isfinite(moved) if variable.levels is None else moved >= 0
            if gaps is not None and blueprint.keep_missing:
                is_valid[gaps] = True
            values[label] = np.where(is_valid, moved, values[label])
    rows = replace(observations.rows, design=blueprint.layout.design(values, len(used)))
    return model.matrix(replace(observations, values=values, rows=rows))[model.order]
