"""The scale on which marginal means are shown: the linear predictor's, or the response's."""

from dataclasses import dataclass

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
        """What turns a difference into a ratio, where it is one. Its name is the kind of ratio."""
        if self.transform is None:
            name = {"log": "ratios", "logit": "odds ratios"}.get(self.link.name)
            return MeanScale(name, LINKS["log"]) if name else None
        found = self.transform.ratios if self.link.name == "identity" else None
        return MeanScale(found[0], transform=found[1]) if found else None

    @property
    def is_undone(self) -> bool:
        """Whether the means are transformed back."""
        return self.link.name != "identity" or self.transform is not None

    def columns(self, found: Inference, margin: Array) -> dict[str, Array]:
        """Estimates with their intervals. The standard error follows by the delta method."""
        columns = found.through(self.link, margin)
        return columns if self.transform is None else self.transform.through(columns)

    @property
    def mean_notes(self) -> list[str]:
        """What a table of means says of its scale."""
        if self.is_undone:
            return [f"Means and intervals are transformed back from the {self.name} scale."]
        other = ', not scale="response"' * self.is_reversible
        return [f"Results are on the {self.name} scale{other}."] if self.name else []

    def comparison_notes(self, ratios: "MeanScale | None") -> list[str]:
        """What a table of comparisons, which may be `ratios`, says of its scale."""
        if ratios:
            return [f"Estimates are {ratios.name}, tested on the {self.name} scale."]
        return [f"Differences are on the {self.name} scale."] if self.name else []


def scale_of(fit: HasEstimates, wanted: str) -> MeanScale:
    """The scale of a fit's linear predictor ("link"), or the way back to its "response"."""
    family = fit.family
    response = fit.blueprint.program.response
    assert response is not None
    link = fit.link if supplies(fit, HasLinearPredictor) else LINKS["identity"]
    # What a formula does to counts or classes defines them, and is no transform to undo.
    is_measured = fit.model.response.levels is None and not (family and family.is_discrete)
    is_measured = is_measured and fit.blueprint.response_kind != "survival" and not fit.conditioning
    is_transformed = is_measured and not isinstance(response, Read)
    names = [link.name] * (link.name != "identity") + [response.node.text] * is_transformed
    name = " of ".join(names)
    transform = ResponseScale.learn(fit.sample) if is_transformed else None
    is_reversible = transform is not None or not is_transformed or link.name != "identity"
    if wanted == "link":
        return MeanScale(name, is_reversible=is_reversible)
    if not is_reversible:
        raise ValueError(
            f'scale="response" cannot undo `{name}`; it undoes monotone functions of one '
            "column, such as logarithms, powers and logits. "
            'Use scale="link", and transform the estimates and their intervals.'
        )
    return MeanScale(name if transform else link.name * (link.name != "identity"), link, transform)
