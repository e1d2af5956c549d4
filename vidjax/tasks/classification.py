"""The task of naming one class for each example."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import optax
from jaxtyping import Array, Float

from vidjax.base.errors import UserError
from vidjax.base.registry import Registry, look_up
from vidjax.config.settings import BELOW_1, setting
from vidjax.data.examples import Dataset, Example
from vidjax.models.heads.base import Logits, Outputs
from vidjax.tasks import temperature
from vidjax.tasks.base import Calibration, PerClip, Predictions, Targets, Task
from vidjax.tasks.numerics import log_sum_exp, softmax

Loss = Callable[[Logits, Float[Array, "clips outputs"]], PerClip]  # against a distribution

LOSSES: Registry[Loss] = Registry({"cross_entropy": optax.softmax_cross_entropy})


class Classification(Task):
    """A target is a distribution over the outputs."""

    @dataclasses.dataclass(frozen=True)
    class Settings(Task.Settings):
        loss: str = "cross_entropy"
        label_smoothing: float = setting(0.0, BELOW_1)
        balance_classes: bool = False

    def __init__(self, classes: Sequence[str], settings: Settings):
        super().__init__(classes, settings)
        if len(classes) < 2:
            raise UserError(f"Training needs two classes or more, but the data has {classes}.")
        self.class_numbers = {name: number for number, name in enumerate(classes)}

    def encode(self, example: Example) -> Float[np.ndarray, " outputs"]:
        return np.eye(1, self.num_outputs, self.class_numbers[example.label], np.float32)[0]

    def encode_for_training(self, example: Example) -> Float[np.ndarray, " outputs"]:
        smoothing = self.settings.label_smoothing
        return (1 - smoothing) * self.encode(example) + smoothing / self.num_outputs

    def training_weights(self, examples: Sequence[Example]) -> Float[np.ndarray, " examples"]:
        if not self.settings.balance_classes:
            return super().training_weights(examples)
        from sklearn.utils import compute_sample_weight

        return compute_sample_weight("balanced", [e.label for e in examples]).astype(np.float32)

    @property
    def _loss(self) -> Loss:
        """Is looked up late, since a run predicts without the loss that it trained with."""
        return look_up(LOSSES, self.settings.loss, "train.loss")

    def plugins(self) -> dict[str, Any]:
        is_bundled = self._loss is optax.softmax_cross_entropy
        return {} if is_bundled else {f"loss {self.settings.loss}": self._loss}

    def loss(self, logits: Logits, targets: Targets) -> PerClip:
        return self._loss(logits, targets)

    def score(self, logits: Logits, targets: Targets) -> PerClip:
        return logits.argmax(axis=1) == targets.argmax(axis=1)

    def probabilities(self, logits: Logits) -> Float[Array, "clips classes"]:
        return jax.nn.softmax(self.log_probabilities(logits))

    def log_probabilities(self, logits: Logits) -> Float[Array, "clips classes"]:
        return logits

    def merge_views(self, logits: Float[Any, "views clips outputs"]) -> Float[Any, "clips outputs"]:
        """Averages the views' probabilities, as logarithms, since a temperature may raise them."""
        log_probabilities = logits - log_sum_exp(logits, axis=-1)
        return log_sum_exp(log_probabilities, axis=0)[0] - math.log(len(logits))

    def calibrate(
        self, outputs_of: Callable[[Sequence[Example]], Outputs], dataset: Dataset
    ) -> Calibration:
        validation = dataset.split("validation")
        labels = np.array([self.class_numbers[example.label] for example in validation])
        logits = np.asarray(outputs_of(validation).logits)
        return {"temperature": np.array(temperature.fit(logits, labels))}

    def predict(self, outputs: Outputs, calibration: Calibration) -> Predictions:
        scaled = outputs.logits / calibration.get("temperature", 1)
        return {"probabilities": softmax(scaled).astype(np.float32)}
