"""Grad-CAM (Selvaraju et al., 2017) for a clip: where and when the evidence for a class lies."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from vidjax.base import parallel
from vidjax.data.batches import Clips, Features
from vidjax.models import arrays
from vidjax.runs.run import Run
from vidjax.video import Clip

Heat = Float[np.ndarray, "frames height width"]


def heat(run: Run, clip: Clip, label: str) -> Heat:
    """Returns the evidence for `label` in each cell of the last maps. It sums to 1, or is all 0."""
    last = _last_stage(run, clip)
    grads = _gradient_of_log_odds(run, last, label)
    maps, grads = (run.model.backbone.maps(x[0]) for x in (last.values, grads))
    # What is the same everywhere in the clip cannot say where, however much it counts.
    maps = maps - maps.mean(axis=(0, 1, 2))
    evidence = np.maximum(np.einsum("thwc,tc->thw", maps, grads.mean(axis=(1, 2))), 0)
    # A backbone of whole clips may have fewer moments than the clip has frames.
    evidence = evidence[np.arange(len(clip.frames)) * len(evidence) // len(clip.frames)]
    return evidence / (evidence.sum() or 1)


def _last_stage(run: Run, clip: Clip) -> Features:
    """Returns the backbone's last output for a batch of this one clip, a piece on each core."""
    skeleton, weights = arrays.split(run.model.backbone)
    weights = jax.device_put(weights)
    forward = jax.jit(lambda weights, clips: skeleton.fill(weights).encode(clips)[-1])
    whole = Clips(clip.frames, np.ones(len(clip.frames), bool), np.float32(clip.times))
    length = run.model.backbone.frames_a_piece(len(clip.frames))

    def encode(start: int) -> Features:
        return forward(weights, Clips(*(part[None, start : start + length] for part in whole)))

    pieces = parallel.thread_map(encode, range(0, len(clip.frames), length))
    return jax.tree.map(lambda *parts: jnp.concatenate(parts, axis=1), *pieces)


def _gradient_of_log_odds(run: Run, last: Features, label: str) -> Array:
    model = run.model

    def log_odds(values: Array) -> Array:
        features = model.backbone.pooled(last._replace(values=values), model.head.grid)
        return run.task.evidence(model.classify(features).logits, label)[0]

    return jax.jit(jax.grad(log_odds))(last.values)
