"""A refit that starts from the larger model is as good as one that starts afresh."""

import numpy as np
import pandas as pd
import pytest

import formulae as fm
from formulae.errors import muted

DRAWS = {
    ("binomial", "log"): lambda rng, mean: 1.0 * (rng.random(30) < np.minimum(mean / 4, 0.9)),
    ("poisson", "identity"): lambda rng, mean: rng.poisson(mean + 1),
    ("gamma", "identity"): lambda rng, mean: rng.gamma(1, mean),
    ("gaussian", "inverse"): lambda rng, mean: rng.normal(mean),
}


@pytest.mark.parametrize(("family", "link"), DRAWS)
def test_where_the_likelihood_has_an_edge_or_several_peaks(family, link):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame(rng.normal(size=(30, 2)), columns=["a", "b"])
        data["y"] = DRAWS[family, link](rng, np.exp(data["a"] + data["b"] / 2))
        with muted():
            fit = fm.glm("y ~ a + b", data, family=family, link=link).fit()
            afresh = [fit.update(f"~ . - {term}").deviance for term in "ab"]
            found = fm.drop1(fit).frame.loc[["a", "b"], "deviance"]
        assert (found <= np.multiply(afresh, 1 + 1e-4)).all()
