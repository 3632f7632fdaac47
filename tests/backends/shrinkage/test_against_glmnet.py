import numpy as np
import pytest
from support import close, stored

import formulae as fm

ANSWERS = stored(__file__, "glmnet_answers")
each_case = pytest.mark.parametrize("r", ANSWERS.values(), ids=ANSWERS)


def fitted(r, formula=None, **options):
    data = fm.datasets.load(r["data"]).dropna()
    if "folds" in options:
        data["fold"] = np.arange(1, len(data) + 1) % 4
    formula = r["formula"].replace("~ .", "~ . - fold") if "folds" in options else r["formula"]
    shared = {"family": r.get("family", "gaussian"), "weights": r.get("weights")}
    return fm.elastic_net(formula, data, l1_ratio=r["l1_ratio"], **shared, **options).fit()


@each_case
def test_coefficients_with_exact_zeros(r):
    fit = fitted(r, penalty=r["penalty"])
    close(fit.params, r["params"], rtol=1e-6, atol=0)
    close(fit.deviance_explained, r["deviance_explained"], rtol=1e-6)


@each_case
@pytest.mark.filterwarnings("ignore:The cross-validated error was still falling")
def test_cross_validation_on_the_same_folds(r):
    fit = fitted(r, penalty=r["grid"], folds="fold")
    rtol = 1e-4 if "family" in r else 1e-7
    close(fit.cv["error"], r["error"], rtol=rtol)
    close(fit.cv["se"], r["se"], rtol=10 * rtol)
    close(fit.penalty, r["min"])
    close(fitted(r, penalty=r["grid"], folds="fold", rule="1se").penalty, r["one_se"])


@pytest.mark.parametrize("name", [name for name, r in ANSWERS.items() if r["l1_ratio"]])
def test_the_path_starts_where_the_first_column_would_enter(name):
    cv = fitted(ANSWERS[name]).cv
    close(cv.index[0], ANSWERS[name]["largest"], rtol=1e-6)
    assert len(cv) == 100
    assert cv["nonzero"].iloc[0] == 0 < cv["nonzero"].iloc[1]
