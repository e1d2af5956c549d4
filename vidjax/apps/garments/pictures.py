"""The only way from a video's pixels into an output.

A detector can miss a person, and someone who keeps still looks like part of the room, so no
region is ever known to be free of people. `Anonymous` therefore copies no pixels. It draws from
a few average colours, which are too few for a face of any size, and adds sharply only what a
face does not have: long straight lines, and a print that repeats.
"""

from typing import NamedTuple, Protocol

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from scipy import ndimage

from vidjax.apps.garments import geometry
from vidjax.apps.garments.colours import Pixels
from vidjax.apps.garments.geometry import Mask, View
from vidjax.video.footage import Picture

Thumbnail = UInt8[np.ndarray, "height width 4"]  # RGB, and how opaque
Canvas = Float[np.ndarray, "height width 3"]

THUMBNAIL_SIDE = 160
_MOST_FRAME_CELLS = (8, 12)  # along the frame's shorter and longer side
_GARMENT_CELLS, _OUTLINE_CELLS = 4, 10  # along each side of a garment's box
_TONES = 8  # average colours that a garment is drawn in
_LINES_AREA = 480 * 360  # pixels of the picture in which lines are sought
_SHORTEST_LINE, _MOST_LINES = 0.14, 100  # The length is a share of the shorter side.
_LEAST_PRINT = 0.08  # the share of the detail that waves must explain, or the cloth is plain
_MOST_WAVES, _LEAST_REPEATS, _WAVE_PROMINENCE = 8, 3, 4.0


class Cutout(NamedTuple):
    """A garment's box in the video, and which of its pixels are the garment."""

    pixels: Picture
    mask: Mask

    @classmethod
    def of(cls, view: View, mask: Mask) -> "Cutout":
        """Takes a mask of the reduced frame, and returns a picture of a thumbnail's size."""
        box = geometry.bounds(mask)
        crop = view.frame.rgb(None)[geometry.window(geometry.grown(box * view.scale, 0.5))]
        sides = np.array(crop.shape[1::-1])
        size = np.ceil(sides * THUMBNAIL_SIDE / sides.max()).astype(int).tolist()
        coverage = cv2.resize(mask[geometry.window(box)].astype(np.float32), size)
        pixels = cv2.resize(crop, size, interpolation=cv2.INTER_AREA)
        return cls(pixels, coverage >= 0.5 * coverage.max())


class Pictures(Protocol):
    are_drawings: bool  # If so, `frame` does not show the garments.

    def __init__(self, first_frame: Picture): ...

    def frame(self, pixels: Picture) -> Picture: ...

    def thumbnail(self, cutout: Cutout) -> Thumbnail: ...


class Anonymous:
    """Drawings in which nobody can be recognised, whatever the video shows."""

    are_drawings = True

    def __init__(self, first_frame: Picture):
        self._lines = _long_lines(first_frame)
        self._line_width = max(round(min(first_frame.shape[:2]) / 360), 1)

    def frame(self, pixels: Picture) -> Picture:
        size = np.array(pixels.shape[1::-1])
        cell_side = np.max(np.sort(size) / _MOST_FRAME_CELLS)
        cells = np.maximum(np.round(size / cell_side), 1).astype(int)
        # A sample of a large frame gives each cell's average well enough, and much sooner.
        sample = cv2.resize(pixels, (16 * cells).tolist(), interpolation=cv2.INTER_NEAREST)
        averages = cv2.resize(sample, cells.tolist(), interpolation=cv2.INTER_AREA)
        drawing = cv2.resize(averages, size.tolist())
        cv2.polylines(drawing, self._lines, False, (40, 40, 40), self._line_width, cv2.LINE_AA)
        return drawing

    def thumbnail(self, cutout: Cutout) -> Thumbnail:
        pixels, mask = cutout
        weights = ndimage.uniform_filter(mask.astype(np.float32), 9, mode="constant") ** 4 * mask
        shading = _smoothed(pixels * weights[..., None], _GARMENT_CELLS)
        shading /= np.maximum(_smoothed(weights, _GARMENT_CELLS), 1e-12)[..., None]
        drawing = shading + _print((pixels - shading) * weights[..., None], mask)
        drawing = _recoloured(drawing, mask, pixels[weights >= 0.5 * weights.max()])
        # Holes and fine edges would trace eyes and a profile.
        filled = ndimage.binary_fill_holes(mask).astype(np.float32)
        coverage = _smoothed(filled, _OUTLINE_CELLS)
        return _cut_out(drawing, coverage >= 0.5 * coverage.max())


