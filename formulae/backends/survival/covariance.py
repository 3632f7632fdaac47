"""The covariance that Cox's model and Kaplan-Meier's curves take, by R's rule."""

from typing import Any, Literal, TypeAlias

import numpy as np

from formulae.arguments import check_choice
from formulae.core.covariance import Covariance, CovType
from formulae.design.sample import Sample

AutoCovType: TypeAlias = CovType | Literal["auto"]


def chosen_covariance(
    sample: Sample, cov_type: AutoCovType, groups: Any, *further: str
) -> tuple[Covariance, dict[str, Any]]:
    """The covariance, and the options that repeat it. Weights that are no counts make it robust."""
    check_choice("cov_type", cov_type, ("auto", "nonrobust", "HC0", *further, "cluster"))
    is_fractional = (sample.observations.rows.unrepeated.weigh(np.ones(1)) % 1).any()
    if cov_type == "auto":
        cov_type = "HC0" if is_fractional else "nonrobust"
    covariance = Covariance(cov_type, groups)
    return covariance, covariance.options | ({"cov_type": cov_type} if is_fractional else {})
