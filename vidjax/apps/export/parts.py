"""The two functions that an export converts. Both have fixed shapes, and call the run's own code.

As in prediction, the frozen part reads a piece of a clip at a time: one frame, or as many as the
backbone needs together. The rest reads the features of one whole clip.
"""

import contextlib
import dataclasses
import operator
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import onnx_ir as ir
from jaxtyping import Array

from vidjax.apps.export import conversion
from vidjax.base.errors import UserError
from vidjax.data.batches import Clips, Features
from vidjax.models.spec import clip_spec
from vidjax.runs.run import Run
from vidjax.tasks.base import Predictions
from vidjax.tasks.numerics import namespace
from vidjax.video.sample import MOST_MULTIPLES


@dataclasses.dataclass(frozen=True)
class Parts:
    piece: ir.Graph  # from the Clips of one piece to its Features
    piece_inputs: Clips  # the shapes and types
    clip: ir.Graph  # from the Features of each view of one clip to its answers
    clip_inputs: Features
    answers: dict[str, jax.ShapeDtypeStruct]  # in the order of that graph's outputs


def converted(run: Run) -> Parts:
    def piece(*arrays: Array) -> Features:
        frames, mask, times = (array[None] for array in arrays)
        start = times[0, 0]
        features = run.model.frozen(Clips(frames, mask, jnp.where(mask, times - start, 0)))
        values, mask, times = (array[0] for array in features)
        is_real = mask.reshape(-1, *[1] * (values.ndim - 1))
        return Features(jnp.where(is_real, values, 0), mask, jnp.where(mask, times + start, 0))

    def clip(*arrays: Array) -> dict[str, Array]:
        # The views take the place of a batch.
        outputs = run.model.trainable(Features(*arrays))._replace(hidden=())
        merged = run.merge_views(jax.tree.map(lambda views: views[:, None], outputs))
        with _refusing(run, task):
            predictions = run.task.predict(merged, run.calibration)
        return jax.tree.map(operator.itemgetter(0), answers(predictions))

    keys = run.spec.architecture.keys
    backbone, head = f"backbone {keys['backbone']}", f"head {keys['head']}"
    task = f"task {run.folder.read_manifest()['task']['name']}"
    piece_inputs = clip_spec((run.spec.frames_a_piece,), run.spec.input_size)
    one_view = run.spec.feature_spec(max_frames(run))
    clip_inputs = jax.tree.map(lambda x: x.update(shape=(len(run.views), *x.shape)), one_view)
    with _refusing(run, backbone):
        piece_graph, _ = conversion.converted(piece, *piece_inputs)
    with _refusing(run, head):
        clip_graph, shapes = conversion.converted(clip, *clip_inputs)
    return Parts(piece_graph, piece_inputs, clip_graph, clip_inputs, shapes)


def answers(predictions: Predictions) -> Predictions:
    """Returns a task's predictions as the file's outputs."""
    named = {name: values for name, values in predictions.items() if values.size}
    if {"low", "high"} <= named.keys():
        ends = [named.pop("low"), named.pop("high")]
        named["interval"] = namespace(ends[0]).stack(ends, axis=1)
    return named


def max_frames(run: Run) -> int:
    """Returns the most frames that the run takes from a clip."""
    grows = run.sampler.max_gap and not run.sampler.stride
    return run.sampler.num_frames * (MOST_MULTIPLES if grows else 1)


@contextlib.contextmanager
def _refusing(run: Run, part: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # A user's plugin, or the converter, may raise any.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise UserError(
            f"{run.path} cannot be exported, because its {part} does not convert to ONNX: {cause}"
        ) from error
