"""Grad-CAM (Selvaraju et al., 2017) for a clip: where and when the evidence for a class lies."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from vidjax.base import parallel
from vidjax.data.batches import Frames
from vidjax.features.extractor import Extractor
from vidjax.models.backbones import Backbone
from vidjax.models.heads.base import Logits
from vidjax.models.pixels import PixelModel
from vidjax.runs.run import Run
from vidjax.video import Clip

Heat = Float[np.ndarray, "frames height width"]


def heat(run: Run, clip: Clip, label: str) -> Heat:
    """Returns the evidence for `label` in each cell of the last maps. It sums to 1, or is all 0."""
    mask, model = jnp.ones((1, len(clip.frames)), bool), run.model
    if isinstance(model, PixelModel):
        frames = Frames(clip.frames[None], clip.times[None].astype(np.float32))
        (maps,), real = jax.jit(lambda: model.volumes(frames, mask))()
        slope = _slope(lambda x: model.decide(x[None], real), maps, run, label)
    else:
        assert isinstance(run.extractor, Extractor)
        backbone, grid = run.extractor.weights.build(), run.extractor.grid
        last = _last_stage(backbone, clip)
        slope = _slope(lambda x: model(backbone.features(x, grid)[None], mask), last, run, label)
        maps, slope = backbone.maps(last), backbone.maps(slope)
    # What is the same everywhere in the clip cannot say where, however much it counts.
    maps = maps - maps.mean(axis=(0, 1, 2))
    evidence = np.maximum(np.einsum("thwc,tc->thw", maps, slope.mean(axis=(1, 2))), 0)
    # A 3D network has fewer moments than the clip has frames.
    evidence = evidence[np.arange(len(clip.frames)) * len(evidence) // len(clip.frames)]
    return evidence / (evidence.sum() or 1)


def _last_stage(backbone: Backbone, clip: Clip) -> Float[Array, "frames ..."]:
    graph, state = nnx.split(backbone)
    state = jax.device_put(state)
    forward = jax.jit(lambda state, frame: nnx.merge(graph, state).unpooled(frame[None])[0])
    return jnp.stack(list(parallel.thread_map(lambda frame: forward(state, frame), clip.frames)))


def _slope(logits: Callable[[Array], Logits], at: Array, run: Run, label: str) -> Array:
    """Returns the gradient of the label's log odds."""
    chosen = np.array(run.classes) == label

    def log_odds(x: Array) -> Array:
        classes = nnx.logsumexp(logits(x).reshape(len(chosen), -1), axis=1)  # of a quantity's bins
        return classes[chosen.argmax()] - nnx.logsumexp(classes[~chosen])

    return jax.jit(jax.grad(log_odds))(at)
