"""Among models that all fit perfectly, rounding errors decide no test and no choice."""

import numpy as np
import pandas as pd
import pytest

import formulae as fm

pytestmark = pytest.mark.filterwarnings("ignore:The fit is perfect")

MODELS = {
    "ols": lambda terms, data: fm.ols(f"y ~ {terms}", data),
    "absorbed": lambda terms, data: fm.ols(f"y ~ {terms} | g", data),
    "gaussian": lambda terms, data: fm.glm(f"y ~ {terms}", data),
    "gamma": lambda terms, data: fm.glm(f"exp(y) ~ {terms}", data, family="gamma", link="log"),
}


@pytest.fixture(params=MODELS)
def fit(request):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 4)), columns=list("abcd"))
    data = data.assign(y=1 + data.a + 2 * data.b, g=np.arange(60) % 6)
    return lambda terms: MODELS[request.param](terms, data).fit()


def test_an_idle_term_has_no_test(fit):
    dropped = fm.drop1(fit("a + b + c")).frame["p_value"]
    assert dropped.isna().tolist() == [True, False, False, True]
    assert fm.add1(fit("a + b"), "c + d").frame["p_value"].isna().all()


@pytest.mark.parametrize("direction", ["both", "forward"])
@pytest.mark.parametrize("criterion", ["aic", "adj_r2", "p_value"])
def test_a_search_keeps_only_the_terms_that_are_needed(fit, criterion, direction):
    chosen = fm.step(fit("a + b + c + d"), direction, criterion)
    assert set(chosen.params.index) - {"Intercept"} == {"a", "b"}
