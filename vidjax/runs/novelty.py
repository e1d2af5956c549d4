"""Whether a clip is unlike anything that a run trained on, by its nearest neighbour there.

Novelty is the distance to that neighbour, between summaries of unit length (Sun et al., 2022). It
is scaled so that nearly all footage of the training data's kind lies below 1.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from vidjax.data import splits
from vidjax.data.examples import Dataset, Example
from vidjax.models.heads.base import Outputs
from vidjax.tasks.base import Calibration, Predictions, Task

Summaries = Float[np.ndarray, "clips width"]

FAMILIAR = 0.97  # the share of clips from new groups that count as like the training data
_OPPOSITE = 2.0  # the largest distance between unit vectors
MOST_CLIPS = 1000  # of each domain, that a run remembers


def calibrate(
    outputs_of: Callable[[Sequence[Example]], Outputs],
    dataset: Dataset,
    origin: Float[np.ndarray, " features"],
) -> Calibration:
    """Remembers some clips outside the test split, and how far each is from the other groups.

    Directions are taken from `origin`, which is where features of 0 lie once standardised. Seen
    from their own mean, the training clips would lie in every direction.
    """
    known = [example for example in dataset.examples if example.split != "test"]
    examples = [*_some(known), *_some(dataset.target)]
    summaries = np.asarray(outputs_of(examples).summary)
    origin = np.resize(origin, summaries.shape[1])
    familiar = _unit(summaries - origin)
    groups = np.array(splits.join_groups(examples))
    distances = _distances(familiar, familiar)
    nearest = distances.min(axis=1, where=groups[:, None] != groups, initial=_OPPOSITE)
    limit = limit_for_a_new_group(nearest, len(set(groups)))
    return {"origin": origin, "familiar": familiar, "novelty_limit": np.array(max(limit, 1e-2))}


def limit_for_a_new_group(distances: Float[np.ndarray, " clips"], groups: int) -> float:
    """Returns the distance within which the share FAMILIAR of a new group's clips should lie.

    The next group is often stranger than any of a few. So the quantile moves away from the median,
    by as much as Student's prediction interval for that many groups is wider than the normal one.
    """
    from scipy import special  # Late, since prediction needs none.

    median, quantile = np.quantile(distances, [0.5, FAMILIAR], method="higher")
    student = special.stdtrit(max(groups - 1, 1), FAMILIAR) * math.sqrt(1 + 1 / groups)
    return float(median + (quantile - median) * student / special.ndtri(FAMILIAR))


def scored(predictions: Predictions, outputs: Outputs, calibration: Calibration) -> Predictions:
    """Adds `novelty`, if the run remembers any clips and its task has no such score of its own."""
    if "familiar" not in calibration:
        return predictions
    directions = _unit(outputs.summary - calibration["origin"])
    parts = np.array_split(directions, math.ceil(len(directions) / MOST_CLIPS))
    familiar = calibration["familiar"]
    nearest = np.hstack([_distances(part, familiar).argmin(axis=1) for part in parts])
    # Taken from the products, a distance near 0 would be all rounding.
    distances = np.linalg.norm(directions - familiar[nearest], axis=1)
    return {"novelty": distances / calibration["novelty_limit"]} | predictions


def described(task: Task, predictions: Predictions, row: int) -> dict[str, Any]:
    """Returns one clip's prediction as `predict` gives it, with its novelty if that is known."""
    description = task.describe(predictions, row)
    if "novelty" not in predictions:
        return description
    novelty = float(predictions["novelty"][row])
    return description | {"novelty": novelty, "unfamiliar": novelty > 1}


def _some(examples: Sequence[Example]) -> Sequence[Example]:
    return examples[:: math.ceil(len(examples) / MOST_CLIPS) or 1]


def _unit(summaries: Any) -> Summaries:
    summaries = np.asarray(summaries, np.float32)
    return summaries / (np.linalg.norm(summaries, axis=1, keepdims=True) + 1e-12)


def _distances(clips: Summaries, familiar: Summaries) -> Float[np.ndarray, "clips familiar"]:
    return np.sqrt(np.maximum(2 - 2 * clips @ familiar.T, 0))
