"""Feed-forward neural networks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeAlias, get_args

import numpy as np
import pandas as pd

from formulae.arguments import check_choice, check_positive, whole_number
from formulae.backends.learners.fit import LearnerFit
from formulae.backends.learners.model import LearnerModel
from formulae.backends.learners.task import Learner, Matrix, Task, Tuning, held_out
from formulae.design.inputs import in_memory
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import prepare
from formulae.errors import warn
from formulae.fits.model import settle_counts
from formulae.numerics.threads import threads_for
from formulae.report import progress_bar
from formulae.report.plots.canvas import Axes

Activation: TypeAlias = Literal["relu", "tanh", "logistic"]

MAX_ROUNDS = 300
PATIENCE = 10  # rounds without a gain that end the training
MIN_GAIN = 2e-3  # of the held-out loss, plus a hundredth of the loss before training
_STEPS_PER_ROUND = 10  # on few rows, a round of so many steps takes several epochs
_CURVE_ROWS = 2_000  # that the training curve is measured on


def neural_net(
    formula: str,
    data: Any,
    *,
    hidden: int | Sequence[int] = (32, 32),
    activation: Activation = "relu",
    decay: float = 1.0,
    learning_rate: float = 0.005,
    epochs: int | None = None,
    seed: int = 0,
    progress: bool = True,
    weights: None = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> "NetworkModel":
    """A feed-forward network, trained by Adam until its out-of-sample error stops falling.

    Parameters
    ----------
    formula, data, seed, progress, freq_weights, missing, hierarchy, functions
        As for `forest`. `weights` are refused.
    hidden : int or sequence of int
        The units in each hidden layer.
    activation : {"relu", "tanh", "logistic"}
    decay : float
        Half this times the sum of the squared connection weights is added to the total loss.
    learning_rate : float
    epochs : int, optional
        The passes over the rows. By default, the number with the least out-of-sample error.

    Returns
    -------
    NetworkModel
        Its `fit()` has `loss_curve`, `error`, `importance()` and `predict()`.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.neural_net("mpg ~ wt + hp", fm.datasets.load("mtcars"), epochs=100).fit()
    >>> list(fit.loss_curve), int(fit.loss_curve.index[-1])
    (['error', 'training'], 100)
    """
    sample = prepare(formula, in_memory(data), weights, missing, hierarchy, functions, freq_weights)
    layers = tuple(whole_number("hidden", units) for units in np.ravel(hidden).tolist())
    return NetworkModel(
        "neural_net", sample, seed, progress, layers, activation, decay, learning_rate, epochs
    )


@dataclass(frozen=True, eq=False)
class Network(Learner):
    """A network that trains in `rounds`, each of so many epochs."""

    rounds: tuple[int, ...] = ()

    def trained(self, task: Task, tick: Callable[[], None] = lambda: None) -> Self:
        """A network with these settings, trained afresh for all its rounds."""
        network = self.untrained()
        for epochs in self.rounds:
            network.train(task, epochs)
            tick()
        return network

    def untrained(self) -> Self:
        """A network with these settings and no connections yet."""
        from sklearn.base import clone

        return replace(self, estimator=clone(self.estimator))

    def train(self, task: Task, epochs: int) -> None:
        """Go on for some epochs, in one call, since a call costs as much as several steps."""
        x, y = (np.concatenate([each] * epochs) for each in (task.x, task.y))
        classes = {"classes": np.arange(task.n_classes)} if task.n_classes else {}
        self.estimator.batch_size = min(self.estimator.batch_size, len(y))
        finished = len(getattr(self.estimator, "loss_curve_", ()))
        # scikit-learn turns Ctrl-C into a warning, which the filters may turn into an error.
        try:
            with np.errstate(over="raise"):
                self.estimator.partial_fit(x, y, **classes)
        except FloatingPointError as error:
            raise ValueError("The network's training diverged. Lower learning_rate=.") from error
        except UserWarning as warning:
            if not isinstance(warning.__context__, KeyboardInterrupt):
                raise
        if len(self.estimator.loss_curve_) == finished:
            raise KeyboardInterrupt

    def inputs(self, x: Matrix) -> Matrix:
        """In float32, a row's prediction would depend a little on the rows beside it."""
        return x.astype(float)


