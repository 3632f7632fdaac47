"""The test of proportional hazards, and its plot."""

from typing import Any

import numpy as np
import pandas as pd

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


class ProportionalHazards(Report):
    """The score tests, at a fit's `point`, of adding each term and then all, times a scale of time.

    `matrix` turns the likelihood's columns into the design's, and `inverse` whitens those. Sampling
    weights multiply the scores' variance by some `inflation`.
    """

    def __init__(
        self, fit: HasEstimates, point: CoxPoint, matrix: Array, inverse: Array, inflation: float
    ) -> None:
        if not inverse.size:
            raise DataError("The model has no coefficients whose hazards could be proportional.")
        estimates = fit.estimates
        sets = point.likelihood.sets
        scales = failed_before(fit.sample.observations.rows.response, sets.times)
        basis = matrix @ inverse
        covariance = basis @ np.linalg.inv(basis.T @ point.derivatives()[1] @ basis)
        score, mixed = point.derivatives(scales)
        whole = point.derivatives(scales**2)[1]
        remaining = whole - mixed @ covariance @ basis.T @ mixed
        original = estimates.centring.original_columns(matrix)
        spans = {x: original[:, own[estimates.kept[own]]] for x, own in estimates.terms.items()}
        tests = {}
        for label, columns in (spans | {"GLOBAL": basis}).items():
            span = np.linalg.qr(columns).Q
            scale = np.trace(span.T @ whole @ span)
            statistic, df = score_test(score @ span, span.T @ remaining @ span, scale)
            statistic /= inflation
            tests[label] = statistic, df, float(chi2_p_value(statistic, df))
        frame = pd.DataFrame(list(tests.values()), list(tests), ["statistic", "df", "p_value"])
        scaling = covariance @ estimates.centring.to_original(inverse).T
        scaling *= point.likelihood.deaths.sum()
        own = sets.last[sets.events]
        self._fit = fit
        self._residuals = (
            sets.times[own],
            scales[own],
            estimates.coef + point.schoenfeld() @ scaling,
        )
        shown = {"Chisq": frame["statistic"], "Df": frame["df"], "Pr(>Chisq)": frame["p_value"]}
        table = anova_table(list(tests), shown, title="Tests of proportional hazards:")
        notes = ["These tests take events to be independent."] * fit.covariance.is_robust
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
