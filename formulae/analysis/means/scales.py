"""The scale on which marginal means are shown: the linear predictor's, or the response's."""

from dataclasses import dataclass

import numpy as np

from formulae.core.estimates import Inference
from formulae.core.protocols import HasEstimates, HasLinearPredictor, supplies
from formulae.core.response_scale import ResponseScale
from formulae.design.expressions.evaluation import Read
from formulae.numerics.arrays import Array
from formulae.numerics.glm.links import LINKS, Link


@dataclass(frozen=True)
class MeanScale:
    """The `name` of the linear predictor's scale, and the `link` and `transform` to be undone."""

    name: str = ""
    link: Link = LINKS["identity"]
    transform: ResponseScale | None = None
    is_reversible: bool = True

    @property
    def ratios(self) -> "MeanScale | None":
        """What turns a difference into a ratio, on the scales where it is one."""
        if (transform := self.transform) is None:
            return MeanScale(link=LINKS["log"]) if self.link.name in ("log", "logit") else None
        is_log = transform.function in ("log", "log2", "log10") and not transform.shift
        return self if is_log and self.link.name == "identity" else None

    def columns(self, found: Inference, margin: Array) -> dict[str, Array]:
        """Estimates with their intervals. The standard error follows by the delta method."""
        columns = found.through(self.link, margin)
        if (transform := self.transform) is None:
            return columns
        with np.errstate(all="ignore"):
            se = columns["se"] * transform.slope(columns["estimate"])
            return {name: se if name == "se" else transform.undo(x) for name, x in columns.items()}

    @property
    def mean_notes(self) -> list[str]:
        """What a table of means says of its scale."""
        if self.link.name != "identity" or self.transform is not None:
            return [f"Means and intervals are transformed back from the {self.name} scale."]
        other = ', not scale="response"' * self.is_reversible
        return [f"Results are on the {self.name} scale{other}."] if self.name else []

    @property
    def pair_notes(self) -> list[str]:
        """What a table of comparisons says of its scale."""
        if self.ratios:
            ratios = "odds ratios" if self.link.name == "logit" else "ratios"
            return [f"Estimates are {ratios}, tested on the {self.name} scale."]
        return [f"Differences are on the {self.name} scale."] if self.name else []


def scale_of(fit: HasEstimates, wanted: str) -> MeanScale:
    """The scale of a fit's linear predictor ("link"), or the way back to its "response"."""
    family = fit.family
    response = fit.blueprint.program.response
    assert response is not None
    link = fit.link if supplies(fit, HasLinearPredictor) else LINKS["identity"]
    # What a formula does to counts or classes defines them, and is no transform to undo.
    is_measured = fit.model.response.levels is None and not (family and family.is_discrete)
    is_transformed = is_measured and not isinstance(response, Read)
    names = [link.name] * (link.name != "identity") + [response.node.text] * is_transformed
    name = " of ".join(names)
    transform = ResponseScale.of(response.node) if is_transformed else None
    is_reversible = transform is not None or not is_transformed or link.name != "identity"
    if wanted == "link":
        return MeanScale(name, is_reversible=is_reversible)
    if not is_reversible:
        raise ValueError(
            f'scale="response" cannot undo `{name}`; it undoes a logarithm or a root of one '
            'column. Use scale="link", and transform the estimates and their intervals.'
        )
    return MeanScale(name if transform else link.name * (link.name != "identity"), link, transform)
