"""Features on disk: one file for each example and view, named after all that went into it."""

import dataclasses
import itertools
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import filelock
import jax
import numpy as np
import safetensors.numpy

from vidjax.base import cache, parallel, progress, tensors
from vidjax.base.errors import UserError
from vidjax.data import examples as examples_lib
from vidjax.data import recordings
from vidjax.data.batches import Features, count_bytes
from vidjax.data.examples import Example
from vidjax.data.sampler import Sampler
from vidjax.features import extractor as extractor_lib
from vidjax.features.extractor import Extractor, Job

_BYTES_IN_A_PASS = 64 << 20  # of the frames that one thread takes from a recording at a time


class Request(NamedTuple):
    example: Example
    views: list[int]  # 0 is the clean one, and the others are augmented


class FeatureStore:
    def __init__(self, extractor: Extractor, sampler: Sampler, seed: int = 0):
        """`seed` draws the augmented views."""
        self.extractor, self.sampler, self._seed = extractor, sampler, seed
        frozen_key = extractor.spec.frozen_key
        name = f"{frozen_key[0]}-{cache.key(extractor_lib.VERSION, frozen_key, sampler.key)}"
        self._folder = cache.root() / "features" / name

    def load(self, example: Example, view: int = 0, span: slice = slice(0, None)) -> Features:
        """Reads a span of moments and no others. Past the last, the count starts again."""
        with safetensors.safe_open(self._path(example, view), "numpy") as file:
            times = file.get_tensor("times")
            moments = range(span.start % len(times), len(times))
            moments = moments[: span.stop and span.stop - span.start]
            values = file.get_slice("values")[moments.start : moments.stop]
        return Features(values, np.ones(len(values), bool), times[moments.start : moments.stop])

    def most_frames(self, examples: Sequence[Example]) -> int:
        """Returns the frames that a batch of these stored examples needs room for."""
        frames = examples_lib.most_frames(examples, self.sampler.num_frames)
        if not self.sampler.max_gap:
            return frames
        return self.extractor.spec.frames_for(max(map(self._moments, examples)), frames)

    def _moments(self, example: Example) -> int:
        with safetensors.safe_open(self._path(example, 0), "numpy") as file:
            return int(file.get_slice("times").get_shape()[0])

    def missing(self, examples: Iterable[Example], train_views: int = 0) -> list[Request]:
        """Returns what is not yet stored whole. Only training examples have augmented views."""
        absent: dict[str, Request] = {}
        for example in examples:
            wanted = range(1 + train_views) if example.split == "train" else [0]
            views = [view for view in wanted if not is_whole(self._path(example, view))]
            if len(views) > len(absent.get(example.content, Request(example, [])).views):
                absent[example.content] = Request(example, views)
        return list(absent.values())

    def fill(
        self,
        examples: Sequence[Example],
        train_views: int = 0,
        on_estimate: Callable[[float], None] | None = None,
    ) -> None:
        """Computes and stores what is missing. `on_estimate` is as for `progress.bar`."""
        if not self.missing(examples, train_views):
            return
        self._folder.mkdir(parents=True, exist_ok=True)
        # A second process waits here, and then finds done what it shares with the first.
        with filelock.FileLock(self._folder / f"lock-{jax.process_index()}"):
            requests = self.missing(examples, train_views)
            if not requests:
                return
            self._check_room(requests)
            total = sum(len(request.views) for request in requests)
            results = self.extractor.stream(self._jobs(requests))
            results = progress.bar(results, "Preparing clips", "clip", on_estimate, total=total)
            for path, features in results:
                content = {"values": features.values, "times": features.times}
                tensors.write(path, content)

    def _check_room(self, requests: Sequence[Request]) -> None:
        """A model whose backbone trains stores frames, which take far more room than videos."""
        spec = self.extractor.spec
        still, video = (count_bytes(spec.feature_spec(n)) for n in (1, self.sampler.num_frames))
        needed = sum(len(views) * (still if e.is_still else video) for e, views in requests)
        free = shutil.disk_usage(self._folder).free
        if needed > free:
            raise UserError(
                f"The prepared clips need up to {needed / 1e9:,.1f} GB in {cache.root()}, which "
                f"has {free / 1e9:,.1f} GB free. Set VIDJAX_CACHE to a larger disk, or lower "
                "data.num_frames or model.frame_size."
            )

    def _jobs(self, requests: Sequence[Request]) -> Iterator[Job[Path]]:
        by_content = {request.example.content: request for request in requests}

        def decode(examples: Sequence[Example]) -> list[list[Job[Path]]]:
            return recordings.read_in_one_pass(
                lambda e: self._decode(by_content[e.content]), examples
            )

        clip_bytes = self.sampler.num_frames * self.extractor.spec.input_size**2 * 3
        most = max(_BYTES_IN_A_PASS // clip_bytes, 1)
        parts = recordings.in_passes([request.example for request in requests], most)
        for jobs in parallel.thread_map(decode, parts):
            yield from itertools.chain(*jobs)

    def _decode(self, request: Request) -> list[Job[Path]]:
        clip = self.sampler.read_example(request.example, self.extractor.spec.input_size)
        jobs = []
        for view in request.views:
            path = self._path(request.example, view)
            # Drawn from the entry's own name, a view depends on no other example.
            key = np.frombuffer(bytes.fromhex(path.stem[:16]), "<u4") if view else None
            jobs.append(Job(path, clip.frames, clip.times, key))
        return jobs

    def _path(self, example: Example, view: int) -> Path:
        name = example.content
        if view:
            assert self.extractor.spec.augmentation is not None
            draws = dataclasses.asdict(self.extractor.spec.augmentation), self._seed
            name = cache.key(name, draws, view)
        return self._folder / f"{name}.safetensors"


def is_whole(entry: Path) -> bool:
    """Opening a safetensors file checks its length against its header."""
    try:
        with safetensors.safe_open(entry, "numpy"):
            return True
    except (FileNotFoundError, safetensors.SafetensorError):
        return False
