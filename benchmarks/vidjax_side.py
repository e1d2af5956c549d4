"""vidjax, through the code that its commands use."""

import dataclasses
import itertools
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import optax
from flax import nnx

import vidjax
from benchmarks import worker
from benchmarks.decoding import decoding as decoding
from vidjax.base import memory
from vidjax.cloth.paper import film, grid, scenes
from vidjax.data.batches import Batch, Features, spec_of
from vidjax.data.examples import Example
from vidjax.data.pipeline import Draw
from vidjax.data.sampler import Sampler
from vidjax.data.survey import with_digest
from vidjax.features.store import FeatureStore
from vidjax.models.backbones import Backbone
from vidjax.models.heads import HEADS
from vidjax.models.spec import Architecture, ModelSpec
from vidjax.models.video_model import VideoModel
from vidjax.runs.checkpoints import Checkpoints
from vidjax.runs.folder import RunFolder
from vidjax.tasks import Classification
from vidjax.training import fitting, loop
from vidjax.training.feed import Feed
from vidjax.training.progress import Progress
from vidjax.training.slices import CompiledStep
from vidjax.training.step import TrainState

TASK = Classification(list(map(str, range(worker.CLASSES))), Classification.Settings())
CLOTH_STEPS = 320

memory.keep_freed()


def backbone(argument: str, _: Path) -> worker.Setup:
    name, precisions, _runtimes = json.loads(argument)
    frames = np.concatenate(worker.random_pieces(name))

    def task(precision: str) -> worker.Task:
        embed = vidjax.load_backbone(name, "random", precision)
        frames_a_row = len(frames) // len(embed(frames))
        return lambda: frames_a_row * len(embed(frames))

    return {precision: task(precision) for precision in precisions}, ""


def pipeline(argument: str, folder: Path) -> worker.Setup:
    """An untrained run predicts as fast as a trained one."""
    name, precisions, _runtimes = json.loads(argument)
    config = vidjax.load_config(name, {"model.weights": "random"})
    architecture, files = Architecture.of(config.model), sorted(folder.glob("*.mp4"))
    weights = architecture.read_weights("random")
    interpolation = architecture.abstract_backbone.interpolation
    sampler = dataclasses.replace(Sampler.of(config.data), interpolation=interpolation)

    def task(precision: str) -> worker.Task:
        spec = ModelSpec(architecture, weights, config.data.num_frames, worker.CLASSES, precision)
        run = vidjax.Run(
            RunFolder(folder), config.to_dict(), spec, spec.build(), TASK, sampler, {}, None
        )
        return lambda: len(run.predict(files))

    return {precision: task(precision) for precision in precisions}, ""


def features(backbone: str, folder: Path) -> worker.Setup:
    embed = vidjax.load_backbone(backbone, "random")
    frames = np.concatenate(worker.random_pieces(backbone))

    def from_videos() -> int:
        os.environ["VIDJAX_CACHE"] = tempfile.mkdtemp(dir=folder)  # empty, so that all is computed
        store = FeatureStore(embed.extractor, Sampler(worker.FRAMES_A_VIDEO, worker.STRIDE))
        examples = [
            with_digest(Example(p.name, str(p), "")) for p in worker.videos(folder, backbone)
        ]
        store.fill(examples)
        return sum(len(store.load(example).values) for example in examples)

    tasks: dict[str, worker.Task] = {"backbone": lambda: len(embed(frames)), "videos": from_videos}
    return tasks, f"batch {embed.extractor.batch_size(frames[0].size)}"


def head(name: str, folder: Path) -> worker.Setup:
    files = sorted(folder.glob("*.npy"))

    def feed(files: list[Path]) -> Feed:
        def load(draw: Draw) -> Batch:
            return _row(clips[draw.index], draw.index)

        clips = [np.load(file, mmap_mode="r") for file in files]
        return Feed(len(files), load, spec_of(load(Draw(0))), worker.BATCH)

    architecture = Architecture.of({"backbone": "vgg16", "head": name, "hidden": worker.HIDDEN})
    sizes = {"features": worker.FEATURES, "classes": worker.CLASSES, "num_frames": worker.FRAMES}
    network = HEADS[name](architecture.head_settings(**sizes), nnx.Rngs(0))
    model = VideoModel(_Cached(), network, worker.FEATURES)
    epoch = _epochs(model, feed(files[: worker.TRAIN]), feed(files[worker.TRAIN :]), folder / name)
    return {"epoch": epoch}, f"batch {worker.BATCH}"


