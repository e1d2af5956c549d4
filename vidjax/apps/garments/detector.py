"""Finding people with DETR."""

import reprlib
from collections.abc import Callable
from pathlib import Path

import cv2
import jax
import numpy as np
from flax import nnx
from jaxtyping import Float

from vidjax.base.errors import UserError
from vidjax.features.frozen import freeze
from vidjax.features.layers import Target
from vidjax.models import detr, precision
from vidjax.models import weights as weights_lib
from vidjax.video.footage import Picture

# A row for each person: a box in the frame's pixels, and perhaps its probability.
People = Float[np.ndarray, "people columns"]
Detector = Callable[[Picture], People]


def people_in(frame: Picture, detect: Detector) -> Float[np.ndarray, "people 5"]:
    """Returns a detector's boxes, each with a probability, which is 1 where it gives none."""
    answer = detect(frame)
    mistake = UserError(
        "The detector must return a row for each person, or an empty list: left, top, right, "
        f"bottom and perhaps a probability. It returned {reprlib.repr(answer)}."
    )
    try:
        rows = np.array([[*row, 1][:5] for row in answer], float).reshape(len(answer), 5)
    except (TypeError, ValueError) as error:
        raise mistake from error
    if not np.isfinite(rows).all() or np.any(rows[:, 2:4] < rows[:, :2]):
        raise mistake
    return rows


def download() -> Path:
    advice = "To supply the file: --config.people.weights=PATH/model.safetensors"
    return weights_lib.fetch(detr.REPO, advice)


def load_detr(weights: str, size: int, threshold: float) -> Detector:
    """Returns a detector that reduces a frame's longer side to `size`."""
    path = download() if weights == "coco" else Path(weights).expanduser()
    model = weights_lib.load("DETR", detr.SPEC, path)
    graph, state = nnx.split(freeze(model, Target(jax.default_backend())))
    leaves, structure = jax.tree.flatten(jax.device_put(state))
    forward = jax.jit(
        lambda leaves, x: nnx.merge(graph, jax.tree.unflatten(structure, leaves))(x[None])
    )

    def detect(frame: Picture) -> People:
        sides = np.array(frame.shape[1::-1])
        reduced = np.maximum(np.round(sides * size / sides.max()), 32).astype(int).tolist()
        pixels = cv2.resize(frame, reduced, interpolation=cv2.INTER_AREA)
        with precision.products_in("float32"):
            (probabilities,), (boxes,) = jax.device_get(forward(leaves, pixels))
        rows = np.column_stack(
            [boxes.clip(0, 1) * np.tile(sides, 2), probabilities[:, detr.PERSON]]
        )
        return rows[rows[:, 4] > threshold]

    return detect
