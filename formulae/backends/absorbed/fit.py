"""What every fit with absorbed factors has: its effects, and predictions that use them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from formulae.backends.absorbed.joint import JointEstimates, Partialled
from formulae.core.estimates import Estimates
from formulae.core.protocols import Linearisation
from formulae.core.sandwiches import Scores
from formulae.design.expressions.derivatives import Derivatives
from formulae.design.observations import Observations
from formulae.fits.linear_predictor import LinearPredictorFit
from formulae.fits.saving.schema import Record
from formulae.messages import counted, listing
from formulae.numerics.absorbed.basis import Basis, has_basis
from formulae.numerics.absorbed.identification import Identification
from formulae.numerics.absorbed.within import Within, partial_out
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.absorbed import add_effects, dummies
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows
from formulae.numerics.inference.leverage import FULL_LEVERAGE
from formulae.report import Block, Notes, Report, Text, frame_table

_SHOWN_LEVELS = 10
_NEED_COLUMNS = "plot_added_variable", "diagnose", "outlier_test", "durbin_watson", "breusch_pagan"
_NO_COLUMNS = (
    "That needs a column for everything in the model, and absorbed factors have none. "
    "Write them as terms, such as C(firm), with no bar, or see plot() and augment()."
)


@dataclass(frozen=True, eq=False)
class Absorbed:
    """The `effects` beside the centred columns, their `rank`, and each factor's used levels."""

    effects: Array
    rank: int
    n_levels: tuple[int, ...]

    @classmethod
    def of(cls, within: Within, effects: Array) -> "Absorbed":
        """Some effects of the factors that were partialled out."""
        return cls(effects, within.rank, within.equations.n_used)


ABSORBED_KEYS: dict[str, Any] = {
    "absorbed": ("absorbed", Record(Absorbed, "effects", "rank", "n_levels")),
    "identification": (
        "identification",
        Record(Identification, "null_direction", "normalised", "n_references"),
    ),
}


