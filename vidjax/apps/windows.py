"""Sliding a run over a video of any length."""

import collections
import logging
import math
from collections.abc import Iterable, Iterator

import jax
import numpy as np
from jaxtyping import Float, Int

from vidjax import parallel, progress
from vidjax.data.batches import Frames, Inputs
from vidjax.errors import UserError
from vidjax.features.extractor import Job
from vidjax.runs.run import Run
from vidjax.video.footage import Footage

log = logging.getLogger(__name__)

_ASSUMED_SPAN = 4.0  # seconds


def check_slides(run: Run) -> None:
    if run.quantity is not None:
        raise UserError(
            f"{run.folder.path} estimates {run.quantity.name} from the start of a clip, and cannot "
            "label the parts of a video. Use `vidjax match` or `vidjax predict`."
        )


def trained_span(run: Run, footage: Footage) -> float:
    """Returns the seconds that the frames of a training clip covered; 0 for stills."""
    if run.span is not None:
        return run.span
    sampler = run.sampler
    span = sampler.stride * sampler.num_frames * footage.period or sampler.duration or _ASSUMED_SPAN
    log.info("%s does not record how long its clips were. Assuming %g s.", run.folder.path, span)
    return span


def slide(
    run: Run, footage: Footage, step: float, span: float
) -> Float[np.ndarray, "steps classes"]:
    """Returns the probabilities of a window of `span` seconds, centred on each step in turn."""
    count, steps = (
        run.sampler.num_frames if span else 1,
        max(math.ceil(footage.duration / step - 1e-6), 1),
    )
    span = span if run.sampler.stride else min(span, footage.duration)
    interval = span / count or step
    # All windows take their frames from one even grid, and so share them.
    places = max(round(footage.duration / interval), 1)
    firsts = np.round((np.arange(steps) + 0.5) * step / interval - count / 2).astype(int)
    count = min(count, places)
    windows = firsts.clip(0, places - count)[:, None] + np.arange(count)
    return classify(run, footage, (windows + 0.5) * interval)


def classify(
    run: Run, footage: Footage, moments: Float[np.ndarray, "windows frames"]
) -> Float[np.ndarray, "windows classes"]:
    """Returns the probabilities of windows given in order. A frame meets the backbone once."""
    distinct, places = np.unique(moments, return_inverse=True)
    jobs = (
        Job(repeats, frame.rgb(run.extractor.input_size)[None], times=np.array([frame.start]))
        for frame, repeats in footage.at(distinct)
    )
    frames = (frame for repeats, frame in run.extractor.stream(jobs) for _ in range(repeats))
    clips = _clips(frames, places.reshape(moments.shape))
    bar = progress.bar(clips, "Classifying", "window", total=len(moments))
    return np.concatenate(
        [run.answer(*run.apply(some)).probabilities for some in parallel.chunks(bar, 8)]
    )


def _clips(
    frames: Iterable[Inputs], windows: Int[np.ndarray, "windows frames"]
) -> Iterator[Inputs]:
    """Yields the frames at each window's places as one clip, holding no more than it must."""
    held: collections.OrderedDict[int, Inputs] = collections.OrderedDict()
    numbered = enumerate(frames)
    for window in windows:
        while window[-1] not in held:
            held.update([next(numbered)])
        while next(iter(held)) < window[0]:
            held.popitem(last=False)
        clip = jax.tree.map(lambda *parts: np.concatenate(parts), *(held[n] for n in window))
        yield clip._replace(times=clip.times - clip.times[0]) if isinstance(clip, Frames) else clip
