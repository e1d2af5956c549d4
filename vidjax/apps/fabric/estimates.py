"""A bending length with its interval: in real units, and from several videos of one fabric."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy import optimize, special

from vidjax.apps.fabric.refusals import Refusal
from vidjax.base.errors import UserError, check_number
from vidjax.cloth.fabric import materials
from vidjax.cloth.solvers.forces import GRAVITY
from vidjax.tasks.number import COVERAGE

# "name", "unit", "value", "interval", and the "cause" and "reason" of a value that is None.
Estimate = dict[str, Any]

WEIGHTS = (10, 2000)  # g/m²
# The share of the squared error that videos of one fabric have in common.
SHARED_ERROR = 0.75
OUT_OF_RANGE = ("too_soft", "too_stiff")
_DEVIATIONS = float(special.ndtri((1 + COVERAGE) / 2))  # in half an interval
_CHANCE_OF_FALSE_ALARM = 0.001  # that videos of one fabric are said to disagree


def check_swatch(size: Any, weight: Any) -> None:
    """Raises unless `size` is a swatch's side in metres, and `weight` None or a fabric's."""
    smallest, largest = materials.SIDES
    if size is None:
        raise UserError(
            "Give the side of the swatch in metres, such as --size 0.3 (in Python, size=0.3). "
            "A video does not show how large it is."
        )
    check_number("--size", size, -math.inf)
    if not smallest <= size <= largest:
        meant = [size / parts for parts in (100, 1000) if smallest <= size / parts <= largest]
        advice = f"Did you mean {meant[0]:g}?" if meant else "Cut a square of such a size."
        raise UserError(
            f"--size is the swatch's side in metres, from {smallest:g} to {largest:g}, "
            f"not {size:g}. {advice}"
        )
    check_weight(weight)


def check_weight(weight: Any) -> None:
    check_number("--weight", weight, -math.inf)
    lightest, heaviest = WEIGHTS
    if weight is not None and not lightest <= weight <= heaviest:
        from_kilograms = 1000 * weight
        is_plausible = lightest <= from_kilograms <= heaviest
        advice = f" Did you mean {from_kilograms:g}?" if is_plausible else ""
        raise UserError(
            f"--weight is the fabric's weight in g/m², from {lightest} to {heaviest}, "
            f"not {weight:g}.{advice}"
        )


def bending_length(value: float, interval: Sequence[float]) -> Estimate:
    """Returns an estimate from centimetres."""
    known = {"value": float(value), "interval": [float(end) for end in interval]}
    return {"name": "bending length", "unit": "cm", **known, "cause": None, "reason": None}


def refused(refusal: Refusal) -> Estimate:
    unknown = {"value": None, "interval": None, "cause": refusal.cause, "reason": refusal.reason}
    return bending_length(0, ()) | unknown


def described(estimate: Estimate, weight: float | None) -> dict[str, Any]:
    """Returns the `label` and the `estimate`, and with a weight in g/m² the `bending_stiffness`."""
    value = estimate["value"]
    found = {"label": "unknown" if value is None else f"{value:.2f} cm", "estimate": estimate}
    if weight is None:
        return found
    stiffness: dict[str, Any] = {
        "name": "bending stiffness",
        "unit": "N·m",
        "value": None,
        "interval": None,
    }
    if value is not None:
        stiffness["value"] = bending_stiffness(value, weight)
        stiffness["interval"] = [bending_stiffness(end, weight) for end in estimate["interval"]]
    return found | {"bending_stiffness": stiffness}


def bending_stiffness(centimetres: float, weight: float) -> float:
    """Returns Peirce's flexural rigidity in N·m, from a bending length and a weight in g/m²."""
    return weight / 1000 * GRAVITY * (centimetres / 100) ** 3


def combine(each: Sequence[Mapping[str, Any]]) -> Estimate:
    """Returns one estimate from those of several videos of one fabric, or raises a Refusal.

    It is the mean of their logarithms that has the least variance, given that SHARED_ERROR does
    not average out. So no number of videos narrows the interval beyond that share.
    """
    # A copy of a video is no new evidence.
    answers = {(one["value"], *one["interval"]) for one in each if one["value"] is not None}
    outside = [one for one in each if one["cause"] in OUT_OF_RANGE]
    if len(outside) >= len(answers):  # Then the answers are only those that erred inwards.
        first = (outside or each)[0]
        raise Refusal(first["cause"], first["reason"])
    values, lows, highs = np.log(sorted(answers)).T
    # One end of an interval may have been cut off at the end of the range.
    deviations = np.maximum(values - lows, highs - values) / _DEVIATIONS
    if len(answers) == 1:
        ((value, *interval),) = answers
        return bending_length(value, interval)
    _check_agreement(values, deviations)

    correlation = SHARED_ERROR + (1 - SHARED_ERROR) * np.eye(len(values))
    covariance = correlation * np.outer(deviations, deviations)
    weights = _weights_of_least_variance(covariance)
    mean, half_width = weights @ values, _DEVIATIONS * math.sqrt(weights @ covariance @ weights)
    ends = np.clip([mean - half_width, mean + half_width], lows.min(), highs.max())
    return bending_length(math.exp(mean), np.exp(ends).tolist())


def _check_agreement(
    values: Float[np.ndarray, " videos"], deviations: Float[np.ndarray, " videos"]
) -> None:
    mean = np.average(values, weights=deviations**-2)
    chi_square = np.sum(((values - mean) / deviations) ** 2)
    if special.chdtrc(len(values) - 1, chi_square) < _CHANCE_OF_FALSE_ALARM:
        least, most = np.exp([values.min(), values.max()])
        raise Refusal(
            "disagreement",
            f"The videos give {least:.2f} to {most:.2f} cm, which is too far apart for one fabric.",
        )


def _weights_of_least_variance(
    covariance: Float[np.ndarray, "videos videos"],
) -> Float[np.ndarray, " videos"]:
    """Returns generalised least squares' weights, with none below 0, so the mean lies between."""
    root = np.linalg.cholesky(covariance)
    weights, _ = optimize.nnls(root.T, np.linalg.solve(root, np.ones(len(root))))
    return weights / weights.sum()
