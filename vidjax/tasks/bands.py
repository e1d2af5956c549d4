"""A number within a range that the data's builder gives, whose bands are classes too."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jaxtyping import Array, Float

from vidjax.base.errors import UserError
from vidjax.data.examples import Dataset, Example
from vidjax.models.heads.base import Logits, Outputs
from vidjax.tasks.base import Calibration, PerClip, Predictions, Targets
from vidjax.tasks.classification import Classification
from vidjax.tasks.number import COVERAGE, Number, conformal_quantile, values_of
from vidjax.tasks.numerics import namespace, softmax
from vidjax.tasks.scale import Numbers

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BINS_PER_CLASS = 8
FAMILIAR = 0.99  # the share of validation clips that count as like the training data
_SHRINKAGE = 0.001
_LEAST_OF_A_KIND = 20  # A validation group of so many clips is a kind of clip, such as a scene.
_MOST_TRAINING_CLIPS = 3000  # for the covariance of their summaries


class Bands(Classification):
    """The classes, in their order, are equal bands of the number's logarithm from `low` to `high`.

    The model scores several bins within each class, which gives a whole distribution, and so an
    interval whose width varies. Its estimates are scored, described and drawn as any number's are.
    """

    needs_calibration = True
    scores_novelty = True
    labels_windows = False  # The number is read from the start of a clip.

    def __init__(
        self,
        classes: Sequence[str],
        settings: Classification.Settings,
        name: str = "",
        unit: str = "",
        low: float = 0,
        high: float = 0,
    ):
        super().__init__(classes, settings)
        if not 0 < low < high:
            raise UserError(f"A range of {name} must rise from above 0, unlike {low} to {high}.")
        self.name, self.low, self.high = name, low, high
        self.number = Number([], settings, name, unit)

    @property
    def num_outputs(self) -> int:
        return len(self.classes) * BINS_PER_CLASS

    def encode(self, example: Example) -> Float[np.ndarray, " outputs"]:
        """Returns a bell around the right bin (Imani and White, 2018)."""
        position = self._position(values_of([example]))[0]
        right_bin = int(np.clip(position * self.num_outputs, 0, self.num_outputs - 1))
        distances = np.arange(self.num_outputs) - right_bin
        return softmax(-0.5 * distances**2).astype(np.float32)

    def score(self, logits: Logits, targets: Targets) -> PerClip:
        right_class = targets.argmax(axis=1) // BINS_PER_CLASS
        return self.log_probabilities(logits).argmax(axis=1) == right_class

    def log_probabilities(self, logits: Logits) -> Float[Array, "clips classes"]:
        return jax.nn.logsumexp(logits.reshape(len(logits), -1, BINS_PER_CLASS), axis=2)

    def calibrate(
        self, outputs_of: Callable[[Sequence[Example]], Outputs], dataset: Dataset
    ) -> Calibration:
        """Fits split conformal intervals, and a Mahalanobis distance from the training data."""
        from sklearn.covariance import ShrunkCovariance

        train, validation = dataset.split("train"), dataset.split("validation")
        held_out = outputs_of(validation)
        mean, deviation = _moments(softmax(np.asarray(held_out.logits)))
        errors = np.abs(self._position(values_of(validation)) - mean) / deviation

        familiar = outputs_of(train[:: math.ceil(len(train) / _MOST_TRAINING_CLIPS)]).summary
        gaussian = ShrunkCovariance(store_precision=False, shrinkage=_SHRINKAGE)
        gaussian.fit(np.asarray(familiar, np.float64))
        variances, axes = np.linalg.eigh(gaussian.covariance_)
        whitening = axes / np.sqrt(variances + 1e-12)
        distances = np.linalg.norm((held_out.summary - gaussian.location_) @ whitening, axis=1)
        limit = _quantile_for_each_kind(distances, validation, FAMILIAR) + 1e-6
        return {
            "conformal_quantile": np.array(_quantile_for_each_kind(errors, validation, COVERAGE)),
            "centre": gaussian.location_,
            "whitening": np.ascontiguousarray(whitening / limit),
        }

    def predict(self, outputs: Outputs, calibration: Calibration) -> Predictions:
        bins = softmax(outputs.logits)
        mean, deviation = _moments(bins)
        half_width = calibration["conformal_quantile"] * deviation
        whitened = (outputs.summary - calibration["centre"]) @ calibration["whitening"]
        bands = bins.reshape(len(bins), -1, BINS_PER_CLASS).sum(axis=2)
        return {
            "probabilities": bands.astype(np.float32),
            "estimate": self._value(mean),
            "low": self._value((mean - half_width).clip(min=0)),
            "high": self._value((mean + half_width).clip(max=1)),
            "novelty": namespace(bins).linalg.norm(whitened, axis=1),  # above 1 if unfamiliar
        }

    def metrics(self, predictions: Predictions, examples: Sequence[Example]) -> dict[str, Any]:
        scores = super().metrics(predictions, examples)
        if any(example.value is None for example in examples):
            return scores
        truth, estimate = values_of(examples), predictions["estimate"]
        low, high = predictions["low"], predictions["high"]
        scores["estimate"] = self.number.estimate_metrics(predictions, examples) | {
            "median_error_factor": float(np.exp(np.median(np.abs(np.log(estimate / truth))))),
            "median_interval_factor": float(np.median(high / low)),
            "unfamiliar": float(np.mean(predictions["novelty"] > 1)),
        }
        return scores

    def describe(self, predictions: Predictions, row: int) -> dict[str, Any]:
        estimate = self.number.describe(predictions, row)["estimate"]
        estimate["novelty"] = float(predictions["novelty"][row])
        return super().describe(predictions, row) | {"estimate": estimate}

    def columns(
        self, predictions: Predictions, examples: Sequence[Example]
    ) -> dict[str, Sequence[Any]]:
        columns: dict[str, Sequence[Any]] = {self.name: [example.value for example in examples]}
        for name in ("estimate", "low", "high", "novelty"):
            columns[name] = predictions[name].tolist()
        return columns

    def plot(self, predictions: Predictions, examples: Sequence[Example]) -> "Figure":
        figure = self.number.plot(predictions, examples)
        (axes,) = figure.axes
        axes.set(xscale="log", yscale="log")
        edges = self._value(np.linspace(0, 1, len(self.classes) + 1))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_ticks(edges, [f"{edge:.4g}" for edge in edges])
        axes.minorticks_off()
        return figure

    def _position(self, values: Numbers) -> Numbers:
        """Returns where values lie on the logarithmic scale, from 0 to 1."""
        return np.log(values / self.low) / np.log(self.high / self.low)

    def _value(self, positions: Numbers) -> Numbers:
        return self.low * (self.high / self.low) ** positions


def _quantile_for_each_kind(scores: Numbers, examples: Sequence[Example], share: float) -> float:
    """Returns the conformal quantile that holds for each large group, and for the other clips."""
    groups = np.array([example.group for example in examples])
    names, counts = np.unique(groups, return_counts=True)
    kinds = np.where(np.isin(groups, names[counts >= _LEAST_OF_A_KIND]), groups, "")
    return max(conformal_quantile(scores[kinds == kind], share) for kind in np.unique(kinds))


def _moments(bins: Float[np.ndarray, "clips bins"]) -> tuple[Numbers, Numbers]:
    """Returns the mean and the standard deviation of each distribution over 0 to 1."""
    width = 1 / bins.shape[1]
    middles = (np.arange(bins.shape[1]) + 0.5) * width
    mean = bins @ middles
    variance = (bins * (middles - mean[:, None]) ** 2).sum(axis=1) + width**2 / 12
    return mean, variance**0.5
