"""The graph round the converted parts, which lets them take any number of clips and of frames.

It pads the clips to whole pieces, and loops over the pieces and then over the clips. So the memory
that a backbone needs does not grow with the batch.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common as passes

from vidjax.apps.export.conversion import OPSET
from vidjax.apps.export.parts import Parts
from vidjax.base.package import __version__

_IR_VERSION = 9  # which came with that opset
_FIRST_OUTPUTS = ("probabilities", "estimate", "interval")


def model_of(parts: Parts, max_frames: int, reads_times: bool) -> ir.Model:
    views, moments = parts.clip_inputs.mask.shape
    piece_length, *frame_shape = parts.piece_inputs.frames.shape
    axes = ["clips", views, "frames"] if views > 1 else ["clips", "frames"]
    time_axis = len(axes) - 1
    frames = _typed(ir.Value(name="frames"), np.uint8, [*axes, *frame_shape])
    given_times = _typed(ir.Value(name="times"), np.float32, axes)
    build = _Builder()

    shape = build("Shape", frames, end=time_axis + 1)
    mask = build("Expand", np.array(True), shape)
    times = given_times if reads_times else build("ConstantOfShape", shape)

    # A wrong number of frames has no place in this table, and the runtime's error names the node.
    paddings = -np.arange(1, max_frames + 1) % piece_length
    count = build("Shape", frames, start=time_axis, end=time_axis + 1)
    place = build("Where", build("Equal", count, [0]), [max_frames], build("Sub", count, [1]))
    padding = build("Gather", paddings, place)
    build.last_node.name = f"A clip may have 1 to {max_frames} frames"
    pieces = [
        build("Reshape", build.padded(array, padding, time_axis), [-1, *spec.shape])
        for array, spec in zip([frames, mask, times], parts.piece_inputs, strict=True)
    ]

    clips = []
    for array, spec in zip(build.looped(parts.piece, pieces), parts.clip_inputs, strict=True):
        sizes = build("Concat", build("Shape", frames, end=1), [views, -1, *spec.shape[2:]], axis=0)
        joined = build("Reshape", array, sizes)
        missing = build("Sub", [moments], build("Shape", joined, start=2, end=3))
        clips.append(build.padded(joined, missing, axis=2))

    outputs = dict(zip(parts.answers, build.looped(parts.clip, clips), strict=True))
    for name, spec in parts.answers.items():
        _typed(outputs[name], spec.dtype, ["clips", *spec.shape]).name = name
    order = dict.fromkeys([*_FIRST_OUTPUTS, *outputs])
    graph = ir.Graph(
        [frames, given_times] if reads_times else [frames],
        [outputs[name] for name in order if name in outputs],
        nodes=build.tape.nodes,
        opset_imports={"": OPSET},
        name="vidjax",
    )
    model = ir.Model(
        graph, ir_version=_IR_VERSION, producer_name="vidjax", producer_version=__version__
    )
    return passes.NameFixPass()(model).model


def _typed(value: ir.Value, dtype: Any, shape: Sequence[int | str]) -> ir.Value:
    value.dtype, value.shape = ir.DataType.from_numpy(np.dtype(dtype)), ir.Shape(shape)
    return value


class _Builder:
    """Call it to add a node. An input that is not a value becomes a constant."""

    def __init__(self) -> None:
        self.tape = ir.tape.Tape()

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> ir.Value:
        return self.tape.op(operator, list(map(self._value, inputs)), attributes)

    @property
    def last_node(self) -> ir.Node:
        return self.tape.nodes[-1]

    def padded(self, array: ir.Value, amount: ir.Value, axis: int) -> ir.Value:
        """Adds zeros at the end of an axis."""
        return self("Pad", array, self("Concat", [0], amount, axis=0), None, [axis])

    def looped(self, body: ir.Graph, inputs: Sequence[ir.Value]) -> Sequence[ir.Value]:
        """Applies a graph to each row of the inputs, and stacks its outputs."""
        attributes: dict[str, Any] = {"body": body, "num_scan_inputs": len(inputs)}
        return self.tape.op_multi_out("Scan", inputs, attributes, num_outputs=len(body.outputs))

    def _value(self, given: Any) -> ir.Value | None:
        if given is None or isinstance(given, ir.Value):
            return given
        return self("Constant", value=ir.tensor(np.asarray(given)))
