"""The task of estimating a number, with an interval."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, Bool, Float

from vidjax.base.errors import UserError
from vidjax.data.examples import Dataset, Example
from vidjax.data.splits import join_groups
from vidjax.models.heads.base import Logits, Outputs
from vidjax.tasks import measures
from vidjax.tasks.base import Calibration, PerClip, Predictions, Targets, Task
from vidjax.tasks.classification import Classification
from vidjax.tasks.numerics import widened
from vidjax.tasks.scale import Numbers, Scale

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COVERAGE = 0.9  # of the intervals
DIRECTIONS = ("lower", "higher")  # than the middle of the training examples
_MOST_TRAINING_CLIPS = 500  # whose errors are measured
_DEVIATION = math.sqrt(1 / 12)  # of positions that are spread evenly from 0 to 1


class Number(Task):
    """The one output is the number's standardised position among those of the training split.

    So the unit, the skew and the outliers of the numbers do not matter to training. Predictions
    have an `estimate`, its interval from `low` to `high`, and `probabilities` of no class.
    """

    Settings = Classification.Settings  # They count only where there are bands.

    measure: measures.Measure = measures.RANK_CORRELATION
    selection_metric = "explained_variance"
    needs_calibration = True
    has_exclusive_outputs = False

    def __init__(
        self,
        classes: Sequence[str],
        settings: Classification.Settings,
        name: str = "value",
        unit: str = "",
        quantiles: Sequence[float] = (0, 1),
    ):
        super().__init__(classes, settings)
        self.name, self.unit, self.scale = name, unit, Scale(quantiles)

    @classmethod
    def of(cls, classes: Sequence[str], settings: Any, **facts: Any) -> Task:
        """Where the data's builder gives a range, the classes are its bands."""
        from vidjax.tasks.bands import Bands  # Late, since it builds on this class.

        return (Bands if "low" in facts else cls)(classes, settings, **facts)

    @classmethod
    def unused_settings(cls, facts: Mapping[str, Any]) -> list[str]:
        return [] if "low" in facts else [field.name for field in dataclasses.fields(cls.Settings)]

    def facts_of(self, train: Sequence[Example]) -> dict[str, Any]:
        values = values_of(train)
        if not np.ptp(values):
            raise UserError(
                f"Every training example has the number {values[0]:g}. They must differ."
            )
        return {"quantiles": Scale.of(values).quantiles}

    @property
    def num_outputs(self) -> int:
        return 1

    def encode(self, example: Example) -> Float[np.ndarray, " outputs"]:
        position = self.scale.position(values_of([example]))
        return ((position - 0.5) / _DEVIATION).astype(np.float32)

    def loss(self, logits: Logits, targets: Targets) -> PerClip:
        # A held-out number far beyond the training range must not choose the epoch by itself.
        limit = 0.5 / _DEVIATION
        return jnp.square(logits - jnp.clip(targets, -limit, limit))[:, 0]

    def score(self, logits: Logits, targets: Targets) -> PerClip:
        return 1 - self.loss(logits, targets)

    def probabilities(self, logits: Logits) -> Float[Array, "clips classes"]:
        return logits[:, :0]

    @property
    def explainable(self) -> list[str]:
        return list(DIRECTIONS)

    def to_explain(self, prediction: Mapping[str, Any]) -> str:
        return DIRECTIONS[bool(self.scale.position(prediction["estimate"]["value"]) > 0.5)]

    def evidence(self, logits: Logits, name: str) -> PerClip:
        return logits[:, 0] if DIRECTIONS.index(name) else -logits[:, 0]

    def calibrate(
        self, outputs_of: Callable[[Sequence[Example]], Outputs], dataset: Dataset
    ) -> Calibration:
        """Fits split conformal intervals, which have one width in positions."""
        train, validation = dataset.split("train"), dataset.split("validation")

        def errors_on(examples: Sequence[Example]) -> Numbers:
            return self._positions(outputs_of(examples)) - self.scale.position(values_of(examples))

        errors = errors_on(validation)
        half_width = conformal_quantile(np.abs(errors), COVERAGE)
        count = _effective_count(errors, join_groups(validation))
        if count / (count + 1) < COVERAGE:
            # Even the largest error cannot promise the coverage. Student's t can, for normal ones.
            multiple = scipy.special.stdtrit(count, (1 + COVERAGE) / 2)
            half_width = max(half_width, multiple * np.sqrt(np.mean(errors**2)))
        # A small validation split can favour an epoch by luck. New clips are no easier than these.
        known = errors_on(train[:: math.ceil(len(train) / _MOST_TRAINING_CLIPS)])
        half_width = max(half_width, np.quantile(np.abs(known), COVERAGE))
        return {"conformal_quantile": np.array(half_width)}

    def predict(self, outputs: Outputs, calibration: Calibration) -> Predictions:
        positions, half_width = self._positions(outputs), calibration["conformal_quantile"]
        # A number that was never negative in training, such as a count, has no negative interval.
        floor = 0 if self.scale.quantiles[0] >= 0 else -np.inf
        return {
            "probabilities": np.zeros((len(positions), 0), np.float32),
            "estimate": self.scale.value(positions),
            "low": self.scale.value(positions - half_width).clip(min=floor),
            "high": self.scale.value(positions + half_width),
        }

    def _positions(self, outputs: Outputs) -> Numbers:
        """Returns the estimates' positions, within the range of the training split."""
        ends = self.scale.position(np.take(self.scale.quantiles, [0, -1]))
        return (0.5 + _DEVIATION * widened(outputs.logits)[:, 0]).clip(*ends)

    def averaged(self) -> tuple[Task, tuple[str, ...]] | None:
        """Nothing says that two runs estimate the same thing, and an interval holds for its run."""
        return None

    def metrics(self, predictions: Predictions, examples: Sequence[Example]) -> dict[str, Any]:
        from vidjax.tasks import metrics  # Late: scikit-learn would delay every prediction.

        scores = metrics.of_measure(self.measure, examples, predictions, self.classes)
        return scores | {"estimate": self.estimate_metrics(predictions, examples)}

    def estimate_metrics(
        self, predictions: Predictions, examples: Sequence[Example]
    ) -> dict[str, float]:
        from sklearn.metrics import r2_score

        truth, estimate = values_of(examples), predictions["estimate"]
        return {
            "rank_correlation": measures.RANK_CORRELATION.score(truth[:, None], estimate[:, None]),
            "coverage": float(np.mean(_is_inside(predictions, truth))),
            "mean_absolute_error": float(np.mean(np.abs(estimate - truth))),
            "r2": float(r2_score(truth, estimate)) if np.ptp(truth) else 0.0,
            "median_interval_width": float(np.median(predictions["high"] - predictions["low"])),
        }

    def label(self, predictions: Predictions, row: int) -> str:
        low, high = predictions["low"][row], predictions["high"][row]
        return f"{rounded(predictions['estimate'][row], high - low)} {self.unit}".strip()

    def are_right(
        self, predictions: Predictions, examples: Sequence[Example]
    ) -> Bool[np.ndarray, " clips"]:
        return _is_inside(predictions, values_of(examples))

    def describe(self, predictions: Predictions, row: int) -> dict[str, Any]:
        estimate = {
            "name": self.name,
            "unit": self.unit,
            "value": float(predictions["estimate"][row]),
            "interval": [float(predictions[side][row]) for side in ("low", "high")],
        }
        return {"label": self.label(predictions, row), "probabilities": {}, "estimate": estimate}

    def table(
        self, predictions: Predictions, examples: Sequence[Example]
    ) -> dict[str, Sequence[Any]]:
        columns: dict[str, Sequence[Any]] = {"label": [example.value for example in examples]}
        return columns | {name: predictions[name].tolist() for name in ("estimate", "low", "high")}

    def plot(self, predictions: Predictions, examples: Sequence[Example]) -> "Figure":
        from matplotlib.figure import Figure

        figure = Figure(figsize=(5.5, 5), layout="constrained")
        axes = figure.subplots()
        truth, estimate = values_of(examples), predictions["estimate"]
        inside = _is_inside(predictions, truth)
        for chosen, label in [(inside, "inside its interval"), (~inside, "outside")]:
            axes.plot(truth[chosen], estimate[chosen], ".", markersize=5, label=label)
        ends = [min(truth.min(), estimate.min()), max(truth.max(), estimate.max())]
        axes.plot(ends, ends, color="grey", linewidth=0.8)
        if 0 < 100 * ends[0] < ends[1] and 5 * np.median(truth) < ends[1]:
            axes.set(xscale="log", yscale="log")
        for axis, title in [(axes.xaxis, "true"), (axes.yaxis, "estimated")]:
            axis.set_label_text(f"{title} {self.name}, {self.unit}".strip(", "), parse_math=False)
        axes.grid(alpha=0.4)
        axes.legend(loc="lower right")
        return figure


