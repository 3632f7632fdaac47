"""A formula's random terms, gathered by grouping factor, and their effects once fitted."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import scipy

from formulae.design.blueprint import Blueprint
from formulae.design.inputs import MAX_VALUES
from formulae.design.observations import Observations
from formulae.design.sample import Sample
from formulae.design.terms.variables import UNSEEN
from formulae.errors import DataError, FormulaError
from formulae.formula.terms import Part
from formulae.messages import listing
from formulae.numerics.arrays import Array, BoolArray, IntArray
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows
from formulae.numerics.linear.least_squares import centred_least_squares
from formulae.numerics.linear.triangular import norms
from formulae.numerics.mixed.factorisation import Factorisation
from formulae.numerics.mixed.linear import VarianceParameters
from formulae.numerics.mixed.structure import Grouped, Structure

MAX_EFFECTS = 20  # for each level of one factor
_PREVIEW = 2_000  # rows, which are enough to standardise by
_ZERO = 1e-12  # the share of a block's greatest variance below which another is rounding


@dataclass(frozen=True, eq=False)
class RandomTerm:
    """The random effects of one grouping factor, which has a `label` among the variables.

    Effects are correlated if they are in the same one of the `blocks`. Solvers see the columns
    times `basis`, which are orthonormal within a block, so that units and origins do not matter.
    """

    label: str
    n_levels: int
    names: tuple[str, ...]
    blocks: IntArray
    basis: Array

    @property
    def group(self) -> str:
        """The factor's name in tables."""
        return self.label[1:-1]

    @property
    def members(self) -> list[IntArray]:
        """The places of each block's effects."""
        return [np.flatnonzero(self.blocks == block) for block in np.unique(self.blocks)]

    @property
    def n_parameters(self) -> int:
        """The number of variances and covariances."""
        return int(np.tril(self.blocks[:, None] == self.blocks).sum())

    def grouped(self, blueprint: Blueprint, observations: Observations) -> Grouped:
        """Its part of Z on some rows. Rows that name no group have neither a level nor columns."""
        count = observations.rows.n_rows
        if self.label not in observations.values:
            codes = np.full(count, UNSEEN)
            return Grouped(codes, self.n_levels, np.zeros((len(self.names), count)))
        parts = (x for x in blueprint.formula.parts if x.groups_label == self.label)
        design = reduce(Design.beside, (_design(blueprint, x, observations) for x in parts))
        codes = observations.values[self.label].astype(np.intp)
        return Grouped(codes, self.n_levels, self.basis.T @ design.dense().T)


@dataclass(frozen=True, eq=False)
class RandomEffects:
    """A fitted term, in its standardised basis. The level is the last axis of each array.

    Attributes
    ----------
    covariance
        That of a level's effects in the population.
    modes, conditional
        Each level's conditional modes, and their covariance if the coefficients were known.
    shifts
        How far the modes fall for a step along each column of the coefficients' covariance root.
    """

    term: RandomTerm
    covariance: Array
    modes: Array
    conditional: Array
    shifts: Array

    @property
    def written_covariance(self) -> Array:
        """The covariance of the effects as the formula has them."""
        return self.term.basis @ self.covariance @ self.term.basis.T

    def variances(self, part: Grouped) -> Array:
        """The conditional variance of each row's effects; for a new level, the population's."""
        blocks = np.dstack((self.conditional, self.covariance))[..., part.codes]
        variances: Array = np.einsum("ai,abi,bi->i", part.columns, blocks, part.columns)
        return variances


def random_terms(sample: Sample) -> tuple[RandomTerm, ...]:
    """The random terms of a sample's formula, those with the most levels first."""
    blueprint = sample.blueprint
    parts = [part for part in blueprint.formula.parts if part.kind == "random"]
    if not parts:
        raise FormulaError(
            "A mixed model needs a random term, such as + (1 | g). Without one, use fm.ols or "
            "fm.glm."
        )
    terms = []
    for label in sorted(blueprint.formula.random_groups):
        own = [part for part in parts if part.groups_label == label]
        n_levels = len(blueprint.part_variables[label].levels or ())
        if n_levels < 2:
            raise DataError(
                f"`{label[1:-1]}` has one level, which cannot show a variance between levels. "
                f"Leave out ({own[0].node.text})."
            )
        names = tuple(name for part in own for name in blueprint.part_layout(part).names)
        if len(names) > MAX_EFFECTS:
            raise DataError(
                f"Each level of `{label[1:-1]}` has {len(names)} random effects, and the limit is "
                f"{MAX_EFFECTS}. For a factor f with many levels, write (1 | {label[1:-1]}:f)."
            )
        bases = [basis for part in own for basis in _bases(sample, part)]
        blocks = np.arange(len(bases)).repeat([len(basis) for basis in bases])
        terms.append(RandomTerm(label, n_levels, names, blocks, scipy.linalg.block_diag(*bases)))
    size = sum(term.n_levels * len(term.names) for term in terms)
    width = len(blueprint.layout.names)
    if (count := (size + width) * width * sum(x.n_parameters for x in terms)) > MAX_VALUES:
        raise DataError(
            f"{size:,} random effects and {width:,} fixed columns need {count:,} values at once, "
            f"and the limit is {MAX_VALUES:,}. For a factor f with many levels, write (1 | f)."
        )
    return tuple(sorted(terms, key=lambda term: -term.n_levels))


