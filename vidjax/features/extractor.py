"""Running a model's frozen part over a stream of clips, on every local device.

Training, prediction and sliding windows all pass through `Extractor.stream`.
"""

import collections
import dataclasses
import functools
import itertools
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, UInt8, UInt32

from vidjax.base import parallel
from vidjax.base.errors import UserError
from vidjax.data.augment import Augmentation
from vidjax.data.batches import Clips, Features, collate, spec_of, with_length
from vidjax.features import program
from vidjax.models import arrays
from vidjax.models.spec import ModelSpec

T = TypeVar("T")

# Part of the feature cache's key: raise it when the same frames would give other features.
VERSION = 3

_CPU_BATCH, _ACCELERATOR_BATCH = 16 * 224 * 224, 128 * 224 * 224  # in pixels
_MOST_CPU_BATCHES = 16  # at once, since each takes up to 300 MB. XLA uses any further cores itself.


@dataclasses.dataclass(frozen=True)
class Job(Generic[T]):
    """One clip to embed."""

    tag: T
    frames: UInt8[np.ndarray, "frames height width 3"]
    times: Float[np.ndarray, " frames"]
    augmentation_key: UInt32[np.ndarray, " 2"] | None = None
    # The frames' numbers in their video. What the job before has computed of them is reused.
    frame_numbers: Sequence[int] | None = None


@dataclasses.dataclass
class _Piece:
    """Frames that the model needs together: one, or for some backbones a whole clip."""

    clip: Any  # a Clips of one clip, which is dropped once it is computed
    augmentation_key: UInt32[np.ndarray, " 2"] | None
    features: Features | None = None


