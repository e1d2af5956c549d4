"""Checking an exported file in ONNX Runtime against the run's own predictions."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnxruntime

from vidjax.apps.export import fabric, parts
from vidjax.apps.fabric.run import FabricRun
from vidjax.base import parallel
from vidjax.base.errors import UserError
from vidjax.runs.run import Frames, Run
from vidjax.tasks.base import Predictions
from vidjax.video import Clip

TOLERANCE = 1e-4

_RATE = 16  # frames a second, of the made-up clips
# Were the run certain of a made-up clip, an absolute tolerance alone would let any fault pass.
_SHARE_OF_A_PROBABILITY, _NEGLIGIBLE = 0.1, 1e-30


@dataclasses.dataclass(frozen=True)
class Case:
    """A batch of clips, with the run's answers."""

    name: str
    inputs: dict[str, np.ndarray]
    expected: Predictions

    @classmethod
    def of(
        cls, run: Run, name: str, sources: Sequence[Path | Frames], fps: float | None = None
    ) -> "Case":
        views = [[run.clip_of(view, source, fps) for view in run.views] for source in sources]
        inputs = {"frames": _stacked(views, "frames", np.uint8)}
        if run.model.backbone.uses_times:
            inputs["times"] = _stacked(views, "times", np.float32)
        each = []
        for outputs in run.outputs(sources, fps):
            if isinstance(outputs, UserError):
                raise outputs
            each.append(parts.answers(run.task.predict(outputs, run.calibration)))
        expected = {key: np.concatenate([answers[key] for answers in each]) for key in each[0]}
        return cls(name, inputs, expected)


def example_case(run: Run, video: Path) -> Case:
    if isinstance(run, FabricRun):
        return Case.of(run, str(video), [fabric.example(run, video)], fps=1)
    return Case.of(run, str(video), [video])


def made_up_cases(run: Run) -> Iterator[Case]:
    """Yields a still, two short clips, and one that has all its frames or even more."""
    sampler, size = run.sampler, run.spec.input_size
    step = sampler.stride or 1
    whole, short = sampler.num_frames * step, (sampler.num_frames // 2 + 1) * step
    fps = whole / sampler.duration if sampler.duration else _RATE
    yield Case.of(run, "a still", [_video(1, size, seed=0)], fps)
    yield Case.of(run, "two short clips", [_video(short, size, seed) for seed in (1, 2)], fps)
    if parts.max_frames(run) > sampler.num_frames:
        whole, fps = 2 * sampler.num_frames, 1 / sampler.max_gap
    yield Case.of(run, "a whole clip", [_video(whole, size, seed=3)], fps)


def largest_difference(run: Run, file: Path, cases: Sequence[Case]) -> float:
    """Returns how far the file's outputs are from the run's, or raises if that is too far."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Its errors are raised as well.
    options.intra_op_num_threads = parallel.cores()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
        results = [session.run(list(case.expected), case.inputs) for case in cases]
    except Exception as error:  # Its errors have no narrower class in common.
        raise _failure(run, f"ONNX Runtime cannot run the result ({error})") from error
    largest = 0.0
    for case, outputs in zip(cases, results, strict=True):
        for (name, expected), found in zip(case.expected.items(), outputs, strict=True):
            difference = np.abs(found - np.float64(expected)) / _unit(name, case.expected)
            limit: float | np.ndarray = TOLERANCE
            if name == "probabilities":
                limit = np.minimum(limit, _SHARE_OF_A_PROBABILITY * expected + _NEGLIGIBLE)
            if not np.all(difference <= limit):
                amount = f"differs from JAX's by {difference.max():.2g}"
                raise _failure(run, f"on {case.name}, the output `{name}` of ONNX Runtime {amount}")
            largest = max(largest, float(difference.max()))
    return largest


def _unit(name: str, expected: Predictions) -> float:
    """Returns what an output's error is a share of, since a number may have any size."""
    if name in ("estimate", "interval") and "interval" in expected:
        return float(np.abs(expected["interval"]).max()) or 1
    return max(float(np.abs(expected[name]).max()), 1)


def _failure(run: Run, cause: str) -> UserError:
    model = " with the head ".join(run.spec.architecture.keys[key] for key in ("backbone", "head"))
    return UserError(
        f"{run.path} (the backbone {model}) cannot be exported: {cause}. Nothing was written."
    )


def _stacked(views: Sequence[Sequence[Clip]], field: str, dtype: type) -> np.ndarray:
    """Has an axis for the views only where there are several."""
    batch: np.ndarray = np.array([[getattr(view, field) for view in clip] for clip in views], dtype)
    return batch if batch.shape[1] > 1 else batch[:, 0]


def _video(frames: int, size: int, seed: int) -> Frames:
    """Returns a patch of one texture that crosses another."""
    random = np.random.default_rng(seed)
    across = size * 5 // 4
    coarse = random.integers(0, 224, (2, 8, 8, 3))
    textures = coarse[:, np.arange(size) * 8 // size][:, :, np.arange(across) * 8 // across]
    background, patch = (textures + random.integers(0, 32, textures.shape)).astype(np.uint8)
    video, side = np.repeat(background[None], frames, axis=0), size // 3
    for frame, corner in zip(video, np.linspace(0, size - side, frames).astype(int), strict=True):
        frame[corner : corner + side, corner : corner + side] = patch[:side, :side]
    return video
