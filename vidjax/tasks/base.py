"""What every task has in common."""

import abc
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Shaped

from vidjax.data.examples import Dataset, Example
from vidjax.models.heads.base import Logits, Outputs
from vidjax.tasks import measures
from vidjax.tasks.numerics import namespace

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Targets = Shaped[Array, "clips ..."]
PerClip = Float[Array, " clips"]
Calibration = dict[str, np.ndarray]
# Arrays with a row for each clip. "probabilities", of the classes, is always among them.
Predictions = dict[str, np.ndarray]


class Task(abc.ABC):
    """Encodes targets, and turns a model's outputs into a loss, predictions and metrics."""

    @dataclasses.dataclass(frozen=True)
    class Settings:
        """A task's own subclass adds fields, and each is a key `train.NAME`."""

    measure: measures.Measure = measures.ACCURACY  # leads `metrics`, and ranks runs and baselines
    selection_metric: ClassVar[str] = "accuracy"  # names what `score` gives, in the history
    needs_calibration: ClassVar[bool] = False  # whether it cannot predict without
    scores_novelty: ClassVar[bool] = False  # whether its predictions have a `novelty` of their own
    labels_windows: ClassVar[bool] = True  # whether its answer makes sense for any part of a video
    has_exclusive_outputs: ClassVar[bool] = True  # whether a softmax over them would make sense

    def __init__(self, classes: Sequence[str], settings: Any):
        self.classes = list(classes)
        self.settings = settings

    @classmethod
    def of(cls, classes: Sequence[str], settings: Any, **facts: Any) -> "Task":
        """`facts` are what the data's builder says of its targets, and what `facts_of` found."""
        return cls(classes, settings, **facts)

    @classmethod
    def unused_settings(cls, facts: Mapping[str, Any]) -> list[str]:
        """Returns the fields of its `Settings` that have no effect on such data."""
        return []

    def facts_of(self, train: Sequence[Example]) -> dict[str, Any]:
        """Returns arguments of its constructor that follow from the training split."""
        return {}

    @property
    def num_outputs(self) -> int:
        """Returns how many logits the head gives."""
        return len(self.classes)

    @abc.abstractmethod
    def encode(self, example: Example) -> Shaped[np.ndarray, "..."]:
        """Returns an example's target as an array."""

    @abc.abstractmethod
    def loss(self, logits: Logits, targets: Targets) -> PerClip:
        """Returns what training minimises."""

    @abc.abstractmethod
    def score(self, logits: Logits, targets: Targets) -> PerClip:
        """Returns the selection metric. Its highest mean on validation chooses the epoch."""

    @abc.abstractmethod
    def probabilities(self, logits: Logits) -> Float[Array, "clips classes"]:
        """Returns the probability of each class."""

    def encode_for_training(self, example: Example) -> Shaped[np.ndarray, "..."]:
        """What regularises a target goes here, so that validation losses stay comparable."""
        return self.encode(example)

    def training_weights(self, examples: Sequence[Example]) -> Float[np.ndarray, " examples"]:
        """Returns how much each training example counts in the loss."""
        return np.ones(len(examples), np.float32)

    def plugins(self) -> dict[str, Any]:
        """Returns the code that training with this task runs, by name."""
        return {}

    def merge_views(self, logits: Float[Any, "views clips outputs"]) -> Float[Any, "clips outputs"]:
        """Returns the logits of clips that were each looked at in several ways."""
        return logits.mean(axis=0)

    def calibrate(
        self, outputs_of: Callable[[Sequence[Example]], Outputs], dataset: Dataset
    ) -> Calibration:
        """Fits what `predict` needs beside the model, without looking at the test split."""
        return {}

    def predict(self, outputs: Outputs, calibration: Calibration) -> Predictions:
        """Gets NumPy's arrays, or JAX's in an export, and so computes in their `namespace`."""
        xp = namespace(outputs.logits)
        return {"probabilities": xp.asarray(self.probabilities(outputs.logits))}

    def log_probabilities(self, logits: Logits) -> Float[Array, "clips classes"]:
        """Returns the classes' logits, up to a constant."""
        return jnp.log(self.probabilities(logits) + jnp.finfo(jnp.float32).tiny)

    @property
    def explainable(self) -> list[str]:
        """Returns the names that `explain` can find the evidence for."""
        return self.classes

    def to_explain(self, prediction: Mapping[str, Any]) -> str:
        """Returns the one of them that best stands for what `describe` gave."""
        return max(prediction["probabilities"], key=prediction["probabilities"].get)

    def evidence(self, logits: Logits, name: str) -> PerClip:
        """Returns the log odds of a class. `explain` follows their gradient."""
        is_chosen, classes = np.array(self.classes) == name, self.log_probabilities(logits)
        return classes[:, is_chosen.argmax()] - jax.nn.logsumexp(classes[:, ~is_chosen], axis=1)

    def averaged(self) -> "tuple[Task, tuple[str, ...]] | None":
        """Returns the task of a mean over several runs, and the predictions to take the mean of.

        What else a task predicts is calibrated for one run. With None, runs are never averaged.
        """
        from vidjax.tasks.classification import Classification  # Late, as it builds on this class.

        return Classification(self.classes, Classification.Settings()), ("probabilities",)

    def metrics(self, predictions: Predictions, examples: Sequence[Example]) -> dict[str, Any]:
        """Returns one split's part of metrics.json."""
        from vidjax.tasks import metrics  # Late: scikit-learn would delay every prediction.

        return metrics.of_classes(examples, predictions["probabilities"], self.classes)

    def label(self, predictions: Predictions, row: int) -> str:
        """Returns one clip's answer as text."""
        return self.classes[predictions["probabilities"][row].argmax()]

    def are_right(
        self, predictions: Predictions, examples: Sequence[Example]
    ) -> Bool[np.ndarray, " clips"]:
        return np.array([self.label(predictions, n) == e.label for n, e in enumerate(examples)])

    def describe(self, predictions: Predictions, row: int) -> dict[str, Any]:
        """Returns one clip's prediction, as `predict` gives it."""
        probabilities = predictions["probabilities"][row]
        return {
            "label": self.label(predictions, row),
            "probabilities": dict(zip(self.classes, probabilities.tolist(), strict=True)),
        }

    def table(
        self, predictions: Predictions, examples: Sequence[Example]
    ) -> dict[str, Sequence[Any]]:
        """Returns the columns of predictions.csv that hold the truth and the answers."""
        verdicts = zip(examples, self.are_right(predictions, examples), strict=True)
        probabilities = zip(self.classes, predictions["probabilities"].T, strict=True)
        return {
            "label": [example.label for example in examples],
            "predicted": [self.label(predictions, row) for row in range(len(examples))],
            "correct": [int(right) if example.is_labelled else "" for example, right in verdicts],
            **{f"p({name})": list(column) for name, column in probabilities},
            **self.columns(predictions, examples),
        }

    def columns(
        self, predictions: Predictions, examples: Sequence[Example]
    ) -> dict[str, Sequence[Any]]:
        """Returns further columns for a table of predictions."""
        return {}

    def plot(self, predictions: Predictions, examples: Sequence[Example]) -> "Figure | None":
        """Returns a further figure for the report."""
        return None
