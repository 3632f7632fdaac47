"""`iv`: two-stage least squares."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from formulae.backends.absorbed.fit import Absorbed
from formulae.backends.instruments import diagnostics
from formulae.backends.instruments.fit import AbsorbedIVFit, IVFit
from formulae.backends.instruments.stages import Stages, endogenous_columns
from formulae.core.convergence import PERFECT_REMARK
from formulae.core.covariance import Covariance, CovType
from formulae.design.absorbed import without_uninformative_levels
from formulae.design.inputs import in_memory
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import prepare
from formulae.errors import DataError, FormulaError, warn
from formulae.fits.model import Model
from formulae.messages import listing

WEAK = 10  # the usual rule of thumb for a first-stage F


def iv(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> "IVModel":
    """A linear model with instrumental variables, to be fitted by two-stage least squares.

    Parameters
    ----------
    formula : str
        ``"y ~ x | d ~ z"`` instruments d by z, and ``"y ~ x | firm + year | d ~ z"`` also absorbs
        two factors. The terms before the bar are their own instruments.
    data : pandas, polars or pyarrow frame, or dict of columns
    weights, freq_weights, missing, hierarchy, functions
        As for `ols`.

    Returns
    -------
    Model
        Call its `fit` method.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.iv("mpg ~ qsec | wt ~ disp + drat", fm.datasets.load("mtcars")).fit()
    >>> fit.params.round(2).to_dict()
    {'Intercept': 19.92, 'wt': -5.08, 'qsec': 0.93}
    """
    arguments = formula, in_memory(data), weights, missing, hierarchy, functions
    sample = prepare(*arguments, freq_weights=freq_weights, takes_parts=IVModel.takes_parts)
    return IVModel("iv", sample)


@dataclass(frozen=True, eq=False, repr=False)
class IVModel(Model):
    """A model with instruments, not fitted yet."""

    takes_frequencies = True
    takes_parts = ("instruments", "absorbed")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_numeric_response("two values coded as 0 and 1")
        formula = self.sample.blueprint.formula
        if not formula.instrumented:
            raise FormulaError(
                "`iv` needs instruments: write y ~ x | d ~ z to instrument d by z. Without any, "
                "use fm.ols."
            )
        if not len(endogenous_columns(self.sample.blueprint)):
            raise DataError("There is nothing to instrument: the factor has only one level.")
        pieces = self.sample.blueprint.layout.pieces
        for piece in (x for x in pieces if x.full and not x.numbers and not formula.has_constant):
            if piece.term in formula.instrumented:
                problem = "Without an intercept, an instrumented factor would hold the constant."
                raise formula.error(piece.term.variables[0], problem, "Keep the intercept.")

    def fit(
        self, cov_type: CovType = "nonrobust", *, groups: Any = None, maxlags: int | None = None
    ) -> IVFit:
        """Fit by two-stage least squares.

        Parameters
        ----------
        cov_type, groups, maxlags
            As for `ols`. The tests of the instruments use the same covariance.
        """
        covariance = Covariance(cov_type, groups, maxlags)
        sample = self.sample
        if sample.blueprint.formula.absorbed_parts:
            sample = without_uninformative_levels(sample)
        stages = Stages.of(sample, covariance)
        estimates, remarks = stages.structural()
        first = diagnostics.first_stage(stages)
        names = [estimates.names[j] for j in stages.endogenous]
        strength = diagnostics.conditional_f(stages) if first[1:] else [first[0].statistic]
        warnings = _weakness(dict(zip(names, strength, strict=True)))
        if redundant := listing(f"`{name}`" for name in stages.redundant):
            warnings.append(
                f"Left out of the instruments, as adding nothing to the others and the rest of "
                f"the model: {redundant}."
            )
        if not stages.rss:
            warnings.append(PERFECT_REMARK)
        for warning in warnings:
            warn(warning)
        tests = *first, diagnostics.wu_hausman(stages), diagnostics.overidentification(stages)
        fields: dict[str, Any] = {
            "rss": stages.rss,
            "tests": tuple(map(tuple, tests)),
            "options": covariance.options,
            "remarks": (*remarks, *warnings),
        }
        if (within := stages.within) is None:
            return IVFit(self, estimates, **fields)
        combination = np.concatenate(
            (-estimates.centred.coef, np.zeros(stages.excluded.n_columns), [1])
        )
        return AbsorbedIVFit(
            self.on(sample),
            estimates,
            absorbed=Absorbed.of(within, within.effects_of(combination)),
            tss_within=float(within.lengths[-1] ** 2),
            **fields,
        )


def _weakness(strength: dict[str, float]) -> list[str]:
    """The warning, if any, that the first-stage F of each instrumented column calls for."""
    weak = {name: f for name, f in strength.items() if not f >= WEAK}
    if not weak:
        return []
    if any(map(math.isnan, weak.values())):
        return [
            "The instruments may be weak: this covariance cannot test them all at once, as when "
            "they outnumber the clusters. Use fewer instruments."
        ]
    which = listing(f"{f:.3g} for `{name}`" for name, f in weak.items())
    is_single = len(strength) == 1
    return [
        f"The instruments are weak: the {'' if is_single else 'conditional '}first-stage F is "
        f"{which}, below {WEAK}. The estimates may be biased, and their tests mislead. Use "
        'conf_int(method="anderson-rubin").'
    ]
