"""The null model has a constant and the offset, however the fit itself holds its constant."""

import pytest
from support import close

import formulae as fm


@pytest.mark.parametrize("terms", ["hp", "hp | cyl", "1 | cyl", "hp:C(am) | cyl[disp]"])
def test_the_null_deviance_with_an_offset(terms, cars):
    expected = fm.poisson("carb ~ offset(log(wt))", cars).fit().deviance
    fit = fm.poisson(f"carb ~ offset(log(wt)) + {terms}", cars, hierarchy="off").fit()
    close(fit.null_deviance, expected)
