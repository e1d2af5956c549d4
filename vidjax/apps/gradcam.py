"""Grad-CAM (Selvaraju et al., 2017) for a clip: where and when the evidence for a class lies."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from vidjax.base import parallel
from vidjax.data.batches import Clips, Features, collate, spec_of, with_length
from vidjax.models import arrays
from vidjax.models.arrays import Arrays, Skeleton
from vidjax.models.backbones import Backbone
from vidjax.models.video_model import pooled
from vidjax.runs.run import Run
from vidjax.video import Clip

Heat = Float[np.ndarray, "frames height width"]


def heat(run: Run, clip: Clip, label: str) -> Heat:
    """Returns the evidence for `label` in each cell of the maps. It sums to 1, or is all 0."""
    skeleton, weights = arrays.split(run.model.backbone)
    weights = jax.device_put(weights)
    pieces = _in_pieces(clip, run.spec.frames_together)
    explained = _explained_stage(skeleton, weights, pieces)
    grads = _gradient_of_log_odds(run, skeleton, weights, explained, pieces, label)
    maps, grads = (run.model.backbone.maps(x[explained.mask]) for x in (explained.values, grads))
    # What is the same everywhere in the clip cannot say where, however much it counts.
    maps = maps - maps.mean(axis=(0, 1, 2))
    evidence = np.maximum(np.einsum("thwc,tc->thw", maps, grads.mean(axis=(1, 2))), 0)
    # A backbone of whole clips may have fewer moments than the clip has frames.
    evidence = evidence[np.arange(len(clip.frames)) * len(evidence) // len(clip.frames)]
    return evidence / (evidence.sum() or 1)


def _in_pieces(clip: Clip, length: int) -> Clips:
    """Returns a clip as the model reads it, with a row for each piece."""
    whole = Clips(clip.frames, np.ones(len(clip.frames), bool), np.float32(clip.times))
    starts = range(0, len(clip.frames), length)
    rows = [Clips(*(part[start : start + length] for part in whole)) for start in starts]
    row_spec = with_length(spec_of(whole), length)
    return collate(rows, len(rows), row_spec)


def _explained_stage(skeleton: Skeleton[Backbone], weights: Arrays, pieces: Clips) -> Features:
    """Returns that stage's output, computing a piece on each core."""

    @jax.jit
    def forward(weights: Arrays, clips: Clips) -> Features:
        backbone = skeleton.fill(weights)
        return backbone.encode(clips)[backbone.explained_stage]

    def encode(row: int) -> Features:
        return forward(weights, Clips(*(part[None, row] for part in pieces)))

    outputs = parallel.thread_map(encode, range(len(pieces.frames)))
    return jax.tree.map(lambda *parts: jnp.concatenate(parts), *outputs)


def _gradient_of_log_odds(
    run: Run,
    skeleton: Skeleton[Backbone],
    weights: Arrays,
    explained: Features,
    pieces: Clips,
    label: str,
) -> Array:
    def log_odds(values: Array, weights: Arrays, pieces: Clips) -> Array:
        backbone, last = skeleton.fill(weights), explained._replace(values=values)
        _, *later_stages = list(backbone.stages().values())[backbone.explained_stage :]
        for stage in later_stages:
            last = backbone.after(stage, last)
        features = pooled(backbone, type(run.model.head), last, pieces)
        one_clip = jax.tree.map(lambda part: part.reshape(1, -1, *part.shape[2:]), features)
        return run.task.evidence(run.model.classify(one_clip).logits, label)[0]

    return jax.jit(jax.grad(log_odds))(explained.values, weights, pieces)