def _design(blueprint: Blueprint, part: Part, observations: Observations) -> Design:
    return blueprint.part_layout(part).design(observations.values, observations.rows.n_rows)


def _bases(sample: Sample, part: Part) -> list[Array]:
    """For each block of a part's effects, the basis in which its columns are orthonormal."""
    if not part.formula.terms:
        return [np.ones((1, 1))]
    blueprint = sample.blueprint

    def columns(size: int) -> Rows:
        def some(observations: Observations) -> list[Array]:
            rows = Rows(_design(blueprint, part, observations), observations.rows.response)
            return [rows.preview(size).design.dense()]

        matrix = np.vstack(sample.total(some))
        return Rows(Design.of(matrix), np.zeros(len(matrix)))

    for size in (_PREVIEW, sample.nobs):
        rows = columns(size)
        root = centred_least_squares(rows).root
        if root.kept.all():
            break
    else:
        aliased = np.array(blueprint.part_layout(part).names)[~root.kept].tolist()
        raise DataError(
            f"In ({part.node.text}), {listing(aliased)} is zero or a combination of the earlier "
            "effects, so it has no variance of its own. Leave it out."
        )
    scale = np.sqrt(rows.n_rows)
    if part.correlated:
        return [root.inverse * scale]
    return [*(scale / norms(root.matrix))[:, None, None]]


def structure_of(
    terms: Sequence[RandomTerm], blueprint: Blueprint, observations: Observations
) -> Structure:
    """Z, on rows that were fitted."""
    return Structure([term.grouped(blueprint, observations) for term in terms])


def check_identified(
    terms: Sequence[RandomTerm], parameters: VarianceParameters, flat: BoolArray
) -> None:
    """Refuse variances that could change without changing the likelihood."""
    if flat.any():
        entries = (parameters.entries[j] for j in np.flatnonzero(flat))
        names = {f"{terms[f].names[a]} by `{terms[f].group}`": None for f, a, _ in entries}
        raise DataError(
            f"The variance of {listing(names, last='and')} cannot be told from the other terms or "
            "the noise. That is so if a factor is also a fixed term, if two factors group the rows "
            "alike, or if a slope does not vary within groups. Leave out such a term."
        )


def fitted_effects(
    terms: Sequence[RandomTerm],
    factorisation: Factorisation,
    modes: Array,
    against: Array,
    dispersion: float = 1.0,
) -> tuple[RandomEffects, ...]:
    """The terms at an optimum, whose covariances are given in units of the `dispersion`.

    `against` is `root' X'WZ`, for a root of the covariance of the coefficients.
    """
    structure = factorisation.structure
    by_term = zip(
        terms,
        factorisation.covariances,
        structure.split(modes),
        factorisation.level_covariances(),
        structure.split(factorisation.solve(against)),
        strict=True,
    )
    found = []
    for term, covariance, own, conditional, shifts in by_term:
        varies = covariance.diagonal() > 0
        conditional = dispersion * conditional * np.outer(varies, varies)[..., None]
        own = np.where(varies[:, None], own, 0.0)
        found.append(RandomEffects(term, dispersion * covariance, own, conditional, shifts))
    return tuple(found)


def boundary_remarks(random: Sequence[RandomEffects]) -> tuple[str, ...]:
    """A sentence for each block of effects whose covariance is singular."""
    remarks = []
    for effects in random:
        term = effects.term
        for own in term.members:
            variances = np.linalg.eigvalsh(effects.covariance[np.ix_(own, own)])
            rank = np.count_nonzero(variances > _ZERO * variances[-1])
            if rank == len(own):
                continue
            names = f"{listing([term.names[j] for j in own], last='and')} by `{term.group}`"
            if rank == 0:
                finding = f"The variance of {names} is estimated as zero"
            elif len(own) == 2:
                sign = np.sign(effects.written_covariance[own[0], own[1]])
                finding = f"The correlation of {names} is estimated as {sign:+.0f}"
            else:
                finding = f"The covariance of {names} is estimated to have a rank of only {rank}"
            remarks.append(
                f"{finding}, on the boundary: the data show no more variation than that."
            )
    return tuple(remarks)
