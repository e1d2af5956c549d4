"""Running a frozen backbone over a stream of clips, on every local device."""

import collections
import dataclasses
import functools
import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, UInt8, UInt32

from vidjax.base import parallel
from vidjax.base.errors import UserError
from vidjax.data.augment import Augmentation
from vidjax.features.frozen import apply_in_chunks, freeze
from vidjax.models import weights as weights_lib

T = TypeVar("T")
Images = UInt8[np.ndarray, "images height width 3"]
Features = Float[np.ndarray, "images features"]

# Part of the feature cache's key: raise it when the same frames would give other features.
VERSION = 1

_CPU_BATCH, _ACCELERATOR_BATCH = 8 * 224 * 224, 128 * 224 * 224  # in pixels


@dataclasses.dataclass(frozen=True)
class Job(Generic[T]):
    """One clip to embed, changed by the augmentation that `key` draws, if it has one."""

    tag: T
    frames: Images
    key: UInt32[np.ndarray, " 2"] | None = None
    times: Float[np.ndarray, " frames"] | None = None


class Extractor:
    """A frozen backbone. Call it with uint8 RGB images to get float32 features."""

    def __init__(self, weights: weights_lib.Weights, size: int = 0, grid: int = 0):
        self.weights, self.grid = weights, grid
        self._on_cpu = jax.default_backend() == "cpu"
        self.dtype = jnp.dtype(jnp.float32 if self._on_cpu else jnp.bfloat16)
        outline = weights_lib.outline(weights.backbone)
        self.input_size, self._min_size = size or outline.input_size, outline.min_size
        self.preprocessing = {
            "size": self.input_size,
            "mean": list(outline.mean),
            "std": list(outline.std),
        } | ({"grid": grid} if grid else {})
        self.key = (VERSION, weights.backbone, weights.digest, self.preprocessing, self.dtype.name)

    def __call__(self, images: Images) -> Features:
        images = np.asarray(images)
        if images.dtype != np.uint8 or images.ndim != 4 or images.shape[3] != 3:
            raise UserError(
                f"Images must be uint8 [N, H, W, 3], not {images.dtype} {list(images.shape)}."
            )
        if not len(images) or min(images.shape[1:3]) < self._min_size:
            raise UserError(f"Give at least one image, of at least {self._min_size} pixels a side.")
        ((_, features),) = self.stream([Job(None, images)])
        return features

    def stream(
        self, jobs: Iterable[Job[T]], augmentation: Augmentation | None = None
    ) -> Iterator[tuple[T, Features]]:
        """Yields each job's tag and features, in order. All frames must have one size.

        Batches run across the ends of clips, and the next ones are gathered while they run.
        """
        embed, replicas = self._network
        waiting: collections.deque[tuple[T, int]] = collections.deque()

        def frames() -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
            for job in jobs:
                waiting.append((job.tag, len(job.frames)))
                yield from zip(job.frames, itertools.repeat(job.key))

        def run(numbered: tuple[int, list[tuple[np.ndarray, np.ndarray | None]]]) -> Features:
            number, batch = numbered
            device, state = replicas[number % len(replicas)]
            padded = batch + batch[-1:] * (self.batch_size(batch[0][0]) - len(batch))
            images = jax.device_put(np.stack([frame for frame, _ in padded]), device)
            if (chosen := np.array([key is not None for _, key in padded])).any():
                keys = np.array([(0, 0) if key is None else key for _, key in padded], np.uint32)
                images = _augment(augmentation, images, keys, chosen)
            return np.asarray(embed(state, images))[: len(batch)]

        rows: list[np.ndarray] = []
        for features in parallel.thread_map(run, enumerate(self._batches(frames())), self._streams):
            if not np.isfinite(features).all():
                raise UserError(f"The weights {self.weights.source} give NaN or infinite features.")
            rows.extend(features)
            while waiting and len(rows) >= waiting[0][1]:
                tag, count = waiting.popleft()
                yield tag, np.stack(rows[:count])
                del rows[:count]

    @functools.cached_property
    def features(self) -> int:
        images = jax.ShapeDtypeStruct((1, self.input_size, self.input_size, 3), jnp.uint8)
        outline = weights_lib.outline(self.weights.backbone)
        return int(jax.eval_shape(lambda net, x: net(x, self.grid), outline, images).shape[1])

    def whole_clip(self, num_frames: int) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((num_frames, self.features), np.float32)

    def batch_size(self, frame: UInt8[np.ndarray, "height width 3"]) -> int:
        fitting = (_CPU_BATCH if self._on_cpu else _ACCELERATOR_BATCH) * 3 // frame.size
        return 2 ** max(fitting.bit_length() - 1, 0)

    def frames_per_second(self) -> float:
        """Measures the speed on this hardware, roughly."""
        frame = np.zeros((self.input_size, self.input_size, 3), np.uint8)
        images = np.broadcast_to(frame, (self._streams * self.batch_size(frame), *frame.shape))
        self(images[:1])  # compiles
        start = time.perf_counter()
        self(images)
        return len(images) / (time.perf_counter() - start)

    @property
    def _streams(self) -> int:
        # XLA spreads one small batch poorly over CPU cores; a batch for each core keeps all busy.
        return parallel.cores() if self._on_cpu else 4 * jax.local_device_count()

    def _batches(
        self, frames: Iterator[tuple[np.ndarray, Any]]
    ) -> Iterator[list[tuple[np.ndarray, Any]]]:
        for first in frames:
            yield [first, *itertools.islice(frames, self.batch_size(first[0]) - 1)]

    @functools.cached_property
    def _network(self) -> tuple[Callable[..., Array], list[tuple[jax.Device, list[Array]]]]:
        """Returns the compiled function, and its weights on each device."""
        graph, state = nnx.split(freeze(self.weights.build(), self._on_cpu))
        # Flat, because walking the nested state takes milliseconds on every call.
        leaves, structure = jax.tree.flatten(state)
        leaves = [leaf.astype(self.dtype, copy=False) for leaf in leaves]

        @jax.jit
        def embed(leaves: list[Array], images: UInt8[Array, "images height width 3"]) -> Array:
            backbone = nnx.merge(graph, jax.tree.unflatten(structure, leaves))
            x = backbone.normalize(images).astype(self.dtype)
            for stage in backbone.stages().values():
                x = apply_in_chunks(stage, x) if self._on_cpu else stage(x)
            # Fused with a bfloat16 convolution, the mean comes out as NaN on the CPU in JAX 0.12.1.
            return backbone.features(jax.lax.optimization_barrier(x).astype(jnp.float32), self.grid)

        return embed, [(device, jax.device_put(leaves, device)) for device in jax.local_devices()]


@functools.partial(jax.jit, static_argnums=0)
def _augment(
    augmentation: Augmentation,
    images: UInt8[Array, "images height width 3"],
    keys: UInt32[Array, "images 2"],
    chosen: Bool[Array, " images"],
) -> UInt8[Array, "images height width 3"]:
    changed = jax.vmap(augmentation)(jax.random.wrap_key_data(keys, impl="threefry2x32"), images)
    return jnp.where(chosen[:, None, None, None], changed, images)


def load_backbone(name: str, weights: str | Path = "imagenet") -> Extractor:
    """Returns a function from uint8 RGB images [N, H, W, 3] to float32 features [N, D].

    It normalises the images but does not resize them: its `input_size` is the size they should be.
    `weights` is "imagenet", "random" or the path of a safetensors file.
    """
    return Extractor(weights_lib.resolve(name, weights))