class Extractor:
    def __init__(self, spec: ModelSpec):
        self.spec = spec
        self._on_cpu = jax.default_backend() == "cpu"

    def stream(
        self, jobs: Iterable[Job[T]], known: dict[Any, Any] | None = None
    ) -> Iterator[tuple[T, Features]]:
        """Yields each job's tag and features, in order. All frames must have one size.

        Batches run across the ends of clips, and the next ones are gathered while they run.
        `known` keeps the latest job's numbered frames from one call to the next.
        """
        waiting: collections.deque[tuple[T, list[_Piece], np.ndarray]] = collections.deque()

        def new_pieces() -> Iterator[_Piece]:
            before = {} if known is None else known
            for job in jobs:
                pieces, new, by_numbers = self._cut(job, before)
                before.clear()
                before.update(by_numbers)
                waiting.append((job.tag, pieces, job.times[:: self.spec.frames_a_piece]))
                yield from new

        def finished() -> Iterator[tuple[T, Features]]:
            while waiting and all(piece.features is not None for piece in waiting[0][1]):
                tag, pieces, starts = waiting.popleft()
                yield tag, _joined(pieces, starts)

        batches = enumerate(self._batches(new_pieces()))
        run = functools.partial(self._run, *self._compiled)
        for batch, features in parallel.thread_map(run, batches, self._streams):
            for row, piece in enumerate(batch):
                piece.clip, piece.features = None, Features(*(part[row] for part in features))
            yield from finished()
        yield from finished()

    def batch_size(self, piece_bytes: int) -> int:
        """Returns how many pieces run at once, which is a power of two."""
        fitting = (_CPU_BATCH if self._on_cpu else _ACCELERATOR_BATCH) * 3 // piece_bytes
        return 2 ** max(fitting.bit_length() - 1, 0)

    def frames_per_second(self) -> float:
        """Measures the speed on this hardware, roughly."""
        size, length = self.spec.input_size, self.spec.frames_a_piece
        job = Job(None, np.zeros((length, size, size, 3), np.uint8), np.zeros(length))
        count = self._streams * self.batch_size(job.frames.size)
        list(self.stream([job] * self.batch_size(job.frames.size)))  # compiles
        start = time.perf_counter()
        list(self.stream([job] * count))
        return count * length / (time.perf_counter() - start)

    @property
    def _streams(self) -> int:
        # XLA spreads one small batch poorly over CPU cores; a batch for each core keeps all busy.
        if self._on_cpu:
            return min(parallel.cores(), _MOST_CPU_BATCHES)
        return 4 * jax.local_device_count()

    def _cut(
        self, job: Job[T], known: dict[tuple[int, ...], _Piece]
    ) -> tuple[list[_Piece], list[_Piece], dict[tuple[int, ...], _Piece]]:
        """Returns a job's pieces, those of them that are not `known`, and all by frame numbers."""
        length = self.spec.frames_a_piece
        if job.frame_numbers is None:
            known = {}  # Its frames are not those of any other job.
        numbers = job.frame_numbers or range(len(job.frames))
        pieces: list[_Piece] = []
        new: list[_Piece] = []
        by_numbers: dict[tuple[int, ...], _Piece] = {}
        for start in range(0, len(job.frames), length):
            span = slice(start, start + length)
            name = tuple(numbers[span])
            piece = by_numbers.get(name) or known.get(name)
            if piece is None and _repeats(job, start, length):
                piece = pieces[-1]
            if piece is None:
                times = (job.times[span] - job.times[start]).astype(np.float32)
                clip = Clips(job.frames[span], np.ones(len(times), bool), times)
                piece = _Piece(clip, job.augmentation_key)
                new.append(piece)
            pieces.append(piece)
            by_numbers[name] = piece
        return pieces, new, by_numbers if job.frame_numbers else {}

    def _batches(self, pieces: Iterator[_Piece]) -> Iterator[tuple[list[_Piece], Clips]]:
        """Yields pieces with their frames as one padded batch."""
        for length, alike in itertools.groupby(pieces, self._padded_length):
            yield from self._batches_of(length, alike)

    def _batches_of(
        self, length: int, pieces: Iterator[_Piece]
    ) -> Iterator[tuple[list[_Piece], Clips]]:
        for number, first in enumerate(pieces):
            row_spec = with_length(spec_of(first.clip), length)
            rows = self.batch_size(row_spec.frames.size)
            batch = [first, *itertools.islice(pieces, rows - 1)]
            if number == 0:  # If these are all, they need not cost as much as a full batch.
                rows = 2 ** (len(batch) - 1).bit_length()
            yield batch, collate((piece.clip for piece in batch), rows, row_spec)

    def _padded_length(self, piece: _Piece) -> int:
        """A still would cost as much as a clip, if it were padded to one."""
        is_still = len(piece.clip.mask) == 1
        if is_still and self.spec.architecture.abstract_backbone.takes_one_frame:
            return 1
        return self.spec.frames_a_piece

    def _run(
        self,
        embed: program.Embed,
        replicas: Sequence[tuple[jax.Device, arrays.Arrays]],
        numbered_batch: tuple[int, tuple[list[_Piece], Clips]],
    ) -> tuple[list[_Piece], Features]:
        number, (pieces, clips) = numbered_batch
        device, weights = replicas[number % len(replicas)]
        clips = jax.device_put(clips, device)
        keys = np.zeros((len(clips.frames), 2), np.uint32)
        augmented = np.zeros(len(clips.frames), bool)
        for row, piece in enumerate(pieces):
            if piece.augmentation_key is not None:
                keys[row], augmented[row] = piece.augmentation_key, True
        if augmented.any():
            frames = _augment(self.spec.augmentation, clips.frames, keys, augmented)
            clips = clips._replace(frames=frames)
        features = jax.device_get(embed(weights, clips))
        if not np.isfinite(features.values[features.mask]).all():
            source = self.spec.weights.source
            raise UserError(f"The weights {source} give NaN or infinite features.")
        return pieces, features

    @functools.cached_property
    def _compiled(self) -> tuple[program.Embed, list[tuple[jax.Device, arrays.Arrays]]]:
        """Returns the compiled frozen part, and its weights on each device."""
        embed, weights = program.compiled(self.spec)
        return embed, [(device, jax.device_put(weights, device)) for device in jax.local_devices()]


def _repeats(job: Job[T], start: int, length: int) -> bool:
    """Says whether a piece is one frame that equals the one before, as where nothing moves."""
    return length == 1 and start > 0 and np.array_equal(job.frames[start], job.frames[start - 1])


def _joined(pieces: Sequence[_Piece], starts: Float[np.ndarray, " pieces"]) -> Features:
    """Returns the real moments of a clip's pieces, on the clip's own clock."""
    parts, masks, own_times = zip(*(p.features or () for p in pieces), strict=True)
    times = np.concatenate(list(map(np.add, own_times, starts.astype(np.float32))))
    values, mask = np.concatenate(parts), np.concatenate(masks)
    return Features(values[mask], mask[mask], times[mask])


@functools.partial(jax.jit, static_argnums=0)
def _augment(
    augmentation: Augmentation,
    clips: UInt8[Array, "clips frames height width 3"],
    keys: UInt32[Array, "clips 2"],
    chosen: Bool[Array, " clips"],
) -> UInt8[Array, "clips frames height width 3"]:
    changed = augmentation.of_clips(jax.random.wrap_key_data(keys, impl="threefry2x32"), clips)
    return jnp.where(chosen[:, None, None, None, None], changed, clips)