@dataclass(frozen=True, eq=False, repr=False)
class AbsorbedFit(LinearPredictorFit):
    """A fit whose linear predictor is the design's, plus the effects of the `absorbed` factors."""

    absorbed: Absorbed

    public: ClassVar[tuple[str, ...]] = ("fixed_effects",)
    lacks = dict.fromkeys(_NEED_COLUMNS, _NO_COLUMNS)
    max_leverage = math.inf

    def working_of(self, rows: Rows) -> Rows:
        """Rows with the residual and the weights of the last least-squares problem."""
        rows = self.with_effects(self.centre(rows))
        fitted = rows.linear_predictor(self.estimates.centred.coef)
        return replace(rows, response=rows.response - fitted, offset=None)

    def partialled(self) -> Partialled:
        """That problem, with the factors partialled out."""
        working = self.working_of
        within = partial_out(self.sample.rows.map(working))
        residuals = within.residuals(np.zeros(len(self.estimates.coef)))
        scores = Scores(
            lambda rows: residuals(working(rows)),
            nobs=self.nobs,
            df_resid=self.df_resid,
            nested_rank=within.nested_rank,
        )
        return Partialled(within, scores, within.solution.root.inverse)

    def leverages(self, rows: Rows) -> Array | None:
        """Those of the fitted rows, unless they are on Dask or the factors are too wide."""
        if rows is not self.sample.rows or not has_basis(rows):
            return None
        within = partial_out(self.working_of(rows))
        left = within.rows
        assert isinstance(left, Rows)
        squares = Basis.of(left).squared_norms()
        if self.rank:
            squares += left.design.squared_norms(within.solution.root.inverse)
        hat = left.unrepeated.weigh(squares)
        return np.where(hat > FULL_LEVERAGE, 1.0, hat)

    @cached_property
    def identification(self) -> Identification:
        """What the rows leave undetermined about the effects, which go with `params` there."""
        estimates = self.estimates
        effects = self.absorbed.effects
        if estimates.of_centred is not None:
            shift = partial_out(self.sample.rows.map(partial(_centring_shift, estimates)))
            effects = effects + shift.effects_of(np.ones(1))
        source = estimates.centring.source(self.sample.rows)
        return Identification.of(source, effects, estimates.centred.null_direction)

    @property
    def df_model(self) -> int:
        """The number of coefficients and effects estimated, besides the constant."""
        return self.rank + self.absorbed.rank - 1

    @property
    def df_resid(self) -> int:
        """The number of observations less the number of coefficients and effects estimated."""
        return self.nobs - self.rank - self.absorbed.rank

    @property
    def n_parameters(self) -> float:
        """What AIC and BIC charge for."""
        return super().n_parameters + self.absorbed.rank

    def with_effects(self, rows: Rows) -> Rows:
        """Rows whose offset includes their effects."""
        offset = np.zeros(rows.n_rows) if rows.offset is None else rows.offset.copy()
        return replace(rows, offset=add_effects(offset, rows.absorbed, self.absorbed.effects))

    def linear_predictor(self, observations: Observations) -> Array:
        """Each row's prediction on the scale of the link; NaN where it cannot be estimated."""
        rows = self.centre(observations.rows)
        values = self.with_effects(rows).linear_predictor(self.estimates.centred.coef)
        if observations.extrapolated is not None:  # the fitted rows all have estimates
            direction = self.estimates.centred.null_direction
            doubt = np.zeros(rows.n_rows) if direction is None else rows.design @ direction
            add_effects(doubt, rows.absorbed, self.identification.null_direction)
            values[np.abs(doubt) > 1] = np.nan
        return values

    @property
    def centred_estimates(self) -> Estimates:
        """The coefficients and then the effects."""
        own = self.estimates.centred
        direction = own.null_direction
        if direction is None and any(
            x.formula.terms for x in self.blueprint.formula.absorbed_parts
        ):
            direction = np.zeros(len(own.coef))  # a level's slope may have no estimate
        if direction is not None:
            direction = np.concatenate((direction, self.identification.null_direction))
        return JointEstimates(
            own.names,
            np.concatenate((own.coef, self.absorbed.effects)),
            *(own.root, own.scale, own.df, own.kept, direction),
            own=own,
            partialled=self.partialled,
            sigma=math.sqrt(self.noise_variance or self.dispersion),
            covariance=self.covariance,
            sample=self.sample,
        )

    def linearised(self, observations: Observations) -> list[Linearisation]:
        """The linear predictor, whose Jacobian is the design and then the factors' dummies."""
        rows = self.centre(observations.rows)
        jacobian = rows.design.beside(dummies(rows.absorbed))
        return [Linearisation(self.linear_predictor(observations), jacobian)]

    def _slope_jacobian(
        self, observations: Observations, derivatives: Derivatives
    ) -> tuple[Design, IntArray]:
        """The design's derivative, and then that of any absorbed slopes."""
        jacobian, columns = super()._slope_jacobian(observations, derivatives)
        rows = observations.rows
        start = rows.design.n_columns
        for part, factor in zip(self.blueprint.formula.absorbed_parts, rows.absorbed, strict=True):
            layout = self.blueprint.part_layout(part)
            design = layout.design(observations.values, rows.n_rows)
            slopes, moved = layout.derivative(design, derivatives.values)
            for column, numbers in zip(moved, slopes.dense().T, strict=True):
                jacobian = jacobian.beside(dummies([replace(factor, slopes=())]).times(numbers))
                own = start + column * factor.n_levels + np.arange(factor.n_levels)
                columns = np.concatenate((columns, own))
            start += factor.width
        return jacobian, columns

    def fixed_effects(self) -> Report:
        """The effect of each level of each absorbed factor, and any slopes.

        Returns
        -------
        Report
            Its `frame` has an `estimate` for each `factor` and `level`, and its notes say how the
            effects are normalised.

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.ols("mpg ~ wt | cyl", fm.datasets.load("mtcars")).fit()
        >>> fit.fixed_effects().frame.loc["cyl", "estimate"].round(2).to_dict()
        {4: 33.99, 6: 29.74, 8: 27.92}
        """
        blueprint = self.blueprint
        parts = {}
        rest = self.identification.normalised
        for part in blueprint.formula.absorbed_parts:
            label = str(part.groups_label)
            levels = pd.Index(blueprint.part_variables[label].levels or (), tupleize_cols=False)
            for slope in ("", *(f"[{name}]" for name in blueprint.part_layout(part).names[1:])):
                own, rest = np.split(rest, [len(levels)])
                parts[label[1:-1] + slope] = pd.Series(own, levels.astype(object)).dropna()
        frame = pd.concat(parts, names=["factor", "level"]).to_frame("estimate")
        shown = frame.groupby(level="factor", sort=False).head(_SHOWN_LEVELS)
        notes = self._normalisation(len(frame))
        if len(shown) < len(frame):
            notes.append(f"At most {_SHOWN_LEVELS} levels of each are shown; `frame` has them all.")
        rows = shown.set_axis([f"{factor} = {level}" for factor, level in shown.index])
        blocks: list[Block] = [
            frame_table(rows, title="Absorbed effects:"),
            Notes([*notes, *self.caveats]),
        ]
        return Report(blocks, lambda: frame)

    def _normalisation(self, n_effects: int) -> list[str]:
        first, *others = self.absorbed_levels
        notes = [f"The effects of {first} include the constant."]
        n_references = self.identification.n_references
        if n_references > len(others):
            notes.append(
                f"The levels fall into separate sets, and effects compare only within a set. In "
                f"each, the first level of {listing(others)} is zero: {n_references} in all."
            )
        elif others:
            notes.append(f"The first level of {listing(others)} is zero.")
        if (free := n_effects - n_references - self.absorbed.rank) > 0:
            notes.append(
                f"The factors overlap in {counted(free, 'further way')}, so other values would fit "
                "as well. Only predictions are determined."
            )
        return notes

    @property
    def absorbed_levels(self) -> dict[str, int]:
        """The number of levels of each absorbed factor, by its name."""
        parts = self.blueprint.formula.absorbed_parts
        return dict(zip((x.title for x in parts), self.absorbed.n_levels, strict=True))

    def absorbed_text(self) -> Text:
        """The summary's lines on the factors."""
        lines = [f"  {x}: {counted(count, 'level')}" for x, count in self.absorbed_levels.items()]
        return Text(lines, title="Absorbed:")

    def __getstate__(self) -> dict[str, Any]:
        if self.sample.pickle_loses_rows:
            _ = self.identification
        return super().__getstate__()


def _centring_shift(estimates: Estimates, rows: Rows) -> Rows:
    """Rows whose response is what centring moved from the terms into the effects."""
    shift = estimates.centring.columns(rows).design @ estimates.centred.coef
    shift -= rows.design @ estimates.coef
    return replace(rows, design=rows.design.select(np.arange(0)), response=shift, offset=None)
