"""The linear probe: scikit-learn's linear models on a run's frozen features, averaged over time.

Targets and predictions have one shape for every kind of target. Their columns are the
probabilities of the classes, those of the tags, or the one number.
"""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.special import xlogy
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GroupKFold
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

from vidjax.data.examples import Dataset, Example
from vidjax.features.extractor import Extractor
from vidjax.features.store import FeatureStore
from vidjax.models.weights import as_recorded
from vidjax.runs.run import Run
from vidjax.tasks import Task
from vidjax.tasks.scale import Scale

Vectors = Float[np.ndarray, "examples features"]
Targets = Float[np.ndarray, "examples outputs"]

PENALTIES = (10.0, 1.0, 0.1, 0.01, 0.001)  # L2, for features whose variances sum to 1
MOST_EXAMPLES = 20_000  # that a probe is fitted to
_MOST_FOR_CHOICE = 4_000  # that each penalty is fitted to, and that it is scored on
_ITERATIONS = 100
_FOLDS = 5


@dataclasses.dataclass(frozen=True)
class Probe:
    """A linear model of the features. `kind` is "class", "tags" or "number"."""

    kind: str
    estimator: Any  # None, if all the examples had one target
    centre: Float[np.ndarray, " features"]
    spread: float
    mean_target: Float[np.ndarray, " outputs"]

    def predict(self, features: Vectors) -> Targets:
        if self.estimator is None:
            return np.tile(self.mean_target, (len(features), 1))
        scaled = (features - self.centre) / self.spread
        if self.kind == "number":
            return self.estimator.predict(scaled)[:, None]
        probabilities = self.estimator.predict_proba(scaled)
        if self.kind == "tags":  # A single tag comes after a column for its absence.
            return probabilities[:, -len(self.mean_target) :]
        of_all_classes = np.zeros((len(features), len(self.mean_target)), np.float32)
        of_all_classes[:, self.estimator.classes_] = probabilities
        return of_all_classes


def fit(kind: str, features: Vectors, targets: Targets, penalty: float) -> Probe:
    rows = _sample(len(features), MOST_EXAMPLES)
    features, targets = features[rows], targets[rows]
    # One spread for all: scaling each feature would magnify those that say little.
    centre, spread = features.mean(axis=0), float(np.sqrt(features.var(axis=0).sum())) or 1.0
    estimator = None
    if np.ptp(targets, axis=0).any():
        estimator = _fit_estimator(kind, (features - centre) / spread, targets, penalty)
    return Probe(kind, estimator, centre, spread, targets.mean(axis=0))


def _fit_estimator(kind: str, features: Vectors, targets: Targets, penalty: float) -> Any:
    if kind == "number":
        scale = Scale.of(targets[:, 0])  # On the numbers themselves, an outlier would rule the fit.
        options = {"func": scale.position, "inverse_func": scale.value, "check_inverse": False}
        return TransformedTargetRegressor(Ridge(penalty), **options).fit(features, targets[:, 0])
    # L-BFGS alternates between NumPy's BLAS and SciPy's, whose idle threads starve each other.
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # The limit bounds the cost.
        warnings.filterwarnings("ignore", "The number of unique classes")
        if kind == "tags":
            # With no hidden layer, this is a logistic regression for each tag, all fitted at once.
            options = {"solver": "lbfgs", "max_iter": _ITERATIONS, "random_state": 0}
            return MLPClassifier((), alpha=penalty, **options).fit(features, targets.squeeze())
        classes = targets.argmax(axis=1)
        model = LogisticRegression(max_iter=_ITERATIONS)
        # scikit-learn 1.10, which Python 3.11 cannot have, replaces C with its inverse.
        strength = {"alpha": penalty} if "alpha" in model.get_params() else {"C": 1 / penalty}
        return model.set_params(**strength).fit(features, classes)


