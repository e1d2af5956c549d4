"""vidjax's parts of the GPU check: python -m benchmarks.gpu_vidjax PART full|tiny"""

import contextlib
import dataclasses
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

import vidjax
from benchmarks.gpu_sizes import CLASSES, SIZES, Sizes, report, report_speeds, reporting_failure
from vidjax.base import cache, hosts, parallel
from vidjax.data.batches import Batch, Clips, Features
from vidjax.data.examples import Example
from vidjax.features import frozen
from vidjax.models import arrays, precision
from vidjax.models.spec import Architecture, ModelSpec
from vidjax.models.video_model import VideoModel
from vidjax.tasks import Classification
from vidjax.training import checking, experiment
from vidjax.training.sharding import Layout
from vidjax.training.slices import CompiledStep
from vidjax.training.step import TrainState

# Every family of backbone, head and network from scratch, and fine-tuning.
MODELS: list[dict[str, Any]] = [
    dict(backbone="dinov2-small", head="transformer", frame_size=112),
    dict(backbone="vgg16", head="gru", frame_size=64),
    dict(backbone="densenet121", head="lstm", frame_size=64),
    dict(backbone="inceptionv3", head="mlp", frame_size=96),
    dict(backbone="resnet50", head="conv3d", frame_size=128),
    dict(backbone="resnet18", head="mean", frame_size=64, finetune_from="stem"),
    *(dict(backbone="blocks", head=head) for head in ("rnn", "fc", "frames", "moments", "rbm")),
    *(dict(backbone="none", head=head, frame_size=64) for head in ("motion", "lrcn", "conv3d")),
]
TINY_MODELS = [dict(backbone="resnet18", head="mean", frame_size=32)]
TINY_SCENE = {
    "data.mesh": 8,
    "data.size": 32,
    "data.steps": 120,
    "data.frames": 1,
    "data.num_frames": 1,
    "data.stride": 0,
    "data.masses": (10.0,),
    "model.backbone": "resnet18",
    "model.head": "mean",
    "model.frame_size": 32,
    "train.epochs": 1,
}
# Of the error's length to the result's. Rounding flips ReLUs, which gradients show far more.
TOLERANCES = {"float32": (1e-3, 2e-2), "bfloat16": (0.1, 0.5)}
_FRAMES = 8


def spec_for(keys: dict[str, Any], num_frames: int) -> ModelSpec:
    architecture = Architecture.of(keys)
    return ModelSpec(architecture, architecture.read_weights("random"), num_frames, CLASSES)


def random_clips(count: int, frames: int, side: int) -> Clips:
    pixels = np.random.default_rng(0).integers(0, 255, (count, frames, side, side, 3), np.uint8)
    times = np.tile(np.arange(frames, dtype=np.float32) / 16, (count, 1))
    return Clips(pixels, np.ones((count, frames), bool), times)


def embedding_and_gradient(model: VideoModel, clips: Clips, device: jax.Device) -> list[np.ndarray]:
    skeleton, everything = arrays.split(model)
    params = {name: everything[name] for name in model.trainable_names()}

    def objective(params: arrays.Arrays, everything: arrays.Arrays, clips: Clips) -> Any:
        outputs = skeleton.fill(everything | params)(clips)
        return outputs.logits[:, 0].sum(), outputs.embedding

    @jax.jit
    def compute(*inputs: Any) -> list[jax.Array]:
        grads, embedding = jax.grad(objective, has_aux=True)(*inputs)
        return [embedding, ravel_pytree(grads)[0]]

    return jax.device_get(compute(*jax.device_put((params, everything, clips), device)))


def check_model(keys: dict[str, Any]) -> None:
    """Compares a model as it runs on the card with its plain float32 form on the CPU."""
    name = f"{keys['backbone']} + {keys['head']}"
    if keys.get("finetune_from"):
        name += ", fine-tuned"
    with reporting_failure(name):
        spec = dataclasses.replace(spec_for(keys, _FRAMES), precision="float32")
        model, clips = spec.build(), random_clips(2, _FRAMES, spec.input_size)
        expected = embedding_and_gradient(model, clips, jax.devices("cpu")[0])
        is_rounded = spec.architecture.has_weights and precision.supports_bfloat16()
        for dtype in ["float32", "bfloat16"] if is_rounded else ["float32"]:
            model.dtype = dtype
            found = embedding_and_gradient(frozen.accelerated(model), clips, jax.devices()[0])
            errors = [
                np.linalg.norm(ours - right) / np.linalg.norm(right)
                for ours, right in zip(found, expected, strict=True)
            ]
            text = f"differs from the CPU by {errors[0]:.1e}, and its gradient by {errors[1]:.1e}"
            is_close = np.less_equal(errors, TOLERANCES[dtype]).all()
            report(f"{name}, {dtype}", text=text, failed=not is_close)


def agreement(size: str) -> None:
    # Side by side, since nearly all the time goes into compiling.
    list(parallel.thread_map(check_model, TINY_MODELS if size == "tiny" else MODELS))


def embedding(backbone: str, sizes: Sizes) -> Callable[[], None]:
    embed = vidjax.load_backbone(backbone, "random")
    frames = random_clips(1, sizes.frames, sizes.side).frames[0]

    def one_round() -> None:
        embed(frames)

    return one_round


def fine_tuning(sizes: Sizes) -> Callable[[], None]:
    keys = dict(backbone=sizes.tuned, head="mean", frame_size=sizes.side, finetune_from="stem")
    model = spec_for(keys, sizes.clip_frames).build()
    task = Classification(list(map(str, range(CLASSES))), Classification.Settings())
    optimizer, layout = optax.adam(1e-5), Layout()
    state = TrainState.create(frozen.accelerated(model), model.trainable_names(), optimizer, 0)
    take_step = CompiledStep(state, task, optimizer)
    clips = random_clips(sizes.clips, sizes.clip_frames, sizes.side)
    targets = np.stack([task.encode(Example(label=str(n % CLASSES))) for n in range(sizes.clips)])
    batch = layout.split_rows(Batch(Features(*clips), targets, np.ones(sizes.clips, np.float32)))

    def one_round() -> None:
        nonlocal state
        for _ in range(sizes.steps):
            state, _ = take_step(state, [batch])
        jax.block_until_ready(state)

    return one_round


def speed(size: str) -> None:
    card = jax.devices()[0].device_kind
    report("timed on", text=f"{card}, JAX {jax.__version__}, {precision.fastest()}")
    report_speeds(SIZES[size], embedding, fine_tuning)


@contextlib.contextmanager
def stage(name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    report(f"cloth_vgg19_tf: {name}", text=f"{time.perf_counter() - start:.0f} s")


def scene(size: str) -> None:
    changes = {"model.weights": "random"} | (TINY_SCENE if size == "tiny" else {})
    config = vidjax.load_config("cloth_vgg19_tf", changes)
    plan = checking.check(config)
    with stage(f"the whole scene, with {parallel.cores()} cores"):
        with stage("simulating and rendering"):
            plan.builder.create_files(plan.config.data)
        with stage("features"):
            experiment.prepare(config)
        with stage("training and the report"):
            vidjax.train(config, cache.root() / "run")


if __name__ == "__main__":
    hosts.start()
    part, size = sys.argv[1:]
    {"agreement": agreement, "speed": speed, "scene": scene}[part](size)
