"""Why a fit without coefficients lacks what other fits have, in the form of `Fit.lacks`."""

_COEFFICIENTS = (
    *("params", "bse", "tvalues", "pvalues", "conf_int", "cov_params", "tidy"),
    *("t_test", "f_test", "plot_coefficients"),
)


def without_coefficients(cause: str, effects: str, terms: str) -> dict[str, str]:
    """The reasons that follow from one `cause`, with advice on `effects` and on judging `terms`."""
    no_tests = f"{cause} So no test of a term has a known distribution. {terms}"
    no_errors = f"{cause} So there is no covariance to give an effect its error. {effects}"
    return {
        **dict.fromkeys(_COEFFICIENTS, f"{cause} {effects}"),
        **dict.fromkeys(("anova", "drop1", "add1", "fvalue", "f_pvalue"), no_tests),
        **dict.fromkeys(("emmeans", "emtrends"), no_errors),
        "step": f"{cause} So there is no count of parameters for AIC to charge. {terms}",
        "vif": f"{cause} So there is no variance to inflate. For the collinearity of the "
        "predictors, take fm.vif of a linear model with the same terms.",
    }
