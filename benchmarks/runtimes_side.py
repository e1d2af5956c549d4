"""OpenVINO, ONNX Runtime and PyTorch, each at its best batch size and use of the cores."""

import functools
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import openvino
import torch

from benchmarks import worker
from benchmarks.networks import Network

Pieces = np.ndarray  # uint8 [pieces, frames, size, size, 3]
Runner = Callable[[Iterable[Pieces]], object]  # computes the features of each batch
Options = Iterator[tuple[str, int, Runner]]  # each with its description and its batch size

CORES = os.cpu_count() or 1
_CONVERTED = Path(sys.prefix, "converted")  # Converting a network takes longer than timing it.


@functools.cache
def _network(backbone: str) -> Network:
    return Network(backbone)


def _batch_sizes(backbone: str) -> list[int]:
    sizes = worker.BACKBONES[backbone]
    most = sizes.frames_a_round // sizes.frames_a_piece // CORES
    return [batch for batch in (1, 4, 16) if batch <= max(most, 1)]


def _converted(name: str, write: Callable[[Path], object]) -> Path:
    path = _CONVERTED / name
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        write(path)
    return path


def _openvino(backbone: str, precision: str) -> Options:
    example = worker.random_pieces(backbone)[:1]

    def write(path: Path) -> None:
        model = openvino.convert_model(_network(backbone), example_input=torch.tensor(example))
        openvino.save_model(model, path, compress_to_fp16=False)

    def run(queue: openvino.AsyncInferQueue, batches: Iterable[Pieces]) -> None:
        for batch in batches:
            queue.start_async(batch)
        queue.wait_all()

    core = openvino.Core()
    model = core.read_model(_converted(f"{backbone}.xml", write))
    hint = {"float32": "f32", "bfloat16": "bf16"}[precision]
    for batch in _batch_sizes(backbone):
        model.reshape((batch, *example.shape[1:]))
        for streams in {1, CORES}:
            settings = {"INFERENCE_PRECISION_HINT": hint, "NUM_STREAMS": str(streams)}
            queue = openvino.AsyncInferQueue(core.compile_model(model, "CPU", settings))
            yield f"{streams} streams", batch, functools.partial(run, queue)


def _onnx_runtime(backbone: str, precision: str) -> Options:
    def write(batch: int, path: Path) -> None:
        example = torch.tensor(worker.random_pieces(backbone)[:batch])
        torch.onnx.export(_network(backbone), (example,), path, input_names=["x"], dynamo=False)

    def run(session: onnxruntime.InferenceSession, streams: int, batches: Iterable[Pieces]) -> None:
        with ThreadPoolExecutor(streams) as pool:
            list(pool.map(lambda batch: session.run(None, {"x": batch}), batches))

    if precision != "float32":
        return  # It has no bfloat16 products on x86.
    for batch in _batch_sizes(backbone)[:2]:
        path = _converted(f"{backbone}-{batch}.onnx", functools.partial(write, batch))
        for streams in {1, CORES}:
            settings = onnxruntime.SessionOptions()
            settings.intra_op_num_threads = CORES // streams
            settings.add_session_config_entry("session.force_spinning_stop", "1")
            session = onnxruntime.InferenceSession(path, settings)
            yield f"{streams} streams", batch, functools.partial(run, session, streams)


def _pytorch(backbone: str, precision: str, compiled: bool = False) -> Options:
    """Frames come with their channels last, which is the layout that oneDNN wants."""
    network = _network(backbone)
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.to(memory_format=torch.channels_last)
    if compiled:
        network = torch.compile(network, dynamic=False, options={"freezing": True})

    def run(batches: Iterable[Pieces]) -> None:
        with torch.no_grad(), torch.autocast("cpu", enabled=precision == "bfloat16"):
            for batch in batches:
                network(torch.from_numpy(batch))

    for batch in _batch_sizes(backbone)[:2]:
        yield "1 stream", batch, run


RUNTIMES: dict[str, Callable[[str, str], Options]] = {
    "OpenVINO": _openvino,
    "ONNX Runtime": _onnx_runtime,
    "torch.compile": functools.partial(_pytorch, compiled=True),
    "PyTorch": _pytorch,
}


def in_batches(pieces: Pieces, batch: int) -> list[Pieces]:
    return np.split(pieces, len(pieces) // batch)


def tuned(
    runtime: str, backbone: str, precision: str, most: int = 16
) -> tuple[str, int, Runner] | None:
    """Returns a runtime's fastest option, with batches of at most so many, if it has any."""
    pieces, best, best_rate = worker.random_pieces(backbone), None, 0.0
    for description, batch, run in RUNTIMES[runtime](backbone, precision):
        if batch > most:
            break
        count = max(CORES * batch, len(pieces) // 8 // batch * batch)
        run(in_batches(pieces[: CORES * batch], batch))  # warms up
        trial = _task(run, pieces[:count], batch)
        if (rate := max(worker.rate(trial), worker.rate(trial))) > best_rate:
            best, best_rate = (f"batch {batch}, {description}", batch, run), rate
    return best


def _task(run: Runner, pieces: Pieces, batch: int) -> worker.Task:
    def task() -> int:
        run(in_batches(pieces, batch))
        return pieces.shape[0] * pieces.shape[1]

    return task


def backbone(argument: str, _: Path) -> worker.Setup:
    name, precisions, runtimes = json.loads(argument)
    tasks, settings = {}, {}
    for precision in precisions:
        for runtime in runtimes:
            if best := tuned(runtime, name, precision):
                task = f"{precision} {runtime}"
                settings[task], batch, run = best
                tasks[task] = _task(run, worker.random_pieces(name), batch)
    return tasks, json.dumps(settings)
