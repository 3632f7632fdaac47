"""The centring of a design beside absorbed factors, whose effects take the intercept's place."""

from dataclasses import replace

from formulae.numerics.data.design import Design, Subterm
from formulae.numerics.data.rows import RowSource
from formulae.numerics.linear.centring import UNCENTRED, Centring, centre_of, centring_of


def absorbed_centring(source: RowSource) -> Centring:
    """The centring that some rows call for. It shifts the linear predictor by a constant."""
    design = source.preview(256).design
    if not any(centre_of(x)[1] for subterm in design.subterms for x in subterm.numbers):
        return UNCENTRED
    width = design.n_columns
    whole = design.beside(Design.ones(design.n_rows))
    found = centring_of(whole)
    if not found.steps:
        found = centring_of(_setting_apart(whole))
    if found.coarseness is None:
        return UNCENTRED
    steps = tuple(
        (lower[lower < width], own[lower < width], values[lower < width])
        for lower, own, values in found.steps
    )
    return Centring(found.centres[:-1], steps, found.coarseness[:-1])


def centred(source: RowSource) -> RowSource:
    """The rows with that centring, for work that needs only their span."""
    return absorbed_centring(source).source(source)


def _setting_apart(design: Design) -> Design:
    """The design in which a variable counts as another one wherever its margin is not a subterm.

    In `t:x + t:treat`, t can be centred in the first term although the factors absorb `treat`.
    """
    present = {(frozenset(map(id, own.numbers)), id(own.cells)) for own in design.subterms}

    def apart(subterm: Subterm) -> Subterm:
        whole = frozenset(map(id, subterm.numbers))
        numbers = (
            x.view()
            if centre_of(x)[1] and (whole - {id(x)}, id(subterm.cells)) not in present
            else x
            for x in subterm.numbers
        )
        return replace(subterm, numbers=tuple(numbers))

    return replace(design, subterms=tuple(map(apart, design.subterms)))