class Original:
    """The video's own pixels, faces included."""

    are_drawings = False

    def __init__(self, first_frame: Picture):
        pass

    def frame(self, pixels: Picture) -> Picture:
        return pixels.copy()

    def thumbnail(self, cutout: Cutout) -> Thumbnail:
        return _cut_out(cutout.pixels, cutout.mask)


STYLES: dict[str, type[Pictures]] = {"anonymous": Anonymous, "original": Original}


def _cut_out(pixels: Canvas | Picture, mask: Mask) -> Thumbnail:
    return np.dstack([np.clip(pixels, 0, 255), 255 * mask]).astype(np.uint8)


def _smoothed(
    values: Float[np.ndarray, "height width ..."], cells: int
) -> Float[np.ndarray, "height width ..."]:
    """Returns a picture of the same size, made from the averages of so many cells a side."""
    averages = cv2.resize(values, (cells, cells), interpolation=cv2.INTER_AREA)
    return cv2.resize(averages, values.shape[1::-1])


def _long_lines(pixels: Picture) -> list[np.ndarray]:
    """Returns the two ends of each of the longest straight edges: walls, doors and furniture."""
    scale = min(np.sqrt(_LINES_AREA / (pixels.size / 3)), 1)
    reduced = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    segments = cv2.createLineSegmentDetector().detect(cv2.cvtColor(reduced, cv2.COLOR_RGB2GRAY))[0]
    if segments is None:
        return []
    ends = segments.reshape(-1, 2, 2) / scale
    lengths = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1)
    longest = np.argsort(-lengths)[:_MOST_LINES]
    shortest = _SHORTEST_LINE * min(pixels.shape[:2])
    return [ends[line].round().astype(np.int32) for line in longest if lengths[line] >= shortest]


def _print(detail: Canvas, mask: Mask) -> Canvas:
    """Returns stripes, checks or dots, as the few waves that stand out of the spectrum."""
    spectrum = np.fft.fft2(detail, axes=(0, 1))
    power = np.sum(np.abs(spectrum) ** 2, axis=2)
    down, across = np.meshgrid(*(np.fft.fftfreq(n, 1 / n) for n in mask.shape), indexing="ij")
    repeats = np.hypot(down, across).round().astype(int)
    ring_power = np.bincount(repeats.ravel(), power.ravel())
    ring_mean = ring_power / np.maximum(np.bincount(repeats.ravel()), 1)
    stands_out = power > _WAVE_PROMINENCE * ring_mean[repeats]
    candidates = power * (stands_out & (repeats >= _LEAST_REPEATS))
    # Each wave has two places in the spectrum.
    strongest = np.argsort(-candidates, axis=None)[: 2 * _MOST_WAVES]
    chosen = np.zeros_like(mask)
    chosen.flat[strongest] = candidates.flat[strongest] > 0
    if power[chosen].sum() <= _LEAST_PRINT * power.sum():
        return np.zeros_like(detail)
    waves = np.fft.ifft2(spectrum * chosen[..., None], axes=(0, 1)).real
    return waves / mask.mean()


def _recoloured(drawing: Canvas, mask: Mask, own: Pixels) -> Canvas:
    """Gives a drawing back the garment's range of colours, which averaging has dulled."""
    centred = own - own.mean(axis=0)
    _, axes = np.linalg.eigh(centred.T @ centred)
    main_axis = axes[:, -1]
    in_order = own[np.argsort(own @ main_axis)]
    groups = np.array_split(in_order, min(_TONES, len(own)))
    tones = np.array([group.mean(axis=0) for group in groups])
    levels = drawing @ main_axis
    anchors = np.quantile(levels[mask], (np.arange(len(tones)) + 0.5) / len(tones))
    return np.dstack([np.interp(levels, anchors, channel) for channel in tones.T])
