"""Opening every file once, to learn whether it reads and what it looks like."""

import collections
import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy
from jaxtyping import UInt8

from vidjax.base import cache, tensors
from vidjax.base.errors import UnreadableFileError, UserError, bullets
from vidjax.data import descriptors
from vidjax.data.examples import Dataset, Example, LeftOut
from vidjax.data.recordings import read_each, recording
from vidjax.data.sampler import Sampler
from vidjax.video import Clip, passes, sample, source

MAX_UNREADABLE = 0.05
THUMBNAIL_SIZE, THUMBNAIL_FRAMES = 32, 8

# Clips are compared by these frames, so that the split does not depend on those a model sees.
OVERVIEW = Sampler(descriptors.FRAMES)


def check_unchanged(example: Example) -> None:
    """Raises unless a file that was just read is the one whose digest will key the result."""
    recording(example)


def with_digest(example: Example) -> Example:
    """Returns the example with the digest of its file, unless it already has a digest."""
    if example.digest:
        return example
    try:
        return dataclasses.replace(example, digest=source.digest(example.path))
    except (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
        if not Path(error.filename).is_relative_to(example.path):
            raise
        raise UnreadableFileError(example.path, f"cannot be opened ({error.strerror})") from error


def as_read(example: Example, frame_count: int) -> Example:
    """Returns the example as a clip, if it has a picture's name but several frames."""
    if example.is_still and frame_count > 1:
        return dataclasses.replace(example, has_frames=True)
    return example


def thumbnails(example: Example, sampler: Sampler) -> UInt8[np.ndarray, "frames size size 3"]:
    """Returns a fixed number of the frames that the sampler takes, very small."""
    frames = _entry(example, sampler)["frames"]
    return frames[sample.evenly(len(frames), THUMBNAIL_FRAMES)]


def thumbnail_sampler(dataset: Dataset, sampler: Sampler) -> Sampler:
    """Returns the sampler whose thumbnails the survey has made, given that of the model."""
    return sampler if dataset.generated else OVERVIEW


def describe(examples: Sequence[Example]) -> descriptors.Descriptors:
    """Returns the descriptor of each example, from the cache if the survey has seen it."""
    described = np.empty((len(examples), 1 + descriptors.FRAMES, descriptors.WIDTH), np.float16)
    for place, example in enumerate(examples):
        described[place] = _entry(example, OVERVIEW)["descriptor"]
    return described


def read_overview(example: Example, thorough: bool) -> Clip:
    """Decodes an example anew, and leaves in the cache what the survey would."""
    return _read(example, OVERVIEW, thorough)[0]


def _entry_path(example: Example, sampler: Sampler) -> Path:
    name = cache.key(example.content, sampler.key, descriptors.VERSION)
    return cache.root() / "surveys" / f"{name}.safetensors"


def _entry(example: Example, sampler: Sampler) -> dict[str, np.ndarray]:
    try:
        return safetensors.numpy.load(_entry_path(example, sampler).read_bytes())
    except (FileNotFoundError, safetensors.SafetensorError):
        return _read(example, sampler)[1]


def _read(
    example: Example, sampler: Sampler, thorough: bool = False
) -> tuple[Clip, dict[str, np.ndarray]]:
    """Returns an example's clip, and the cache entry that was written for it."""
    quick = dataclasses.replace(sampler, direct_scaling=True)
    clip = quick.read_example(example, THUMBNAIL_SIZE, thorough=thorough or "if short")
    check_unchanged(example)
    in_pass = passes.includes((example.start, example.end))
    kept = sample.evenly(len(clip.frames), min(len(clip.frames), THUMBNAIL_FRAMES))
    entry = {
        "frames": clip.frames[kept],
        "decoded_whole": np.array([thorough or in_pass or clip.decoded_whole]),
    }
    if sampler == OVERVIEW:
        described = sample.evenly(len(clip.frames), descriptors.FRAMES)
        entry["descriptor"] = descriptors.describe(clip.frames[described])
    tensors.write(_entry_path(example, sampler), entry)
    return clip, entry


def read_all(
    examples: Sequence[Example], sampler: Sampler, generated: bool = False
) -> tuple[list[Example], list[LeftOut]]:
    """Returns the examples that read, with their digests, and those that do not, with the cause."""

    def check(example: Example) -> Example | LeftOut:
        try:
            example = with_digest(example)
            entry = _entry(example, sampler if generated else OVERVIEW)
            # Where frames were skipped, damage may lie in just those that the model will see.
            if not generated and not entry["decoded_whole"].all():
                _entry(example, sampler)
        except UnreadableFileError as error:
            return LeftOut(error.path, error.cause)
        return as_read(example, len(entry["frames"]))

    results = read_each(check, examples, "Checking")
    readable = [result for result in results if isinstance(result, Example)]
    return readable, [result for result in results if isinstance(result, LeftOut)]


def without_contradictions(examples: Sequence[Example]) -> tuple[list[Example], list[LeftOut]]:
    """Leaves out identical files whose targets differ, since nothing says which is right."""
    # One copy can stand for all that have its target, and a data set may have thousands.
    copies: dict[str, dict[object, Example]] = collections.defaultdict(dict)
    for example in examples:
        kind = example.target, example.is_stretch and example.path
        copies[example.content].setdefault(kind, example)
    kept, left_out = [], []
    for example in examples:
        rival = _rival(example, copies[example.content].values())
        if rival is None:
            kept.append(example)
        else:
            reason = f"is labelled {example.target}, and identical to {rival.id} in {rival.target}"
            left_out.append(LeftOut(example.name, reason))
    return kept, left_out


def _rival(example: Example, copies: Iterable[Example]) -> Example | None:
    for other in copies:
        # Two things may happen in one stretch of a recording.
        same_stretch = example.is_stretch and other.path == example.path
        if other.target != example.target and not same_stretch:
            return other
    return None


def check_enough(usable: Sequence[Example], unusable: Sequence[LeftOut]) -> None:
    """Raises if so many files are damaged or contradictory that the rest may mislead."""
    total = len(usable) + len(unusable)
    if len(unusable) > MAX_UNREADABLE * total:
        raise UserError(
            f"{len(unusable)} of {total} files cannot be read or used, which is over "
            f"{MAX_UNREADABLE:.0%}. Repair or remove them:{bullets(unusable)}"
        )


def survey(examples: Sequence[Example], sampler: Sampler) -> tuple[list[Example], list[LeftOut]]:
    """Returns the examples that can be scored, with their digests, and the others."""
    readable, unreadable = read_all(examples, sampler)
    usable, contradictory = without_contradictions(readable)
    check_enough(usable, unreadable + contradictory)
    return usable, unreadable + contradictory
