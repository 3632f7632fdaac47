import numpy as np
import pytest
import scipy
from support import close

import formulae as fm


@pytest.mark.parametrize("formula", ["vs ~ wt + hp", "vs ~ 1"])
def test_two_classes_have_the_profile_of_a_logit(cars, formula):
    found, expected = (
        make(formula, cars, weights="carb").fit().conf_int(method="profile")
        for make in (fm.mnlogit, fm.logit)
    )
    close(found.to_numpy(), expected.to_numpy(), rtol=1e-5)


def test_the_deviance_rises_by_the_critical_value(cars):
    fit = fm.mnlogit("gear ~ wt", cars).fit()

    def deviance(rest, last):
        eta = np.r_[0, 0, rest, last].reshape(3, 2) @ [np.ones(32), cars.wt]
        return -2 * scipy.special.log_softmax(eta, axis=0)[cars.gear - 3, range(32)].sum()

    for end in fit.conf_int(method="profile").iloc[-1]:
        least = scipy.optimize.minimize(deviance, np.zeros(3), args=(end,)).fun
        close(least - fit.deviance, scipy.stats.chi2.ppf(0.95, 1), rtol=1e-5)
