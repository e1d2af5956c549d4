"""Features on disk: one file for each video and view, named after all that went into it."""

import dataclasses
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import filelock
import jax
import numpy as np

from vidjax.base import cache, parallel, progress
from vidjax.base.errors import UserError
from vidjax.data import arrays
from vidjax.data.augment import Augmentation
from vidjax.data.batches import Frames, Inputs
from vidjax.data.examples import Example
from vidjax.data.sampler import Sampler
from vidjax.data.survey import check_unchanged
from vidjax.features.extractor import Job
from vidjax.features.pixels import Encoder, Pixels

# An example, and the views of it that are wanted. View 0 is the clean one.
Request = tuple[Example, list[int]]


class FeatureStore:
    def __init__(
        self,
        extractor: Encoder,
        sampler: Sampler,
        augmentation: Augmentation | None = None,
        seed: int = 0,
    ):
        self.extractor, self.sampler = extractor, sampler
        self._augmentation = augmentation
        self._draws = (augmentation and dataclasses.asdict(augmentation), seed)
        name = f"{extractor.weights.backbone}-{cache.key(extractor.key, sampler.key)}"
        self._folder = cache.root() / "features" / name

    def load(self, example: Example, view: int = 0) -> Inputs:
        parts = arrays.load(self._path(example, view))
        return Frames(*parts) if isinstance(self.extractor, Pixels) else parts[0]

    def load_frame(self, example: Example, frame: int, view: int = 0) -> Inputs:
        """Returns one frame as a clip. Past the example's last frame, the count starts again."""
        row = arrays.load_row(self._path(example, view), frame)[None]
        return Frames(row, np.zeros(1, np.float32)) if isinstance(self.extractor, Pixels) else row

    def missing(self, examples: Iterable[Example], train_views: int = 0) -> list[Request]:
        """Returns what is not yet stored. Only training examples have augmented views."""
        requests: dict[str, Request] = {}
        for example in examples:
            views = range(1 + train_views * (example.split == "train"))
            if absent := [view for view in views if not self._path(example, view).exists()]:
                requests.setdefault(example.digest, (example, absent))
        return list(requests.values())

    def fill(self, requests: Sequence[Request]) -> None:
        if not requests:
            return
        self._folder.mkdir(parents=True, exist_ok=True)
        self._check_room(requests)
        # A second process waits here, and then finds done what it shares with the first.
        with filelock.FileLock(self._folder / f"lock-{jax.process_index()}"):
            requests = [
                (example, absent)
                for example, views in requests
                if (absent := [view for view in views if not self._path(example, view).exists()])
            ]
            total = sum(len(views) for _, views in requests)
            results = (
                self.extractor.stream(self._jobs(requests), self._augmentation) if total else ()
            )
            for path, inputs in progress.bar(results, "Preparing clips", "clip", total=total):
                arrays.save(path, *jax.tree.leaves(inputs))

    def _check_room(self, requests: Sequence[Request]) -> None:
        """Frames, unlike features, can take many times the room of their videos."""
        if isinstance(self.extractor, Pixels):
            frames = sum(1 if e.is_still else self.sampler.num_frames for e, _ in requests)
            needed = frames * 3 * self.extractor.input_size**2
            if needed > (free := shutil.disk_usage(self._folder).free):
                raise UserError(
                    f"The frames need up to {needed / 1e9:,.1f} GB in {cache.root()}, which has "
                    f"{free / 1e9:,.1f} GB free. Set VIDJAX_CACHE to a larger disk, or lower "
                    "data.num_frames or model.frame_size."
                )

    def _jobs(self, requests: Sequence[Request]) -> Iterator[Job[Path]]:
        def decode(request: Request) -> list[Job[Path]]:
            example, views = request
            clip = self.sampler.read(example.path, self.extractor.input_size)
            check_unchanged(example)
            paths = [self._path(example, view) for view in views]
            # Drawn from the entry's own name, a view depends on no other example.
            keys = [np.frombuffer(bytes.fromhex(path.stem[:16]), "<u4") for path in paths]
            return [
                Job(p, clip.frames, k if v else None, clip.times)
                for p, k, v in zip(paths, keys, views, strict=True)
            ]

        for jobs in parallel.thread_map(decode, requests):
            yield from jobs

    def _path(self, example: Example, view: int) -> Path:
        name = cache.key(example.digest, self._draws, view) if view else example.digest
        return self._folder / f"{name}.npy"
