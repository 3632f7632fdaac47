"""The test of proportional hazards, and its plot."""

from typing import Any

import numpy as np
import pandas as pd

from formulae.core.estimates import Estimates
from formulae.core.protocols import HasEstimates
from formulae.errors import DataError
from formulae.messages import listing
from formulae.numerics.arrays import Array
from formulae.numerics.inference.distributions import chi2_p_value
from formulae.numerics.local.lowess import lowess
from formulae.numerics.survival.cox import CoxPoint
from formulae.numerics.survival.curves import failed_before
from formulae.numerics.survival.scores import score_test
from formulae.report import Notes, Report, anova_table
from formulae.report.plots import canvas
from formulae.report.plots.canvas import Axes
from formulae.report.plots.survival import DriftPanel


def _score_tests(
    estimates: Estimates, point: CoxPoint, scales: Array, matrix: Array, basis: Array
) -> pd.DataFrame:
    """The score tests of adding each term, and then all, times each risk set's one of `scales`.

    `matrix` turns the likelihood's columns into the design's, and `basis` spans their estimates.
    """
    if not basis.size:
        raise DataError("The model has no coefficients whose hazards could be proportional.")
    information = basis.T @ point.derivatives()[1] @ basis
    score, mixed = point.derivatives(scales)
    whole = point.derivatives(scales**2)[1]
    remaining = whole - mixed @ basis @ np.linalg.solve(information, basis.T @ mixed)
    spans = {x: matrix[:, own[estimates.kept[own]]] for x, own in estimates.terms.items()}
    rows = {}
    for label, columns in (spans | {"GLOBAL": basis}).items():
        span = np.linalg.qr(columns).Q
        scale = np.trace(span.T @ whole @ span)
        statistic, df = score_test(score @ span, span.T @ remaining @ span, scale)
        rows[label] = statistic, df, float(chi2_p_value(statistic, df))
    return pd.DataFrame(list(rows.values()), list(rows), ["statistic", "df", "p_value"])


class ProportionalHazards(Report):
    """The tests at a fit's `point`. `matrix` makes its design, and `inverse` whitens that."""

    def __init__(self, fit: HasEstimates, point: CoxPoint, matrix: Array, inverse: Array) -> None:
        estimates = fit.estimates
        sets = point.likelihood.sets
        scales = failed_before(fit.sample.observations.rows.response, sets.times)
        basis = matrix @ inverse
        original = estimates.centring.original_columns(matrix)
        frame = _score_tests(estimates, point, scales, original, basis)
        information = basis.T @ point.derivatives()[1] @ basis / point.likelihood.deaths.sum()
        scaling = basis @ np.linalg.solve(information, estimates.centring.to_original(inverse).T)
        own = sets.last[sets.events]
        self._fit = fit
        self._residuals = (
            sets.times[own],
            scales[own],
            estimates.coef + point.schoenfeld() @ scaling,
        )
        columns = {"Chisq": frame["statistic"], "Df": frame["df"], "Pr(>Chisq)": frame["p_value"]}
        table = anova_table(list(frame.index), columns, title="Tests of proportional hazards:")
        notes = ["These tests do not use the robust covariance."] * fit.covariance.is_robust
        super().__init__([table, Notes([*notes, *fit.caveats])], frame.copy)

    def plot(self, coefficients: Any = None, ax: "Axes | None" = None) -> Any:
        """Draw scaled Schoenfeld residuals against time. Their trend is the coefficient's path.

        Parameters
        ----------
        coefficients : str or list of str, optional
            Terms or coefficients; by default all.
        ax : matplotlib Axes, optional
            For one coefficient.

        Returns
        -------
        matplotlib Axes or Figure
        """
        estimates = self._fit.estimates
        places = {name: np.array([j]) for j, name in enumerate(estimates.names)}
        places |= estimates.terms
        names = estimates.names if coefficients is None else np.atleast_1d(coefficients).tolist()
        if unknown := [name for name in names if name not in places]:
            raise DataError(f"The fit has no `{unknown[0]}`. It has {listing(places, 12)}.")
        times, scales, values = self._residuals
        marks = np.unique(np.quantile(times, [0.05, 0.25, 0.5, 0.75, 0.95], method="nearest"))
        ticks = {f"{mark:.4g}": scales[times == mark][0] for mark in marks}
        panels = [
            DriftPanel(
                estimates.names[j],
                (scales, values[:, j]),
                lowess(scales, values[:, j], iterations=0),
                float(estimates.coef[j]),
                ticks,
            )
            for name in names
            for j in places[name]
            if estimates.kept[j]
        ]
        return canvas.footnote(canvas.draw(panels, ax, "coefficients"), self._fit.caveats)
