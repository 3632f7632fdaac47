"""Errors for wrong calls: they name our keyword for another library's, and none of our classes."""

import inspect
from collections.abc import Callable, Collection, Iterable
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
    "n_jobs": "Leave it out. To use fewer threads, call fm.limit_threads(n).",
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
    "offset exposure subset weights freq_weights": "It is an option of most models' constructors.",
}


def look_up(table: dict[str, str], name: str) -> str:
    """The advice under a key that lists the name."""
    return next((advice for names, advice in table.items() if name in names.split()), "")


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
    return look_up(_WITHOUT_KEYWORD, name) or suggestion(name, options) or fallback


def advising(function: Function, name: str = "") -> Function:
    """A function that answers a wrong call with advice, where Python would name our classes."""

    @wraps(function)
    def call(*given: Any, **options: Any) -> Any:
        try:
            return function(*given, **options)
        except TypeError:
            if fault := _fault(name or function.__name__, function, given, options):
                raise fault from None
            raise

    return cast(Function, call)


def _fault(
    owner: str, function: Any, given: tuple[Any, ...], options: dict[str, Any]
) -> TypeError | None:
    """What is wrong with the arguments of a call, if they are what failed."""
    signature = inspect.signature(function)
    try:
        signature.bind(*given, **options)
    except TypeError as error:
        known = signature.parameters
        takes_all = any(each.kind is each.VAR_KEYWORD for each in known.values())
        if not takes_all and (unknown := [name for name in options if name not in known]):
            return unknown_options(owner, unknown, known)
        return TypeError(f"`{owner}`: {error}.")
    return None


def advise_methods(owner: type, names: Iterable[str]) -> None:
    """Make some of the methods that a class defines answer a wrong call with advice."""
    for name in set(names):
        if inspect.isfunction(member := vars(owner).get(name)) and not name.startswith("_"):
            setattr(owner, name, advising(member))
