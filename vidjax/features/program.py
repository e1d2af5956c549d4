"""A model's frozen part as compiled code and the weights that it takes.

Tracing a backbone and converting its weights take longer than a short video does, so on a CPU the
cache keeps both.
"""

import contextlib
import functools
import threading
from collections.abc import Callable
from pathlib import Path

import flax
import jax
import numpy as np
import safetensors

from vidjax.base import cache, tensors
from vidjax.data.batches import Clips, Features, spec_of
from vidjax.features import frozen
from vidjax.features.series import Series
from vidjax.models import arrays, precision
from vidjax.models.backbones.base import as_it_is
from vidjax.models.spec import ModelSpec

Embed = Callable[[arrays.Arrays, Clips], Features]

_PACKAGE = Path(__file__).parents[1]


def compiled(spec: ModelSpec) -> tuple[Embed, arrays.Arrays]:
    """Returns the function, and its weights in host memory."""
    if jax.default_backend() != "cpu":
        embed, weights = _prepare(spec)
        return jax.jit(embed), weights
    is_lasting = spec.weights.file_state is not None and not spec.architecture.plugins
    on_cpu = _Stored(spec) if is_lasting and not spec.architecture.trained_stages else _OnCpu(spec)
    return on_cpu.embed, on_cpu.weights()


def _prepare(spec: ModelSpec) -> tuple[Embed, arrays.Arrays]:
    on_cpu = jax.default_backend() == "cpu"
    model = frozen.accelerated(spec.build_abstract())
    skeleton, abstract = arrays.split(model)
    # Only the backbone's pretrained weights have values here, and `frozen` reads no others.
    weights = {
        name: value if on_cpu else value.astype(model.dtype, copy=False)
        for name, value in abstract.items()
        if isinstance(value, np.ndarray) and name.startswith(arrays.BACKBONE)
    }
    abstract = spec_of(abstract)
    wrap_stage = frozen.in_chunks if on_cpu else as_it_is

    def embed(weights: arrays.Arrays, clips: Clips) -> Features:
        return skeleton.fill(abstract | weights).frozen(clips, wrap_stage)

    return embed, weights


class _OnCpu:
    """The weights, and a series of programs for each shape of a batch."""

    def __init__(self, spec: ModelSpec):
        self._prepared = functools.cache(functools.partial(_prepare, spec))
        self._by_shape: dict[tuple[int, ...], Series] = {}
        self._lock = threading.Lock()

    def weights(self) -> arrays.Arrays:
        return self._prepared()[1]

    def embed(self, weights: arrays.Arrays, clips: Clips) -> Features:
        shape = clips.frames.shape
        with self._lock:
            if shape not in self._by_shape:
                self._by_shape[shape] = self._series(weights, clips)
        return Features(*self._by_shape[shape](weights, clips))

    def _series(self, weights: arrays.Arrays, clips: Clips) -> Series:
        return Series.traced(self._prepared()[0], spec_of(weights), spec_of(clips))


class _Stored(_OnCpu):
    """The same as an entry of the cache."""

    def __init__(self, spec: ModelSpec):
        super().__init__(spec)
        name = f"{spec.weights.backbone}-{cache.key(spec.frozen_key)}"
        self._folder = cache.root() / "programs" / name

    def weights(self) -> arrays.Arrays:
        path = self._folder / f"{_maker()}.safetensors"
        with contextlib.suppress(OSError, safetensors.SafetensorError):
            return tensors.mapped(path)
        weights = {name: np.asarray(x, order="C") for name, x in super().weights().items()}
        with contextlib.suppress(OSError):  # A cache that is full or read-only only costs time.
            for outdated in self._folder.glob("[!.]*.safetensors"):
                if not outdated.name.startswith(_maker()):
                    outdated.unlink()
            tensors.write(path, weights)
        return weights

    def _series(self, weights: arrays.Arrays, clips: Clips) -> Series:
        path = self._folder / f"{_maker()}-{cache.key(clips.frames.shape)}.safetensors"
        with contextlib.suppress(OSError, safetensors.SafetensorError):
            return Series.deserialized(tensors.mapped(path))
        stored = super()._series(weights, clips).serialized()
        with contextlib.suppress(OSError):  # This format tells if a file was cut short.
            tensors.write(path, stored)
        return Series.deserialized(stored)  # The next process then finds its compiled code.


@functools.cache
def _maker() -> str:
    """Returns a name that changes with the code that makes programs, and with the kind of CPU."""
    sources = [sorted((_PACKAGE / part).rglob("*.py")) for part in ("features", "models")]
    digests = [cache.key(path.read_text("utf-8")) for paths in sources for path in paths]
    settings = precision.cpu_has_bfloat16(), jax.config.values["jax_enable_x64"]
    return cache.key(digests, jax.__version__, flax.__version__, settings)