def values_of(examples: Sequence[Example]) -> Numbers:
    return np.array([example.value for example in examples], np.float64)


def _is_inside(predictions: Predictions, truth: Numbers) -> Bool[np.ndarray, " clips"]:
    return (predictions["low"] <= truth) & (truth <= predictions["high"])


def _effective_count(errors: Numbers, groups: Sequence[str]) -> float:
    """Returns how many independent errors these are worth: one a group, if a group's are alike."""
    sums = np.bincount(np.unique(groups, return_inverse=True)[1], errors)
    design_effect = np.sum(sums**2) / np.sum(errors**2) if errors.any() else 1
    return max(len(errors) / max(design_effect, 1), len(sums))


def rounded(value: float, width: float) -> str:
    """Returns a number with four digits, or with more if its interval is too narrow for those."""
    ratio = abs(value) / width if width else 0
    digits = max(4, math.ceil(math.log10(ratio + 1)) + 2)
    return f"{float(f'{value:.{digits}g}'):.12g}"


def conformal_quantile(scores: Numbers, share: float) -> float:
    """Returns the limit that a new score stays within with at least that probability.

    With too few scores to promise it, that is the largest of them.
    """
    rank = min(math.ceil(share * (len(scores) + 1)), len(scores))
    return float(np.sort(scores)[rank - 1])
