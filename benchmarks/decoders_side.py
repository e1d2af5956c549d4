"""TorchCodec, decord and OpenCV. Each resizes in its fastest way, whether or not that aliases."""

import functools
import json
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from PIL import Image
from torchcodec import decoders, transforms

import decord  # isort: skip  (It must come after PyTorch.)

from benchmarks import worker
from benchmarks.decoding_cases import CASES, SIZE, Case, after_set_up, timed

Frames = np.ndarray  # uint8 [frames, size, size, 3]

_SEEKS_EARLY = 16  # OpenCV aims so many frames before the one that it is asked for.


class Job(NamedTuple):
    path: str
    numbers: list[int]
    case: Case
    threads: int  # for one file
    shape: tuple[int, int]  # of a frame, which spares the peers from finding it out

    @property
    def box(self) -> tuple[slice, slice]:
        height, width = self.shape
        margin = (width - height) // 2 if self.case.recipe == "cloth" else 0
        return slice(0, height), slice(margin, width - margin)


def _resized(frames: torch.Tensor) -> Frames:
    """PyTorch has vector code for bytes whose channels come last."""
    if frames.shape[-2:] != (SIZE, SIZE):
        frames = frames.contiguous(memory_format=torch.channels_last)
        frames = torch.nn.functional.interpolate(frames, (SIZE, SIZE), mode="bilinear")
    return frames.permute(0, 2, 3, 1).numpy()


def _torchcodec(job: Job, resizes: bool) -> Frames:
    steps: list[Any] = []
    if resizes:
        steps += [transforms.CenterCrop([job.shape[0]] * 2)] if job.box[1].start else []
        steps += [transforms.Resize([SIZE, SIZE])]
    decoder = decoders.VideoDecoder(
        job.path, seek_mode="approximate", num_ffmpeg_threads=job.threads, transforms=steps
    )
    frames = decoder.get_frames_at(job.numbers).data
    return _resized(frames if resizes else frames[..., *job.box])


def _decord(job: Job) -> Frames:
    width = round(SIZE * job.shape[1] / job.shape[0]) if job.box[1].start else SIZE
    reader = decord.VideoReader(job.path, width=width, height=SIZE, num_threads=job.threads)
    left = (width - SIZE) // 2
    return reader.get_batch(job.numbers).asnumpy()[:, :, left : left + SIZE]


def _opencv(job: Job) -> Frames:
    capture = cv2.VideoCapture(job.path, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, job.threads])
    frames, place = np.empty((len(job.numbers), SIZE, SIZE, 3), np.uint8), 0
    for frame, number in zip(frames, job.numbers, strict=True):
        interval = job.case.keyframe_interval
        if (number - _SEEKS_EARLY) // interval * interval > place:
            capture.set(cv2.CAP_PROP_POS_FRAMES, place := number)
        for _ in range(number - place + 1):
            capture.grab()
        place = number + 1
        square = cv2.resize(capture.retrieve()[1][job.box], (SIZE, SIZE))
        cv2.cvtColor(square, cv2.COLOR_BGR2RGB, frame)
    capture.release()
    return frames


def _torchcodec_still(job: Job) -> Frames:
    return _resized(decoders.decode_jpeg(job.path)[None])


def _opencv_still(job: Job) -> Frames:
    shrink = max(factor for factor in (2, 4, 8) if min(job.shape) >= factor * SIZE)
    pixels = cv2.imread(job.path, getattr(cv2, f"IMREAD_REDUCED_COLOR_{shrink}"))
    assert pixels is not None
    return np.asarray(cv2.cvtColor(cv2.resize(pixels, (SIZE, SIZE)), cv2.COLOR_BGR2RGB))[None]


VIDEO_READERS: dict[str, dict[str, Callable[[Job], Frames]]] = {
    "TorchCodec": {
        "resizing as it decodes": functools.partial(_torchcodec, resizes=True),
        "resizing in PyTorch": functools.partial(_torchcodec, resizes=False),
    },
    "decord": {"resizing as it decodes": _decord},
    "OpenCV": {"seeking where that is shorter": _opencv},
}
_STILL_READERS: dict[str, dict[str, Callable[[Job], Frames]]] = {
    "TorchCodec": {"resizing in PyTorch": _torchcodec_still},
    "OpenCV": {"shrinking as it decodes": _opencv_still},
}


def _shape(path: Path) -> tuple[int, int]:
    if path.suffix == ".jpg":
        return Image.open(path).size[::-1]
    metadata = decoders.VideoDecoder(path, seek_mode="approximate").metadata
    return metadata.height, metadata.width


def _task(read: Callable[[Job], Frames], job: Job, count: int, cores: int) -> worker.Task:
    def task() -> int:
        with ThreadPoolExecutor(cores) as pool:
            return sum(pool.map(lambda _: len(read(job)), range(count)))

    return task


def _fastest(ways: dict[str, Callable[[Job], Frames]], job: Job) -> str:
    if len(ways) == 1:
        return next(iter(ways))
    # The ways differ in what they do with a decoded frame, so the first few frames can tell.
    is_large = job.shape[0] > 1000
    trial = job._replace(numbers=list(range(4 if is_large else 64)))
    return worker.fastest({way: _task(read, trial, 1, 1) for way, read in ways.items()})


def decoding(names: str, folder: Path) -> worker.Setup:
    """Several files go to a thread each, and one file to the decoder's own threads."""
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    cores = len(os.sched_getaffinity(0))
    tasks, settings = {}, {}
    chosen: dict[object, str] = {}
    for name in names.split(","):
        case, path = CASES[name], folder / CASES[name].file
        expected = np.load(case.expected(folder))
        threads = 1 if case.copies else cores
        job = Job(str(path), expected["numbers"].tolist(), case, threads, _shape(path))
        for peer, ways in (_STILL_READERS if path.suffix == ".jpg" else VIDEO_READERS).items():
            kind = (peer, job.shape, job.box[1].start, path.suffix)
            way = chosen[kind] = chosen.get(kind) or _fastest(ways, job)
            second = ways[way](job._replace(numbers=job.numbers[1:2] or [0]))[0]
            difference = np.abs(second.astype(int) - expected["second"]).mean()
            tasks[timed(name, peer)] = after_set_up(_task(ways[way], job, case.count(cores), cores))
            settings[timed(name, peer)] = f"{way}; {difference:.1f}"
    return tasks, json.dumps(settings)
