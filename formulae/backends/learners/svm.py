"""Support vector machines."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Any, ClassVar, Literal, Self, TypeAlias, get_args

import numpy as np
import pandas as pd

from formulae.arguments import check_choice, check_positive
from formulae.backends.learners.fit import LearnerFit
from formulae.backends.learners.model import LearnerModel
from formulae.backends.learners.task import Learner, Task, Tuning, held_out
from formulae.design.inputs import in_memory
from formulae.design.observations import Observations
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import over_new_rows, prepare
from formulae.errors import DataError
from formulae.fits.model import require_at_most, settle_counts
from formulae.numerics.arrays import IntArray
from formulae.numerics.threads import in_parallel, threads_for
from formulae.report.progress import counted_off

Kernel: TypeAlias = Literal["radial", "linear", "polynomial"]

MAX_ROWS = 20_000
TUNING_ROWS = 1_000
COSTS = (0.3, 3.0, 30.0)
GAMMAS = (0.1, 0.5, 2.5, 12.5)  # over the total variance of the inputs
_KERNELS = {"radial": "rbf", "linear": "linear", "polynomial": "poly"}


def svm(
    formula: str,
    data: Any,
    *,
    kernel: Kernel = "radial",
    cost: float | None = None,
    gamma: float | None = None,
    degree: int | None = None,
    epsilon: float | None = None,
    seed: int = 0,
    progress: bool = True,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> "SVMModel":
    """A support vector machine, for up to 20,000 rows.

    A classifier's probabilities are a logistic curve in its decision values, fitted on held-out
    folds (Platt scaling), and its predicted class is the most probable one.

    Parameters
    ----------
    formula, data, seed, progress, weights, freq_weights, missing, hierarchy, functions
        As for `forest`.
    kernel : {"radial", "linear", "polynomial"}
        ``exp(-gamma |u - v|²)``, ``u'v`` or ``(1 + gamma u'v)^degree``, on standardised inputs.
    cost, gamma : float, optional
        The penalty on a row beyond the margin, and the kernel's scale. By default they are
        cross-validated on at most 1,000 rows.
    degree : int, optional
        That of the polynomial kernel; by default 3.
    epsilon : float, optional
        In a regression, the error that costs nothing, in standard deviations of the response; by
        default 0.1.

    Returns
    -------
    SVMModel
        Its `fit()` has `error`, `importance()`, `predict()` and `support_vectors`, and for classes
        `decision_values()`.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.svm("mpg ~ wt + hp", fm.datasets.load("mtcars"), cost=1, gamma=0.5).fit()
    >>> fit.predict({"wt": [3], "hp": [120]}).round(1).tolist()
    [19.6]
    """
    sample = prepare(formula, in_memory(data), weights, missing, hierarchy, functions, freq_weights)
    return SVMModel("svm", sample, seed, progress, kernel, cost, gamma, degree, epsilon)


@dataclass(frozen=True, eq=False, repr=False)
class SVMModel(LearnerModel):
    """A support vector machine that has not been trained yet."""

    kernel: Kernel
    cost: float | None
    gamma: float | None
    degree: int | None
    epsilon: float | None

    trains_on_one_core = True
    min_class_size = 2  # for the folds that fit the probabilities
    constructor = staticmethod(svm)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("kernel", self.kernel, get_args(Kernel))
        settle_counts(self, optional=["degree"])
        for option in ("cost", "gamma", "epsilon"):
            if (value := getattr(self, option)) is not None:
                check_positive(option, value, or_zero=option == "epsilon")
        if self.gamma is not None and self.kernel == "linear":
            raise ValueError("The linear kernel has no gamma=.")
        if self.degree is not None and self.kernel != "polynomial":
            raise ValueError('degree= goes with kernel="polynomial".')
        if self.epsilon is not None and self.n_classes:
            raise ValueError("epsilon= is for a numeric response, and this one has classes.")
        require_at_most(self, MAX_ROWS, "time", "fm.boosting, fm.neural_net or fm.kernel_ridge")
        if self.n_classes:
            self._require_class_sizes(self.class_sizes)

    def _require_class_sizes(self, counts: IntArray) -> None:
        if counts.min() <= self.min_class_size:
            rarest = (self.response.levels or ())[counts.argmin()]
            raise DataError(
                f"`svm` needs {self.min_class_size + 1} distinct rows of each class to fit "
                f"probabilities, and {rarest!r} has {counts.min()}. Merge it, or use fm.forest."
            )

    @property
    def batch_rows(self) -> int:
        """Each row is compared with every support vector."""
        return 2_000

    def fit(self) -> LearnerFit:
        """Tune what was not given, and train on all the rows."""
        task = self.task
        if self.n_classes:
            self._require_class_sizes(np.bincount(task.y[task.originals]))
        with threads_for(task.x.size):
            tuning = self.tune(task, self.folds)
            learner = self.train(task, **tuning.settings)
        remarks: tuple[str, ...] = ()
        if tuning.table is not None and (few := len(task.head(TUNING_ROWS))) < len(task):
            remarks = (f"The settings were tuned on {few:,} random rows.",)
        chosen = {
            "kernel": self.kernel,
            **tuning.settings,
            "support_vectors": len(_machine_of(learner).support_),
        }
        title = "Support vector machine"
        kind = SVMClassifierFit if task.n_classes else SVMFit
        return kind(self, title, learner, chosen, tuning.table, remarks=remarks)

    def tune(self, task: Task, folds: int) -> Tuning:
        """Choose the cost and gamma from a grid, on some of the rows."""
        grid = self._grid(task)
        few = task.head(TUNING_ROWS)
        splits = few.splits(folds)
        if len(grid) == 1 or not splits:
            return Tuning(grid[len(grid) // 2])
        losses = self._losses(grid, few, splits)
        best = grid[int(np.argmin(losses))]
        index = pd.DataFrame(grid).set_index(list(best)).index
        return Tuning(best, self.tuning_table(index, error=losses))

    def train(self, task: Task, **settings: Any) -> Learner:
        """A machine with a `cost` and, unless it is linear, a `gamma`."""
        return self._learner(**settings).trained(task)

    def _grid(self, task: Task) -> list[dict[str, float]]:
        # Kernels of products grow without bound, and at a high cost or gamma take very long.
        is_radial = self.kernel == "radial"
        costs = [self.cost] if self.cost else [c if is_radial else c / 10 for c in COSTS]
        if self.kernel == "linear":
            return [{"cost": cost} for cost in costs]
        variance = float(task.x.var(axis=0, dtype=float).sum()) or 1.0
        shares = GAMMAS if is_radial else GAMMAS[:2]
        gammas = [self.gamma] if self.gamma else [float(f"{g / variance:.3g}") for g in shares]
        return [{"cost": cost, "gamma": gamma} for cost, gamma in product(costs, gammas)]

    def _losses(
        self, grid: list[dict[str, float]], task: Task, splits: list[IntArray]
    ) -> list[float]:
        def loss(settings: dict[str, float]) -> float:
            learner = self._learner(**settings)
            trials = ((learner.trained(task.without(held)), held) for held in splits)
            return task.loss(task.pooled(held_out(trials, task.x)))

        # A machine on a few hundred rows already spends most of its time outside Python.
        losses = in_parallel(loss, grid, 4 * len(task))
        return counted_off(losses, "Tuning", len(grid), enabled=self.progress)

    def _learner(self, cost: float, gamma: float = 1.0) -> Learner:
        from sklearn.calibration import CalibratedClassifierCV
        from sklearn.svm import SVC, SVR

        shape = {"kernel": _KERNELS[self.kernel], "degree": self.degree or 3, "coef0": 1.0}
        if self.n_classes:
            # Unbalanced, a margin ignores a rare class. The calibration restores the true shares.
            machine = SVC(C=cost, gamma=gamma, class_weight="balanced", random_state=0, **shape)
            return _Machine(CalibratedClassifierCV(machine, ensemble=False))
        epsilon = 0.1 if self.epsilon is None else self.epsilon
        return _Machine(SVR(C=cost, gamma=gamma, epsilon=epsilon, **shape))


@dataclass(frozen=True, eq=False, repr=False)
class SVMFit(LearnerFit):
    """A trained support vector machine."""

    public: ClassVar[tuple[str, ...]] = ("support_vectors",)
    lacks: ClassVar[Mapping[str, str]] = {
        **LearnerFit.lacks,
        "decision_values": "A regression has only predictions: see predict().",
    }

    @property
    def support_vectors(self) -> "pd.Series[bool]":
        """Whether each fitted row is a support vector."""
        rows = self.model.order[_machine_of(self.learner).support_]
        marked: pd.Series[bool] = self.sample.per_row(
            lambda _: np.isin(np.arange(len(self.model.order)), rows)
        )
        return marked


@dataclass(frozen=True, eq=False, repr=False)
class SVMClassifierFit(SVMFit):
    """A trained support vector classifier."""

    public = ("decision_values",)
    lacks = LearnerFit.lacks

    def decision_values(self, new: Any = None) -> Any:
        """The decision function, which is 0 on the boundary and ±1 on the margins.

        `predict` goes by the calibrated probabilities, so near the boundary it may disagree.

        Parameters
        ----------
        new : frame or dict of columns, optional
            By default the rows that were fitted.

        Returns
        -------
        Series or DataFrame
            For two classes, values that are positive on the event's side. For more, a column
            such as "a/b" for each pair's machine, which is positive on the side of the first.

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.svm("C(am) ~ wt + hp", fm.datasets.load("mtcars"), kernel="linear").fit()
        >>> (fit.decision_values({"wt": [2, 4], "hp": [100, 100]}) > 0).tolist()
        [True, False]
        """
        machine = copy(_machine_of(self.learner)).set_params(decision_function_shape="ovo")
        pairs = [f"{first}/{second}" for first, second in combinations(self.classes or (), 2)]

        def values(observations: Observations) -> Any:
            found = np.empty((0, len(pairs)))
            if observations.rows.n_rows:
                batches = self.model.batches(self.model.matrix(observations))
                found = np.concatenate([machine.decision_function(x) for x in batches])
            return found.ravel() if len(pairs) == 1 else dict(zip(pairs, found.T, strict=True))

        if new is None:
            return self.sample.per_row(values)
        return over_new_rows(self.blueprint, new, values)


def _machine_of(learner: Learner) -> Any:
    """scikit-learn's SVR, or the SVC within a classifier's calibration."""
    estimator = learner.estimator
    calibrated = getattr(estimator, "calibrated_classifiers_", None)
    return calibrated[0].estimator if calibrated else estimator


class _Machine(Learner):
    """A classifier fits its probabilities on as many folds as its rarest class allows."""

    def trained(self, task: Task) -> Self:
        from sklearn.base import clone
        from sklearn.model_selection import PredefinedSplit

        estimator = clone(self.estimator)
        if task.n_classes:
            count = min(3, task.rarest)
            has_copies = len(task.originals) < len(task)
            estimator.set_params(cv=PredefinedSplit(task.folds(count)) if has_copies else count)
        else:  # SVR has no such parameter, and would draw a seed from the user's global stream
            estimator.random_state = 0
        return replace(self, estimator=estimator.fit(task.x, task.y, task.weights))
