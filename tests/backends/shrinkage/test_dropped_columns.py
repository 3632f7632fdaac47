import pickle

import dask.dataframe as dd
import numpy as np
import pytest
from support import close

import formulae as fm

STORES = fm.datasets.load("Carseats")
DROPPED = ["Urban", "Population", "Education"]
RIGHT = "Price + Advertising + Urban + log(Population) + poly(Education, 2)"
CHANGES = {
    "absent": lambda x: x.drop(columns=DROPPED),
    "missing": lambda x: x.assign(**dict.fromkeys(DROPPED, np.nan)),
    "unseen": lambda x: x.assign(Urban="Perhaps", Population=-1, Education=1e9),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize(
    ("left", "family", "penalty"),
    [("Sales", "gaussian", 0.4), ("US", "binomial", 0.1), ("US", "multinomial", 0.1)],
)
def test_new_rows_need_only_what_was_kept(change, left, family, penalty, tmp_path):
    fit = fm.lasso(f"{left} ~ {RIGHT}", STORES, family=family, penalty=penalty).fit()
    assert {"Advertising"} <= set(fit.selected) <= {"Price", "Advertising"}
    new = change(STORES)
    fit.save(tmp_path / "fit.json")
    for each in (fit, fm.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        close(each.predict(new), fit.fittedvalues)
    close(fit.predict(dd.from_pandas(new, npartitions=2)).compute(), fit.fittedvalues)
    assert str(fit.score(new)) == str(fit.score(STORES))
    if fit.classes:
        close(fit.auc(new), fit.auc())


def test_a_column_of_a_kept_interaction_is_still_needed():
    fit = fm.lasso("Sales ~ Price * Urban", STORES, penalty=9, unpenalised="Price:Urban").fit()
    assert fit.selected == ["Price:Urban"]
    assert np.isnan(fit.predict({"Price": [np.nan], "Urban": ["Yes"]})).all()
    with pytest.raises(fm.DataError, match="Urban"):
        fit.predict({"Price": [100]})
    with pytest.raises(fm.DataError, match="Perhaps"):
        fit.predict({"Price": [100], "Urban": ["Perhaps"]})


def test_a_fit_that_kept_nothing_predicts_the_mean():
    fit = fm.lasso("Sales ~ Price + Urban", STORES, penalty=9).fit()
    close(fit.predict({"other": [1, 2]}), [STORES["Sales"].mean()] * 2)
