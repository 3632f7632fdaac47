"""What the solvers' own messages advise works."""

import numpy as np
import pytest

import formulae as fm

X = np.linspace(-1, 1, 20)
DATA = {"x": X, "y": np.arange(20) % 3 + 1}


def poisson(formula, link):
    return fm.glm(formula, DATA, family="poisson", link=link).fit()


@pytest.mark.parametrize(("formula", "link"), [("y ~ x", "identity"), ("y ~ 0 + x", "log")])
def test_an_intercept_or_another_link_keeps_the_means_in_range(formula, link):
    with pytest.raises(fm.DataError, match="Add an intercept, or use another link"):
        poisson("y ~ 0 + x", "identity")
    assert poisson(formula, link).converged


def test_the_suggested_alpha_gives_the_interval_that_was_meant():
    fit = fm.ols("y ~ x", DATA).fit()
    with pytest.warns(fm.ModelWarning, match="For 95%, write alpha=0.05"):
        fit.conf_int(alpha=0.95)
    assert fit.conf_int(alpha=0.05).equals(fit.conf_int())
