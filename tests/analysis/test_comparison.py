import pytest
from support import close

import formulae as fm


def test_fits_that_are_not_nested_stand_side_by_side(cars):
    fits = [fm.ols(x, cars).fit() for x in ("mpg ~ wt", "mpg ~ hp + C(cyl)")]
    frame = fm.compare(*fits).frame
    assert frame["df"].to_dict() == {"mpg ~ wt": 3, "mpg ~ hp + C(cyl)": 5}
    for name in ("rsquared", "rsquared_adj", "aic", "bic"):
        close(frame[name], [getattr(fit, name) for fit in fits])
    close(frame["delta_aic"], [0, fits[1].aic - fits[0].aic])


def test_back_ends_are_named_when_they_differ(cars):
    frame = fm.compare(fm.logit("am ~ wt", cars).fit(), fm.probit("am ~ wt", cars).fit()).frame
    assert list(frame.index) == ["logit: am ~ wt", "probit: am ~ wt"]
    assert "prsquared" in frame


def test_a_density_is_not_ranked_against_a_probability(cars):
    with pytest.warns(fm.ModelWarning, match="densities"):
        table = fm.compare(fm.ols("carb ~ wt", cars).fit(), fm.poisson("carb ~ wt", cars).fit())
    assert table.frame["delta_aic"].isna().all()


def test_other_rows_or_responses_are_refused(cars):
    fit = fm.ols("mpg ~ wt", cars).fit()
    with pytest.raises(fm.DataError, match="different response"):
        fm.compare(fit, fit.update("log(.) ~ ."))
    with pytest.raises(fm.DataError, match="different rows"):
        fm.compare(fit, fm.ols("mpg ~ wt", cars.iloc[1:]).fit())
    with pytest.raises(TypeError, match=r"call \.fit\(\)"):
        fm.compare(fit, fit.model)