@dataclass(frozen=True, eq=False, repr=False)
class NetworkModel(LearnerModel):
    """A network that has not been trained yet."""

    hidden: tuple[int, ...]
    activation: Activation
    decay: float
    learning_rate: float
    epochs: int | None

    takes_weights = False
    constructor = staticmethod(neural_net)

    def __post_init__(self) -> None:
        super().__post_init__()
        settle_counts(self, optional=["epochs"])
        check_choice("activation", self.activation, get_args(Activation))
        check_positive("decay", self.decay, or_zero=True)
        check_positive("learning_rate", self.learning_rate)

    def fit(self) -> "NetworkFit":
        """Choose the number of epochs on held-out rows, and train so long on all the rows."""
        task = self.task
        with threads_for(0):  # the products of one batch are too small to share out
            tuning = self.tune(task, self.folds)
            learner = self.train(task, **tuning.settings)
            curve = self.loss_curve(task, self.folds) if tuning.table is None else tuning.table
        remarks = []
        if self.epochs is None and len(curve) == MAX_ROUNDS:
            epochs = tuning.settings["epochs"]
            remarks.append(f"The error still fell at {epochs} epochs. Give more, as epochs=.")
            warn(remarks[-1])
        names = ("hidden", "activation", "decay", "learning_rate")
        chosen = {name: getattr(self, name) for name in names} | tuning.settings
        title = "Neural network"
        return NetworkFit(self, title, learner, chosen, curve, remarks=tuple(remarks))

    def tune(self, task: Task, folds: int) -> Tuning:
        """Choose the number of epochs."""
        if self.epochs is not None:
            return Tuning({"epochs": self.epochs})
        curve = self.loss_curve(task, folds)
        return Tuning({"epochs": int(curve.index[int(curve["error"].argmin())])}, curve)

    def train(self, task: Task, **settings: Any) -> Network:
        """A network that has been trained for some `epochs`."""
        network = self._network(task, settings["epochs"])
        with progress_bar("Training", len(network.rounds), enabled=self.progress) as tick:
            return network.trained(task, tick)

    def _network(self, task: Task, epochs: int | None) -> Network:
        from sklearn.neural_network import MLPClassifier, MLPRegressor

        batch = min(len(task), 1024, max(128, len(task) // 50))
        estimator = (MLPClassifier if task.n_classes else MLPRegressor)(
            hidden_layer_sizes=self.hidden,
            activation=self.activation,
            alpha=self.decay * batch / len(task),  # scikit-learn charges it to every batch
            batch_size=batch,
            learning_rate_init=self.learning_rate,
            shuffle=False,
            random_state=self.seed,
        )
        length = math.ceil(_STEPS_PER_ROUND * batch / len(task))
        total = epochs or MAX_ROUNDS * length
        return Network(estimator, tuple(min(length, total - at) for at in range(0, total, length)))

    def loss_curve(self, task: Task, folds: int) -> pd.DataFrame:
        """The held-out and training error after each round, of a network for each fold."""
        network = self._network(task, self.epochs)
        splits = task.splits(folds)
        trials = [(network.untrained(), held) for held in splits]
        parts = [task.without(held) for held in splits]
        seen = parts[0].head(_CURVE_ROWS)
        curve = []
        best = math.inf
        stale = 0
        floor = 0.01 * task.loss(task.targets.mean(axis=0))
        total = len(network.rounds) if self.epochs else None
        with progress_bar("Validating", total, enabled=self.progress) as tick:
            for epochs in network.rounds:
                for (each, _), part in zip(trials, parts, strict=True):
                    each.train(part, epochs)
                loss = task.loss(task.pooled(held_out(trials, task.x)))
                curve.append((loss, seen.loss(trials[0][0].predict(seen.x))))
                has_gained = loss + MIN_GAIN * (loss + floor) + 1e-9 < best
                best = loss if has_gained else best
                stale = 0 if has_gained else stale + 1
                if stale == PATIENCE and not self.epochs:
                    break
                tick()
        index = pd.Index(np.cumsum(network.rounds[: len(curve)]), name="epochs")
        error, training = np.transpose(curve)
        return self.tuning_table(index, error=error, training=training)


class NetworkFit(LearnerFit):
    """A trained network."""

    public = ("loss_curve",)

    @property
    def loss_curve(self) -> pd.DataFrame:
        """By epoch, the held-out `error` and that in `training`: RMSE, or the Brier score."""
        assert self.tuning is not None
        return self.tuning.copy()

    def plot(
        self,
        which: str | Sequence[str] | None = None,
        *,
        extremes: int = 3,
        ax: "Axes | None" = None,
    ) -> Any:
        """The loss curve, or the panels `which` that every fit has."""
        if which is None:
            return self.plot_tuning(ax)
        return super().plot(which, extremes=extremes, ax=ax)
