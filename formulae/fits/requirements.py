"""What a back end may require of its formula, its rows and its options."""

from collections.abc import Collection

from formulae.arguments import whole_number
from formulae.errors import DataError, FormulaError
from formulae.fits.model import Model


def require_plain_terms(model: Model, *, weighted: bool) -> None:
    """Refuse a formula with no terms or with an offset, and weights unless `weighted`."""
    formula = model.sample.blueprint.formula
    if not formula.terms:
        raise FormulaError(f"`{model.backend}` needs at least one variable after the `~`.")
    if formula.offsets:
        problem = f"`{model.backend}` cannot honour an offset."
        raise formula.error(formula.offsets[0], problem, "Write it as an ordinary term.")
    if model.sample.blueprint.weights is not None and not weighted:
        instead = ", or use a method that can, such as fm.forest" if formula.response else ""
        raise ValueError(f"`{model.backend}` cannot honour weights=. Leave them out{instead}.")


def require_at_most(model: Model, max_rows: int, need: str, instead: str) -> None:
    """Refuse more rows than a method that works on every pair of them can bear."""
    if model.sample.nobs > max_rows:
        raise DataError(
            f"`{model.backend}` needs {need} that grows with the square of the number of rows, so "
            f"it takes at most {max_rows:,}, and there are {model.sample.nobs:,}. Use {instead}, "
            f"or a sample: data.sample({max_rows})."
        )


def settle_counts(model: Model, *required: str, optional: Collection[str] = ()) -> None:
    """Make a new model's counts and `seed` the ints that scikit-learn insists on, or refuse."""
    for name in (*required, *(name for name in optional if getattr(model, name) is not None)):
        limits = (0, 2**32 - 1) if name == "seed" else ()
        object.__setattr__(model, name, whole_number(name, getattr(model, name), *limits))
