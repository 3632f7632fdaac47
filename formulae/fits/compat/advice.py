"""What to write in place of the names and keywords of statsmodels, scikit-learn and R."""

import inspect
from collections.abc import Callable, Collection
from functools import wraps
from typing import Any, TypeVar, cast

from formulae.messages import listing, suggestion

Function = TypeVar("Function", bound=Callable[..., Any])

# Their keywords, our keyword, and how its value differs. The first that the function has is meant.
_KEYWORDS = (
    ("n_estimators ntree num_trees n_trees nrounds max_iter num_boost_round", "trees", ""),
    ("max_features mtry", "features", ""),
    ("min_samples_leaf min_samples_split nodesize minbucket min_node_size", "min_leaf", ""),
    ("maxdepth interaction_depth", "max_depth", ""),
    ("max_leaf_nodes num_leaves maxnodes", "leaves", ""),
    ("cp ccp_alpha", "complexity", ", a share of the error at the root"),
    ("shrinkage eta learning_rate_init", "learning_rate", ""),
    ("random_state random_seed rng", "seed", ""),
    ("n_neighbors n_clusters centers", "k", ""),
    ("n_init nstart", "starts", ""),
    ("C", "cost", ""),
    ("hidden_layer_sizes size", "hidden", ""),
    ("max_iter maxit", "epochs", ""),
    ("max_iter maxit", "maxiter", ""),
    ("alpha", "decay", ", whose scale is its own: see the help"),
    ("alpha alphas lambda lambda_ lam s", "penalty", " for the strength, on the help's scale"),
    ("L1_wt", "l1_ratio", ""),
    ("cv nfolds n_splits K", "folds", ""),
    ("n_repeats", "repeats", ""),
    ("R B n_resamples n_boot reps", "draws", ""),
    ("sample_weight weight w", "weights", ""),
    ("sigma", "sd", ""),
    ("frac f", "span", ""),
    ("bw", "bandwidth", ""),
    ("metric affinity", "distance", ""),
    ("method", "linkage", ""),
    ("p0 start_params", "start", ", a dict by name"),
    ("na_action na_rm", "missing", '"drop" or "raise"'),
    ("eval_env", "functions", '{"name": function}'),
    ("verbose trace disp", "progress", "True or False"),
    ("newdata exog X x data", "new", ""),
    ("newdata df", "data", ""),
    ("level conf_level confidence_level", "alpha", ", which is 1 - level: alpha=0.05 for 95%"),
    ("type which linear", "kind", '"response", "link" or "class"'),
    ("type", "scale", '"response" or "link"'),
    ("se_fit return_std", "interval", '"confidence", which also gives `se`'),
    ("typ", "type", ""),
    ("r_matrix", "hypotheses", ""),
    ("specs", "factors", ""),
    ("nvmax", "max_size", ""),
    ("k", "criterion", '"aic" or "bic"'),
    ("model_names", "names", ""),
    ("vcov cov robust", "cov_type", '"HC3", for example'),
    ("cluster clusters", "groups", ""),
)
_WITHOUT_KEYWORD = {
    "fit_intercept hasconst": "For no intercept, end the formula with `- 1`.",
    "n_jobs": "Leave it out: the number of threads is chosen for you.",
    "tol atol rtol start_params solver": "Leave it out: the solver checks its own answer.",
    "maxiter max_iter": "Leave it out. Models that have such a limit take .fit(maxiter=).",
    "class_weight": 'Give each row its weight: weights="w".',
    "contrasts": "Choose them in the formula: C(g, Sum).",
    "drop_cols": "Take terms out in the formula: y ~ . - x.",
    "cov_type cov_kwds": "It is an option of .fit(), where the model has robust errors.",
    "groups": 'For clustered errors, write .fit(cov_type="cluster", groups=...).',
    "family": "For a choice of family, use fm.glm.",
    "alpha penalty C": "For a penalty, use fm.ridge or fm.lasso; for intervals, conf_int(alpha).",
    "scale": 'For an estimated dispersion, give fm.glm family="quasipoisson" or "quasibinomial".',
    "test": "Leave it out: the test follows from the fit.",
    "transform": "Leave it out: new rows always go through the formula.",
    "xname yname title": "For other labels and a title, use fm.regression_table(fit, labels=).",
    "offset exposure subset weights freq_weights": "It is an option of the model's constructor.",
}
# Their attribute, the one that a fit needs for the advice to work, and what to write.
_MEMBERS = (
    ("coef_ coef coefficients fe_params", "params", "fit.params"),
    ("intercept_", "params", 'fit.params["Intercept"]'),
    ("vcov normalized_cov_params", "cov_params", "fit.cov_params()"),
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
    "quantreg QuantReg rq": f"{_LACKING} Quantile regression is in statsmodels.",
    "mixedlm MixedLM lmer glmer gee GEE": f"{_LACKING} For errors that allow for groups, write "
    'fm.ols(formula, data).fit(cov_type="cluster", groups="g").',
    "rlm RLM gls GLS glsar phreg coxph ordinal_gee nominal_gee conditional_logit": _LACKING,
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


def _look_up(table: dict[str, str], name: str) -> str:
    return next((advice for names, advice in table.items() if name in names.split()), "")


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
    return _look_up(_OF_MODELS, name)


def for_package(name: str, public: Collection[str]) -> str:
    """What to write for a function or class of another library, or for a slip."""
    return _look_up(_OF_THE_PACKAGE, name) or suggestion(name, public)


def unknown_options(owner: str, given: Collection[str], known: Collection[str]) -> TypeError:
    """The error for keywords that a function does not take, with advice on each."""
    advice = dict.fromkeys(_for_keyword(name, known) for name in given)
    names = listing(f"`{name}`" for name in given)
    return TypeError(f"`{owner}` takes no option {names}. {' '.join(advice)}")


def _for_keyword(name: str, known: Collection[str]) -> str:
    for theirs, ours, value in _KEYWORDS:
        if ours in known and name.replace(".", "_") in theirs.split():
            return f"For `{name}`, write {ours}={value}."
    options = [each for each in known if each not in ("self", "fit", "fits", "models")]
    fallback = f"It takes {listing(options, most=20) or 'none'}."
    return _look_up(_WITHOUT_KEYWORD, name) or suggestion(name, options) or fallback


def advising(function: Function) -> Function:
    """A function that answers a wrong call with advice, where Python would name our classes."""

    @wraps(function)
    def call(*given: Any, **options: Any) -> Any:
        try:
            return function(*given, **options)
        except TypeError:
            if fault := _fault(function, given, options):
                raise fault from None
            raise

    return cast(Function, call)


def _fault(function: Any, given: tuple[Any, ...], options: dict[str, Any]) -> TypeError | None:
    """What is wrong with the arguments of a call, if they are what failed."""
    signature = inspect.signature(function)
    try:
        signature.bind(*given, **options)
    except TypeError as error:
        known = signature.parameters
        takes_all = any(each.kind is each.VAR_KEYWORD for each in known.values())
        if not takes_all and (unknown := [name for name in options if name not in known]):
            return unknown_options(function.__name__, unknown, known)
        return TypeError(f"`{function.__name__}`: {error}.")
    return None


def advise_methods(owner: Any) -> None:
    """Make the `public` methods that a class of fit defines answer a wrong call with advice."""
    listed = (name for kind in owner.__mro__ for name in vars(kind).get("public", ()))
    for name in {*listed, "save", "predict", "plot", "tidy"}:
        if inspect.isfunction(member := vars(owner).get(name)):
            setattr(owner, name, advising(member))
