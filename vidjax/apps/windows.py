"""Sliding a run over a video of any length."""

import collections
import logging
import math
from collections.abc import Iterable, Iterator, Sequence

import jax
import numpy as np
from jaxtyping import Float, Int

from vidjax.base import parallel, progress
from vidjax.base.errors import UserError
from vidjax.data.batches import Frames, Inputs
from vidjax.data.sampler import Sampler
from vidjax.features.extractor import Job
from vidjax.runs.run import Run
from vidjax.video.footage import Footage
from vidjax.video.shots import Shot

log = logging.getLogger(__name__)

Moments = Float[np.ndarray, " frames"]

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
    run: Run, footage: Footage, shots: Sequence[Shot], step: float, span: float
) -> Float[np.ndarray, "steps classes"]:
    """Returns the probabilities of a window of `span` seconds, centred on each step in turn.

    A window stays within its shot, since a training clip has no cuts.
    """
    steps = max(math.ceil(footage.duration / step - 1e-6), 1)
    middles = np.minimum((np.arange(steps) + 0.5) * step, footage.duration)
    if not span:
        return classify(run, footage, list(middles[:, None]))
    owners = np.searchsorted([shot.start for shot in shots], middles, "right") - 1
    chosen = [_window(run.sampler, shots[n], t, span) for n, t in zip(owners, middles, strict=True)]
    return classify(run, footage, chosen)


def _window(sampler: Sampler, shot: Shot, middle: float, span: float) -> Moments:
    """All the windows of a shot take their frames from one even grid, and so share them."""
    length, count = shot.end - shot.start, sampler.num_frames
    places = max(round(count * length / span), 1)
    if not sampler.stride:
        # A short shot is spread as a short clip is, but at no more than twice the usual cost.
        places = max(places, min(count, round(2 * count * length / span)))
    count, interval = min(count, places), length / places
    first = min(max(round((middle - shot.start) / interval - count / 2), 0), places - count)
    return shot.start + (first + np.arange(count) + 0.5) * interval


def classify(
    run: Run, footage: Footage, moments: Sequence[Moments]
) -> Float[np.ndarray, "windows classes"]:
    """Returns the probabilities of windows given in order. A frame meets the backbone once."""
    distinct = np.unique(np.concatenate(moments))
    jobs = (
        Job(repeats, frame.rgb(run.extractor.input_size)[None], times=np.array([frame.start]))
        for frame, repeats in footage.at(distinct)
    )
    frames = (frame for repeats, frame in run.extractor.stream(jobs) for _ in range(repeats))
    clips = _clips(frames, (np.searchsorted(distinct, window) for window in moments))
    bar = progress.bar(clips, "Classifying", "window", total=len(moments))
    return np.concatenate(
        [run.answer(*run.apply(some)).probabilities for some in parallel.chunks(bar, 8)]
    )


def _clips(
    frames: Iterable[Inputs], windows: Iterable[Int[np.ndarray, " frames"]]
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
