"""Short vectors that say what a clip looks like, and the distances between them."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Float, Int, UInt8

# Part of the keys of stored descriptors: raise it when a clip would be described otherwise.
VERSION = 1
FRAMES, WIDTH = 4, 256

Descriptor = Float[np.ndarray, "5 256"]  # the clip's colours, then the layout of each frame
Descriptors = Float[np.ndarray, "clips 5 256"]
Distances = Float[np.ndarray, "clips clips"]

_RGB_TO_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]]).T
_BINS = np.array([10, 32, 32])
_LOWEST, _RANGE = np.array([0, -64, -64]), np.array([255, 128, 128])
_CHROMA_WEIGHTS = np.array([1, 3, 3])
# Unrelated pictures often share horizontal bands, such as sky above ground.
_BANDS_REMOVED = 0.7
_LEAST_CONTRAST = 0.5  # in grey levels; a flatter frame has no layout
_LEAST_CHROMA, _GREY_DISTANCE = 0.6, 0.25
_LEAST_MOTION = 0.05
_NOISE = 0.002  # the distance that rounding and compression alone can cause
_AT_ONCE = 4096


def describe(thumbnails: UInt8[np.ndarray, "4 32 32 3"]) -> Descriptor:
    """Returns vectors for a clip's colours and for the layout of each of its frames."""
    frames = thumbnails @ _RGB_TO_YCBCR
    pixels = frames.reshape(-1, 3)
    colours = _unit_sketch(np.sqrt(_colour_histogram(pixels)))
    # Any two grey pictures have much the same colours. Shorter vectors keep them apart.
    greyness = np.exp(-np.abs(pixels[:, 1:]).mean() / _LEAST_CHROMA)
    colours *= np.sqrt(1 - _GREY_DISTANCE * greyness)
    layouts = [_unit_sketch(_layout(frame)) for frame in frames]
    return np.array([colours, *layouts], np.float16)


def _colour_histogram(pixels: Float[np.ndarray, "pixels 3"]) -> Float[np.ndarray, " bins"]:
    """Shares each pixel among the eight bins around it, so that a small change moves little."""
    position = np.clip((pixels - _LOWEST) / _RANGE * (_BINS - 1), 0, _BINS - 1.001)
    lower = position.astype(int)
    shares = (1 - (position - lower)).T, (position - lower).T
    strides = np.array([_BINS[1] * _BINS[2], _BINS[2], 1])
    lowest_bin = lower @ strides
    histogram = np.zeros(_BINS.prod())
    for y, cb, cr in itertools.product((0, 1), repeat=3):
        weights = shares[y][0] * shares[cb][1] * shares[cr][2]
        histogram += np.bincount(lowest_bin + strides @ (y, cb, cr), weights, len(histogram))
    return histogram


def _layout(frame: Float[np.ndarray, "32 32 3"]) -> Float[np.ndarray, " values"]:
    """Returns the frame at 16 x 16 pixels, without its mean colour."""
    halved = (frame[::2, ::2] + frame[::2, 1::2] + frame[1::2, ::2] + frame[1::2, 1::2]) / 4
    centred = (halved - halved.mean(axis=(0, 1))) * _CHROMA_WEIGHTS
    if centred.std() < _LEAST_CONTRAST:
        return np.zeros(centred.size)
    return (centred - _BANDS_REMOVED * centred.mean(axis=1, keepdims=True)).ravel()


def _unit_sketch(vector: Float[np.ndarray, " values"]) -> Float[np.ndarray, " 256"]:
    """Shortens a vector by feature hashing, which roughly keeps its angles to others."""
    buckets, signs = _hashing(len(vector))
    sketch = np.bincount(buckets, signs * vector, WIDTH)
    return sketch / max(float(np.linalg.norm(sketch)), 1e-9)


@functools.cache
def _hashing(length: int) -> tuple[Int[np.ndarray, " length"], Int[np.ndarray, " length"]]:
    # NumPy promises that RandomState, unlike its newer generators, never changes its draws.
    random = np.random.RandomState(0)
    return random.permutation(length) % WIDTH, random.choice([-1, 1], length)


@dataclasses.dataclass(frozen=True)
class Comparison:
    """Cosine distances between all pairs of some clips."""

    scene: Distances  # small for pieces of one take, and for clips from one fixed camera
    copy: Distances  # small if the layouts match frame for frame, whatever the brightness
    motion: Distances  # small if the frames change alike, whatever the background


def compare(descriptors: Descriptors) -> Comparison:
    """Returns the distances between all pairs of the clips."""
    colours = descriptors[:, 0].astype(np.float32)
    are_stills = (descriptors[:, 2:] == descriptors[:, 1:2]).all()
    count, frames = len(descriptors), 1 if are_stills else FRAMES
    layouts = _unit(descriptors[:, 1 : 1 + frames].transpose(1, 0, 2)).reshape(-1, WIDTH)
    frame_pairs = (layouts @ layouts.T).reshape(frames, count, frames, count)
    nearest_frames = _distance(frame_pairs.max(axis=0).max(axis=1))
    aligned_frames = _distance(np.einsum("fafb->ab", frame_pairs) / frames)
    # A pan keeps a take's colours and a change of light keeps its layout. The geometric mean is
    # small when either is kept well.
    scene = np.sqrt(_distance(colours @ colours.T) * nearest_frames)
    by_frame = layouts.reshape(frames, count, WIDTH)
    changes = (by_frame - by_frame.mean(axis=0)).transpose(1, 0, 2).reshape(count, -1)
    moves = np.linalg.norm(changes, axis=1, keepdims=True) > _LEAST_MOTION
    changes = np.where(moves, _unit(changes), 0)
    return Comparison(scene, aligned_frames, _distance(changes @ changes.T))


def colour_distances(
    descriptors: Descriptors, first: Sequence[int], second: Sequence[int]
) -> Float[np.ndarray, " pairs"]:
    """Returns how far apart in colour the clips at each pair of places are."""
    cosines = np.empty(len(first), np.float32)
    for pairs in in_blocks(len(first)):
        colours = (descriptors[list(side[pairs]), 0].astype(np.float32) for side in (first, second))
        cosines[pairs] = np.einsum("pw,pw->p", *colours)
    return _distance(cosines)


def summaries(descriptors: Descriptors) -> Float[np.ndarray, "clips 512"]:
    """Returns one vector for each clip, which lies near those of its relatives."""
    vectors = np.empty((len(descriptors), 2 * WIDTH), np.float32)
    for rows in in_blocks(len(descriptors)):
        mean_layouts = descriptors[rows, 1:].mean(axis=1, dtype=np.float32)
        vectors[rows] = np.hstack([_unit(descriptors[rows, 0]), _unit(mean_layouts)])
    return vectors


def in_blocks(count: int) -> Iterator[slice]:
    """Yields parts of so many rows, so that no step holds all of a large data set in float32."""
    return (slice(first, first + _AT_ONCE) for first in range(0, count, _AT_ONCE))


def _unit(vectors: Float[np.ndarray, "*batch width"]) -> Float[np.ndarray, "*batch width"]:
    exact = vectors.astype(np.float32)
    return exact / np.maximum(np.linalg.norm(exact, axis=-1, keepdims=True), 1e-9)


def _distance(cosines: Float[np.ndarray, "*pairs"]) -> Float[np.ndarray, "*pairs"]:
    return np.maximum(1 - cosines, 0) + _NOISE
