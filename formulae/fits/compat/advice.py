"""What to write in place of the attributes and classes of statsmodels, scikit-learn and R."""

from collections.abc import Collection

from formulae.keywords import look_up
from formulae.messages import suggestion

# Their attribute, the one that a fit needs for the advice to work, and what to write.
_MEMBERS = (
    ("coef_ coef coefficients fe_params", "params", "fit.params"),
    ("intercept_", "params", 'fit.params["Intercept"]'),
    ("vcov", "cov_params", "fit.cov_params()"),
    ("normalized_cov_params", "solution", "fit.model.fit().cov_params() / fit.scale"),
    ("resid_dev", "resid_deviance", "fit.resid_deviance"),
    ("centered_tss", "rss", "fit.ess + fit.ssr"),
    ("confint", "conf_int", "fit.conf_int()"),
    ("summary2", "tidy", "fit.summary(), or fit.tidy() for the table as a frame"),
    ("predict_proba", "classes", 'fit.predict(new), and for labels kind="class"'),
    ("decision_function", "linear_predictor", 'fit.predict(new, kind="link")'),
    ("fitted fitted_values", "fittedvalues", "fit.fittedvalues"),
    ("r_squared r2", "rsquared", "fit.rsquared"),
    ("adj_r_squared", "rsquared_adj", "fit.rsquared_adj"),
    ("logLik loglik", "llf", "fit.llf"),
    ("AIC BIC bic_llf", "aic", "fit.aic or fit.bic"),
    ("pseudo_rsquared", "prsquared", "fit.prsquared, which is McFadden's"),
    ("classes_", "classes", "fit.classes"),
    ("feature_importances_", "importance", "fit.importance()"),
    ("oob_score_", "error", "fit.error"),
    ("alpha_ lambda_min", "penalty", "fit.penalty"),
    ("labels_", "labels", "fit.labels"),
    ("cluster_centers_", "centers", "fit.centers"),
    ("inertia_", "wcss", "fit.wcss"),
    ("n_iter_ mle_retvals", "iterations", "fit.iterations and fit.converged"),
    ("feature_names_in_", "terms", "fit.terms"),
    ("outlier_test", "solution", "fm.outliers(fit)"),
    ("condition_number eigenvals", "bse", "fm.vif(fit)"),
    ("t_test_pairwise", "bse", 'fm.emmeans(fit, "g").pairs()'),
    ("wald_test_terms", "bse", "fm.anova(fit, type=3)"),
    ("compare_lr_test compare_lm_test", "bse", "fm.anova(smaller, fit)"),
    ("remove_data", "params", "fit.save(path), which keeps no rows"),
)
_OF_MODELS = {
    "fit_regularized": "Use fm.lasso, fm.ridge or fm.elastic_net, with penalty=.",
    "exog": "Write fm.design_matrix(formula, data).frame.",
    "exog_names": "Write list(fm.design_matrix(formula, data).frame).",
    "endog endog_names data": "Take the response from your data, at fit.fittedvalues.index.",
    "get_params set_params": "For scikit-learn's interface, use fm.Estimator(formula, backend).",
}
_LACKING = "That model is not implemented."
_OF_THE_PACKAGE = {
    "QuantReg rq": 'Write fm.quantreg("y ~ x", data, q=0.5).',
    "OrderedModel polr clm": 'Write fm.ordinal("y ~ x", data).',
    "ZeroInflatedPoisson zeroinfl": 'Write fm.zeroinflated("y ~ x", data, zero="~ z").',
    "BetaModel": 'Write fm.betareg("y ~ x", data).',
    "RLM": 'Write fm.rlm("y ~ x", data).',
    "MixedLM lmer lme": 'Write fm.mixedlm("y ~ x + (1 | g)", data).',
    "glmer glmmTMB": 'Write fm.mixedglm("y ~ x + (1 | g)", data, family="binomial").',
    "phreg PHReg": 'Write fm.coxph("Surv(time, status) ~ x", data).',
    "survfit SurvfuncRight": 'Write fm.kaplan_meier("Surv(time, status) ~ g", data).',
    "clogit ConditionalLogit": 'Write fm.conditional_logit("y ~ x + strata(g)", data).',
    "ordinal_gee nominal_gee": _LACKING,
    "GEE geeglm": 'Write fm.gee("y ~ x", data, groups="g").',
    "GLS GLSAR glsar": 'For autoregressive errors, write fm.gls("y ~ x", data, time="t").',
    "OLS lm LinearRegression": 'Write fm.ols("y ~ x", data).',
    "WLS": 'Write fm.wls("y ~ x", data, weights="w").',
    "GLM": 'Write fm.glm("y ~ x", data, family=...).',
    "Logit LogisticRegression": 'Write fm.logit("y ~ x", data).',
    "Probit": 'Write fm.probit("y ~ x", data).',
    "Poisson": 'Write fm.poisson("y ~ x", data).',
    "MNLogit multinom": 'Write fm.mnlogit("y ~ x", data).',
    "NegativeBinomial glm_nb": 'Write fm.negativebinomial("y ~ x", data).',
    "GLMGam glmgam": 'Write fm.gam("y ~ s(x)", data).',
    "glmnet Lasso Ridge ElasticNet": "Use fm.lasso, fm.ridge or fm.elastic_net.",
    "RandomForestRegressor RandomForestClassifier randomForest random_forest": "Use fm.forest.",
    "lowess nonparametric": "Use fm.loess or fm.kernel_smooth.",
    "add_constant": "A formula has an intercept unless it ends with `- 1`.",
    "dmatrix dmatrices": "Write fm.design_matrix(formula, data).frame.",
    "formula api": "The models are at the top: fm.ols(formula, data).",
    "stats": "Its tests take a fit: fm.anova_lm, fm.breusch_pagan, fm.durbin_watson, fm.vif.",
    "graphics qqplot": "A fit draws itself: fit.plot(), fit.plot_added_variable().",
    "het_breuschpagan het_white bptest": "Write fm.breusch_pagan(fit).",
    "jarque_bera omni_normtest": "Write fm.normality(fit).",
    "linear_reset": "Write fm.reset(fit).",
    "variance_inflation_factor": "Write fm.vif(fit).",
    "pairwise_tukeyhsd TukeyHSD": 'Write fm.emmeans(fit, "g").pairs().',
    "summary_col stargazer": "Write fm.regression_table(first, second).",
    "cross_val_score": "Write fm.cross_validate(fit).",
}
_BY_MEMBER = {name: (needed, line) for names, needed, line in _MEMBERS for name in names.split()}


def for_member(fit: object, name: str) -> str:
    """What to write for an attribute of another library's fits, if this fit has its like."""
    if name not in _BY_MEMBER:
        return ""
    needed, line = _BY_MEMBER[name]
    return f"Write {line}." if getattr(fit, needed, None) is not None else "See fit.summary()."


def for_model(name: str) -> str:
    """What to write for an attribute of another library's models."""
    if name in _BY_MEMBER:
        return f"Call .fit() first, and on its result write {_BY_MEMBER[name][1]}."
    return look_up(_OF_MODELS, name)


def for_package(name: str, public: Collection[str]) -> str:
    """What to write for a function or class of another library, or for a slip."""
    return look_up(_OF_THE_PACKAGE, name) or suggestion(name, public)
