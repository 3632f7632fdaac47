import numpy as np
import pytest
import scipy.stats
from support import close

import formulae as fm


def test_the_posterior_is_the_prior_times_the_likelihood(cars):
    fit = fm.bayes_ols("mpg ~ 1", cars, prior_mean=15, prior_sd=2, sigma=6).fit()
    prior, posterior, mle = fit.plot_posterior().lines
    x = prior.get_xdata()
    close(prior.get_ydata(), scipy.stats.norm.pdf(x, 15, 2))
    product = prior.get_ydata() * scipy.stats.norm.pdf(cars.mpg.mean(), x, 6 / np.sqrt(32))
    close(posterior.get_ydata(), product / scipy.integrate.trapezoid(product, x), rtol=1e-3)
    close(mle.get_xdata()[0], cars.mpg.mean())


def test_terms_are_drawn_from_a_loaded_fit_with_their_intervals(cars, tmp_path):
    fm.bayes_ols("mpg ~ wt + C(cyl)", cars).fit().save(tmp_path / "fit.json")
    fit = fm.load(tmp_path / "fit.json")
    assert len(fit.plot_posterior().axes) == 4
    assert len(fit.plot_posterior("C(cyl)").axes) == 2
    shaded = fit.plot_posterior("wt", alpha=0.2).collections[0].get_paths()[0].vertices[:, 0]
    close([shaded.min(), shaded.max()], fit.conf_int(0.2).loc["wt"].to_numpy())
    with pytest.raises(ValueError, match="no coefficient or term"):
        fit.plot_posterior("weight")
