"""From a model's scores over a quantity's bins to a value, an interval and a doubt."""

import dataclasses
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from jaxtyping import Float

from vidjax.base import storage
from vidjax.base.errors import UserError
from vidjax.data.quantity import Quantity

COVERAGE = 0.9
FAMILIAR = 0.99  # the share of validation clips that count as like the training data
_SHRINKAGE = 0.001

PerClip = Float[np.ndarray, " clips"]
Bins = Float[np.ndarray, "clips bins"]
Embeddings = Float[np.ndarray, "clips width"]


class Estimates(NamedTuple):
    value: PerClip
    low: PerClip
    high: PerClip
    novelty: PerClip  # above 1 for a clip unlike the training data


@dataclasses.dataclass(frozen=True)
class Calibration:
    reach: Float[np.ndarray, ""]  # of an interval, in the model's own standard deviations
    centre: Float[np.ndarray, " width"]
    whitening: Float[np.ndarray, "width width"]  # puts familiar embeddings in the unit ball

    @classmethod
    def fit(
        cls, training: Embeddings, validation: Embeddings, bins: Bins, truth: PerClip
    ) -> "Calibration":
        """Fits split conformal intervals and a Mahalanobis distance.

        `bins` and `truth`, as positions from 0 to 1, are those of the validation clips.
        """
        mean, deviation = _moments(bins)
        centre = training.mean(axis=0)
        variances, axes = np.linalg.eigh(np.cov(training, rowvar=False))
        whitening = axes / np.sqrt(variances + _SHRINKAGE * variances.mean() + 1e-12)
        limit = _conformal(np.linalg.norm((validation - centre) @ whitening, axis=1), FAMILIAR)
        reach = _conformal(np.abs(truth - mean) / deviation, COVERAGE)
        return cls(np.array(reach), centre, np.ascontiguousarray(whitening / (limit + 1e-6)))

    def apply(self, quantity: Quantity, bins: Bins, embeddings: Embeddings) -> Estimates:
        mean, deviation = _moments(bins)
        low, high = (np.clip(mean + side * self.reach * deviation, 0, 1) for side in (-1, 1))
        novelty = np.linalg.norm((embeddings - self.centre) @ self.whitening, axis=1)
        return Estimates(quantity.value(mean), quantity.value(low), quantity.value(high), novelty)

    def save(self, path: Path) -> None:
        with storage.atomic(path) as scratch:
            scratch.write_bytes(safetensors.numpy.save(vars(self)))

    @classmethod
    def load(cls, path: Path) -> "Calibration":
        try:
            return cls(**safetensors.numpy.load(path.read_bytes()))
        except (safetensors.SafetensorError, TypeError) as error:
            raise UserError(f"{path} is damaged: {error}.") from error


def _moments(bins: Bins) -> tuple[PerClip, PerClip]:
    width = 1 / bins.shape[1]
    middles = (np.arange(bins.shape[1]) + 0.5) * width
    mean = bins @ middles
    return mean, np.sqrt((bins * (middles - mean[:, None]) ** 2).sum(axis=1) + width**2 / 12)


def _conformal(scores: PerClip, share: float) -> float:
    """Returns the limit that a new score stays within with at least that probability.

    With too few scores to promise it, that is the largest of them.
    """
    return float(np.sort(scores)[min(math.ceil(share * (len(scores) + 1)), len(scores)) - 1])
