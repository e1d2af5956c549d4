"""vidjax, through the code that its commands use."""

import itertools
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
import optax
from flax import nnx

import vidjax
from benchmarks import worker
from vidjax.base import memory
from vidjax.cloth import film, grid, scenes
from vidjax.data import arrays
from vidjax.data.batches import Frames
from vidjax.data.examples import Example
from vidjax.data.sampler import Sampler
from vidjax.data.survey import with_digest
from vidjax.features.store import FeatureStore
from vidjax.models.classifier import Classifier
from vidjax.models.heads import HeadSettings
from vidjax.models.pixels.vgg_like import Network3D
from vidjax.runs.checkpoints import Checkpoints
from vidjax.training import loop
from vidjax.training.feed import Feed

CLOTH_STEPS = 320

memory.keep_freed()


def features(backbone: str, folder: Path) -> worker.Setup:
    embed, size = vidjax.load_backbone(backbone, "random"), worker.SIZES[backbone]
    frames = np.random.randint(0, 255, (worker.frames_a_round(backbone), size, size, 3), np.uint8)

    def from_videos() -> int:
        os.environ["VIDJAX_CACHE"] = tempfile.mkdtemp(dir=folder)  # empty, so that all is computed
        store = FeatureStore(embed, Sampler(worker.FRAMES_A_VIDEO, worker.STRIDE))
        examples = [
            with_digest(Example(p.name, str(p), "")) for p in worker.videos(folder, backbone)
        ]
        store.fill(store.missing(examples))
        return sum(len(store.load(example)) for example in examples)

    tasks = {"backbone": lambda: len(embed(frames)), "videos": from_videos}
    return worker.wanted(tasks), f"batch {embed.batch_size(frames[0])}"


def head(name: str, folder: Path) -> worker.Setup:
    classes = list(map(str, range(worker.CLASSES)))
    files = sorted(folder.glob("*.npy"))
    examples = [Example(f.name, str(f), label) for f, label in zip(files, itertools.cycle(classes))]
    train, validation = (
        Feed(
            part,
            [classes.index(example.label) for example in part],
            lambda e, _: arrays.load(Path(e.path))[0],
            jax.ShapeDtypeStruct((worker.FRAMES, worker.FEATURES), np.float32),
            worker.BATCH,
        )
        for part in (examples[: worker.TRAIN], examples[worker.TRAIN :])
    )
    settings = HeadSettings(worker.FEATURES, worker.CLASSES, worker.FRAMES, hidden=worker.HIDDEN)
    epoch = _epochs(Classifier(name, settings, nnx.Rngs(0)), train, validation, folder / name)
    return {"epoch": epoch}, f"batch {worker.BATCH}"


def _epochs(model: nnx.Module, train: Feed, validation: Feed, folder: Path) -> worker.Task:
    def fit(wait: worker.Pause) -> None:
        loop.fit(
            model,
            optax.adam(1e-4),
            train,
            validation,
            epochs=1000,
            seed=0,
            checkpoints=Checkpoints(folder),
            on_epoch=lambda _: wait(),
        )

    return worker.epochs_of(fit)


def conv3d(size: str, folder: Path) -> worker.Setup:
    """Each round is an epoch of the training loop, with one more clip to validate."""
    clips, frames, side, width, depth = worker.VOLUMES[size]
    pixels = np.random.randint(0, 255, (frames, side, side, 3), np.uint8)
    clip, count = Frames(pixels, np.zeros(frames, np.float32)), clips * worker.STEPS_A_ROUND[size]
    train = Feed(range(count), [0] * count, lambda *_: clip, clip, clips, min_slices=2)
    validation = Feed([0], [0], lambda *_: clip, clip, 1)
    settings = HeadSettings(
        3, worker.CLASSES, frames, depth=depth, hidden=worker.HIDDEN, width=width
    )
    epoch = _epochs(Network3D(settings, nnx.Rngs(0)), train, validation, folder / size)
    return {"steps": lambda: epoch() * train.steps}, ""


def cloth(_: str, folder: Path) -> worker.Setup:
    """Each round films half of the 320 distinct settings, in the next of the three scenes."""
    cloths = [c for c in grid.paper_grid((10.0,)) if c.damping in grid.DAMPINGS[::2]]
    films = [film.Film(scene, steps=CLOTH_STEPS, frames=CLOTH_STEPS) for scene in scenes.SCENES]

    def shoot(one: film.Film, batches: list[list[grid.Parameters]]) -> int:
        out = Path(tempfile.mkdtemp(dir=folder))
        one.produce(batches, {c: out / f"{number}.mp4" for number, c in enumerate(cloths)})
        return CLOTH_STEPS * len(list(out.glob("*.mp4")))

    def rounds() -> Iterator[int]:
        cheapest = film.batches(cloths)[-1]
        for one in films:  # The first round only compiles.
            one.write(one.simulate(cheapest)[0], folder / "first.mp4")
        yield 0
        yield from (shoot(one, film.batches(cloths)) for one in itertools.cycle(films))

    return {"cloth": rounds().__next__}, f"{len(cloths)} videos of {CLOTH_STEPS} frames"
