"""The bias of a logit that has a coefficient for each small matched set."""

from formulae.design.blueprint import Blueprint

_MIN_SETS = 10
_SMALL = 10  # trials in a set, from which the bias is about a tenth or less


def matched_remarks(blueprint: Blueprint, n_trials: float) -> list[str]:
    """A warning, if some factor beside other terms has many levels of few trials each."""
    terms = blueprint.formula.terms
    for term in terms if len(terms) > 1 else ():
        count = len(blueprint.layout.columns[term.label]) + 1
        variable = blueprint.variables.get(term.label)
        if variable and variable.levels and _MIN_SETS <= count > n_trials / _SMALL:
            return [
                f"`{term.label}` has {count:,} levels of about {n_trials / count:.2g} observations "
                "each. With a dummy for each small set, the other odds ratios are biased away "
                f"from 1. Use fm.conditional_logit, with strata({term.label}) in its place."
            ]
    return []
