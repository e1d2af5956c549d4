"""FFmpeg's filters for interlaced and HDR pictures, and for cropping."""

import functools
from typing import NamedTuple

import av
import numpy as np
from av.filter.context import FilterContext
from av.video.reformatter import ColorPrimaries, ColorTrc
from jaxtyping import Float

from vidjax.video.resize import Picture

Colours = Float[np.ndarray, "colours 3"]

HDR_TRANSFERS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)  # PQ and HLG

_WHITE_NITS = 203  # diffuse white in HDR, by ITU-R BT.2408
_KNEE = 0.75  # Light above this share of diffuse white is compressed.
_BT2020_TO_BT709 = np.array(  # ITU-R BT.2407
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)
_HALD_LEVEL = 8  # The table has the square of this many steps for each of red, green and blue.


class InContext(NamedTuple):
    """A decoded frame, with the frames that are shown before and after it."""

    before: av.VideoFrame | None
    frame: av.VideoFrame
    after: av.VideoFrame | None


def deinterlaced(shown: InContext) -> av.VideoFrame:
    """Returns the whole picture at the moment of an interlaced frame's first field."""
    frame = shown.frame
    if not frame.interlaced_frame or min(frame.width, frame.height) < 8:
        return frame
    before, after = (
        [other] if other is not None and _form(other) == _form(frame) else []
        for other in (shown.before, shown.after)
    )
    graph = _graph()
    bwdif = graph.add("bwdif", "mode=send_frame")
    graph.link_nodes(_input(graph, frame), bwdif, graph.add("buffersink")).configure()
    for given in [*before, frame, *after, None]:
        graph.vpush(given)
    if before:
        graph.vpull()
    return graph.vpull()


def cropped(frame: av.VideoFrame, left: int, top: int, width: int, height: int) -> av.VideoFrame:
    """Returns a part of a frame, without copying it."""
    graph = _graph()
    crop = graph.add("crop", f"{width}:{height}:{left}:{top}")
    graph.link_nodes(_input(graph, frame), crop, graph.add("buffersink")).configure()
    graph.vpush(frame)
    return graph.vpull()


def tone_mapped(picture: Picture, transfer: int, primaries: int) -> Picture:
    """Returns a picture in PQ or HLG as an ordinary screen should show it.

    The tone mapping in FFmpeg's own scaler takes seconds to set up for each file, so FFmpeg
    only applies a table of colours.
    """
    table = _colour_table(transfer, is_wide=primaries != ColorPrimaries.BT709)
    graph = _graph()
    lookup = graph.add("haldclut")
    frames = [av.VideoFrame.from_ndarray(np.ascontiguousarray(p)) for p in (picture, table)]
    inputs = [_input(graph, frame) for frame in frames]
    for pad, node in enumerate(inputs):
        node.link_to(lookup, 0, pad)
    lookup.link_to(graph.add("buffersink"))
    graph.configure()
    for node, frame in zip(inputs, frames, strict=True):
        frame.pts = 0
        node.push(frame)
        node.push(None)
    return np.asarray(graph.vpull().to_ndarray(), np.uint8)


@functools.cache
def _colour_table(transfer: int, is_wide: bool) -> Picture:
    """Returns the ordinary colour for each HDR one, as a Hald image."""
    steps = np.linspace(0, 1, _HALD_LEVEL**2)
    blue, green, red = np.meshgrid(steps, steps, steps, indexing="ij")
    signal = np.stack([red, green, blue], axis=-1).reshape(-1, 3)
    nits = _pq_nits(signal) if transfer == ColorTrc.SMPTE2084 else _hlg_nits(signal)
    light = nits / _WHITE_NITS
    if is_wide:
        light = np.maximum(light @ _BT2020_TO_BT709.T, 0)
    # Each channel nears 1 on its own, so that the brightest colours fade to white, as on film.
    excess = np.maximum(light - _KNEE, 0)
    compressed = np.minimum(light, _KNEE) + (1 - _KNEE) * excess / (excess + 1 - _KNEE)
    encoded = compressed ** (1 / 2.4)  # ITU-R BT.1886
    side = _HALD_LEVEL**3
    return np.round(255 * encoded).astype(np.uint8).reshape(side, side, 3)


def _pq_nits(signal: Colours) -> Colours:
    """The PQ EOTF of ITU-R BT.2100."""
    m1, m2, c1, c2, c3 = 0.1593017578125, 78.84375, 0.8359375, 18.8515625, 18.6875
    root = signal ** (1 / m2)
    return 10_000 * (np.maximum(root - c1, 0) / (c2 - c3 * root)) ** (1 / m1)


def _hlg_nits(signal: Colours) -> Colours:
    """The HLG EOTF of ITU-R BT.2100, on a screen of 1,000 nits.

    Its gamma acts on each channel, as in FFmpeg's zscale filter, and not on the luminance, which
    would wash out the colours of whatever that filter made.
    """
    a, b, c = 0.17883277, 0.28466892, 0.55991073
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - c) / a) + b) / 12)
    return 1000 * scene**1.2


def _form(frame: av.VideoFrame) -> str:
    return (
        f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}"
        f":colorspace={frame.colorspace}:range={frame.color_range}"
    )


def _graph() -> av.filter.Graph:
    graph = av.filter.Graph()
    graph.threads = 1  # Callers decode several files at once.
    return graph


def _input(graph: av.filter.Graph, frame: av.VideoFrame) -> FilterContext:
    return graph.add("buffer", f"{_form(frame)}:time_base=1/25:pixel_aspect=1/1")