class _Cached(Backbone):
    """Stands for a frozen backbone, which training never runs."""

    def stages(self) -> dict[str, Any]:
        return {}


def _row(values: np.ndarray, number: int) -> Batch:
    features = Features(values, np.ones(len(values), bool), np.zeros(len(values), np.float32))
    target = TASK.encode(Example(label=TASK.classes[number % worker.CLASSES]))
    return Batch(features, target, np.float32(1))


def _epochs(model: VideoModel, train: Feed, validation: Feed, folder: Path) -> worker.Task:
    def fit(wait: worker.Pause) -> None:
        optimizer = optax.adam(1e-4)
        state = TrainState.create(fitting.for_step(model), model.trainable_names(), optimizer, 0)
        loop.train(
            Progress.at_start(state),
            CompiledStep(state, TASK, optimizer),
            train,
            validation,
            loop.Schedule(epochs=1000),
            Checkpoints(folder),
            on_epoch=lambda _: wait(),
        )

    return worker.epochs_of(fit)


def conv3d(size: str, folder: Path) -> worker.Setup:
    clips, frames, side, width, depth = worker.VOLUMES[size]
    sizes = {"frame_size": side, "width": width, "depth": depth, "hidden": worker.HIDDEN}
    keys = {"backbone": "none", "head": "conv3d"} | sizes
    return _steps(keys, clips, frames, worker.STEPS_A_ROUND[size], folder / size)


def finetune(backbone: str, folder: Path) -> worker.Setup:
    tuning = {"finetune_from": worker.FINE_TUNED[backbone], "frame_size": worker.TUNING_SIDE}
    keys = {"backbone": backbone, "head": "mean", "weights": "random"} | tuning
    clips, frames = worker.TUNING_CLIPS, worker.TUNING_FRAMES
    return _steps(keys, clips, frames, worker.TUNING_STEPS, folder / backbone)


def _steps(keys: dict[str, Any], clips: int, frames: int, steps: int, folder: Path) -> worker.Setup:
    """Each round is an epoch of the training loop, with one more clip to validate."""
    architecture, side = Architecture.of(keys), keys["frame_size"]
    weights = architecture.read_weights("random")
    spec = ModelSpec(architecture, weights, frames, worker.CLASSES, precision="float32")
    row = _row(np.random.randint(0, 255, (frames, side, side, 3), np.uint8), 0)
    train = Feed(clips * steps, lambda _: row, spec_of(row), clips, min_slices=2)
    validation = Feed(1, lambda _: row, spec_of(row), 1)
    epoch = _epochs(spec.build(), train, validation, folder)
    return {"steps": lambda: epoch() * steps}, ""


def cloth(_: str, folder: Path) -> worker.Setup:
    """Each round films half of the 320 distinct settings, in the next of the three scenes."""
    cloths = [c for c in grid.paper_grid((10.0,)) if c.damping in grid.DAMPINGS[::2]]
    films = [
        film.Film(scene_name=scene, steps=CLOTH_STEPS, frames=CLOTH_STEPS)
        for scene in scenes.SCENES
    ]

    def shoot(one: film.Film, batches: list[list[grid.Parameters]]) -> int:
        out = Path(tempfile.mkdtemp(dir=folder))
        one.produce({c: out / f"{number}.mp4" for number, c in enumerate(cloths)}, batches)
        return CLOTH_STEPS * len(list(out.glob("*.mp4")))

    def rounds() -> Iterator[int]:
        cheapest = films[0].batches(cloths)[-1]
        for one in films:  # The first round only compiles.
            one.write(cheapest[0], one.simulate(cheapest)[0], folder / "first.mp4")
        yield 0
        yield from (shoot(one, one.batches(cloths)) for one in itertools.cycle(films))

    return {"cloth": rounds().__next__}, f"{len(cloths)} videos of {CLOTH_STEPS} frames"
