"""The task of naming all the tags that apply to an example, which may be none."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy
from jaxtyping import Array, Bool, Float

from vidjax.base.errors import UserError
from vidjax.data.examples import Dataset, Example
from vidjax.models.heads.base import Logits, Outputs
from vidjax.tasks import measures, temperature
from vidjax.tasks.base import Calibration, PerClip, Predictions, Targets, Task
from vidjax.tasks.numerics import sigmoid, widened

_EVEN_ODDS = 0.5
_CERTAIN = 1e-7  # A probability stays this far from 0 and 1 while its log odds are taken.


class Tags(Task):
    """Each output is the log odds of one tag. The tags are the task's `classes`.

    Predictions have `probabilities` and `thresholds` of one shape. A tag applies where the first
    reaches the second.
    """

    measure = measures.MEAN_AVERAGE_PRECISION
    selection_metric = "quadratic_score"
    has_exclusive_outputs = False

    def __init__(self, classes: Sequence[str], settings: Task.Settings):
        super().__init__(classes, settings)
        if not classes:
            raise UserError("data.task=tags needs at least one tag, but no example has any.")

    def encode(self, example: Example) -> Float[np.ndarray, " outputs"]:
        return np.array([name in example.labels for name in self.classes], np.float32)

    def loss(self, logits: Logits, targets: Targets) -> PerClip:
        return optax.sigmoid_binary_cross_entropy(logits, targets).sum(axis=1)

    def score(self, logits: Logits, targets: Targets) -> PerClip:
        """Returns 1 minus the Brier score, which needs no threshold."""
        return 1 - jnp.square(self.probabilities(logits) - targets).mean(axis=1)

    def probabilities(self, logits: Logits) -> Float[Array, "clips classes"]:
        return jax.nn.sigmoid(logits)

    def evidence(self, logits: Logits, name: str) -> PerClip:
        return logits[:, self.classes.index(name)]

    def calibrate(
        self, outputs_of: Callable[[Sequence[Example]], Outputs], dataset: Dataset
    ) -> Calibration:
        """Fits one temperature, and then a threshold for each tag."""
        validation = dataset.split("validation")
        outputs, truth = outputs_of(validation), self.measure.truth(validation, self.classes) > 0
        # Each tag of each clip is a choice between two classes.
        logits = np.ravel(outputs.logits)
        choices = np.stack([np.zeros_like(logits), logits], axis=1)
        fitted = temperature.fit(choices, truth.ravel().astype(int))
        probabilities = sigmoid(widened(outputs.logits) / fitted)
        thresholds = list(map(best_threshold, probabilities.T, truth.T))
        return {"temperature": np.array(fitted), "thresholds": np.array(thresholds)}

    def predict(self, outputs: Outputs, calibration: Calibration) -> Predictions:
        probabilities = sigmoid(widened(outputs.logits) / calibration.get("temperature", 1))
        thresholds = calibration.get("thresholds", _EVEN_ODDS)
        return {
            "probabilities": probabilities,
            "thresholds": np.broadcast_to(thresholds, probabilities.shape),
        }

    def averaged(self) -> tuple[Task, tuple[str, ...]]:
        return self, ("probabilities", "thresholds")

    def metrics(self, predictions: Predictions, examples: Sequence[Example]) -> dict[str, Any]:
        from vidjax.tasks import metrics  # Late: scikit-learn would delay every prediction.

        probabilities, thresholds = predictions["probabilities"], predictions["thresholds"][0]
        return metrics.of_tags(examples, probabilities, thresholds, self.classes)

    def tags(self, predictions: Predictions, row: int) -> list[str]:
        """Returns the tags that apply to one clip."""
        applies = predictions["probabilities"][row] >= predictions["thresholds"][row]
        return sorted(self.classes[number] for number in np.flatnonzero(applies))

    def label(self, predictions: Predictions, row: int) -> str:
        return "; ".join(self.tags(predictions, row))

    def describe(self, predictions: Predictions, row: int) -> dict[str, Any]:
        return super().describe(predictions, row) | {"tags": self.tags(predictions, row)}


def best_threshold(
    probabilities: Float[np.ndarray, " clips"], truth: Bool[np.ndarray, " clips"]
) -> float:
    """Returns the threshold with the best F1, and among equals that nearest to even odds.

    It lies midway, in log odds, between the two clips that it parts. Even odds stay if they do as
    well, or if the clips all agree in their truth.
    """
    from sklearn.metrics import precision_recall_curve

    if truth.all() or not truth.any():
        return _EVEN_ODDS
    precision, recall, lowest_kept = precision_recall_curve(truth, probabilities)
    f1 = (2 * precision * recall / np.maximum(precision + recall, _CERTAIN))[:-1]
    upper = scipy.special.logit(np.clip(lowest_kept, _CERTAIN, 1 - _CERTAIN))
    lower = np.append(upper[0] - 1, upper[:-1])
    candidates = np.where((lower < 0) & (upper >= 0), 0, (lower + upper) / 2)
    return float(scipy.special.expit(min(candidates[np.isclose(f1, f1.max())], key=abs)))