def choose_penalty(
    kind: str, train: tuple[Vectors, Targets], held_out: tuple[Vectors, Targets]
) -> float:
    """Returns the penalty with the lowest loss on held-out examples."""
    rows = _sample(len(train[0]), _MOST_FOR_CHOICE)
    features, targets = train[0][rows], train[1][rows]

    def loss(penalty: float) -> float:
        predicted = fit(kind, features, targets, penalty).predict(held_out[0])
        return _loss(kind, predicted, held_out[1])

    return min(PENALTIES, key=loss)


def _loss(kind: str, predicted: Targets, targets: Targets) -> float:
    if kind == "number":
        return float(np.mean(np.abs(predicted - targets)))
    predicted = np.clip(predicted, 1e-6, 1 - 1e-6)
    likelihoods = xlogy(targets, predicted)
    if kind == "tags":
        likelihoods += xlogy(1 - targets, 1 - predicted)
    return -float(likelihoods.mean())


def out_of_fold(
    kind: str, features: Vectors, targets: Targets, groups: Sequence[str]
) -> Targets | None:
    """Predicts each example by a probe fitted to other groups. With one group, returns None."""
    count = min(_FOLDS, len(set(groups)))
    if count < 2:
        return None
    folds = list(GroupKFold(count, shuffle=True, random_state=0).split(features, groups=groups))
    penalty = choose_penalty(kind, *((features[rows], targets[rows]) for rows in folds[0]))
    predicted = np.zeros_like(targets)
    for others, own in folds:
        probe = fit(kind, features[others], targets[others], penalty)
        predicted[own] = probe.predict(features[own])
    return predicted


@dataclasses.dataclass(frozen=True)
class RunProbe:
    """The probe of a run's training split, with its penalty chosen on the validation split."""

    store: FeatureStore
    probe: Probe
    task: Task

    @classmethod
    def of(cls, run: Run, dataset: Dataset) -> "RunProbe | None":
        """Returns None for a run that has no pretrained features."""
        store = frozen_store(run)
        if store is None:
            return None

        measure = run.task.measure

        def read(split: str, most: int) -> tuple[Vectors, Targets]:
            examples = dataset.split(split)
            examples = [examples[n] for n in _sample(len(examples), most)]
            return averaged(store, examples), measure.truth(examples, run.classes)

        train = read("train", MOST_EXAMPLES)
        penalty = choose_penalty(measure.kind, train, read("validation", _MOST_FOR_CHOICE))
        return cls(store, fit(measure.kind, *train, penalty), run.task)

    def predict(self, examples: Sequence[Example]) -> Targets:
        return self.probe.predict(averaged(self.store, examples))

    def score(self, examples: Sequence[Example]) -> float:
        truth = self.task.measure.truth(examples, self.task.classes)
        return self.task.measure.score(truth, self.predict(examples))


def frozen_store(run: Run) -> FeatureStore | None:
    """Returns the features of a run's backbone from before any training, if it had any."""
    architecture, keys = run.spec.architecture, run.config["model"]
    if architecture.from_scratch or (keys["finetune_from"] and keys["weights"] == "random"):
        return None
    if not keys["finetune_from"]:
        return FeatureStore(run.extractor, run.sampler)
    source = as_recorded(keys["backbone"], keys["weights"], run.folder.read_manifest()["weights"])
    pretrained = dataclasses.replace(run.spec, weights=architecture.read_weights(source))
    return FeatureStore(Extractor(pretrained), run.sampler)


def averaged(store: FeatureStore, examples: Sequence[Example]) -> Vectors:
    """Returns each example's features, averaged over time and over the cells of any grid."""
    store.fill(examples)
    spec = store.extractor.spec
    width = spec.scene_width // max(spec.grid, 1) ** 2
    scenes = (store.load(example).values[:, : spec.scene_width] for example in examples)
    return np.array([scene.reshape(-1, width).mean(axis=0) for scene in scenes])


def _sample(count: int, most: int) -> np.ndarray:
    """Returns the numbers of all the rows, or of `most` of them at random, in order."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])
