"""Reading a picture as upright RGB."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pillow_heif
from jaxtyping import Float
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError
from PIL.TiffImagePlugin import BITSPERSAMPLE

from vidjax.base.errors import UnreadableFileError
from vidjax.video import filters, levels, pages, picture, resize
from vidjax.video.picture import MAX_STILL_PIXELS
from vidjax.video.resize import Framing, Picture
from vidjax.video.source import Source, open_bytes, unreadable

pillow_heif.register_heif_opener()
# Pillow's own limit is below what a 200-megapixel phone takes.
Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or 0, MAX_STILL_PIXELS)


def read_still(source: Source, size: int | None, framing: Framing) -> tuple[Picture, int]:
    """Returns a still that is to be scaled to `size`, and the factor by which it already is.

    A large JPEG is halved as it is decoded, as far as scaling would halve it.
    """
    try:
        with opened(source) as image:
            has_deep_colour = _has_deep_colour(image)
            width, height = image.size
            if size is not None and width * height >= picture.LARGE_PIXELS:
                factor = _shrinkage(width, height, size, framing)
                image.draft(None, (width // factor, height // factor))
            factor = width // image.width
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            return _as_rgb(source, image, has_deep_colour), factor
    except UnreadableFileError as error:
        # Pillow has no mode for a TIFF in colours of floats.
        is_tiff = source.name.lower().endswith((".tif", ".tiff"))
        is_unknown = isinstance(error.__cause__, UnidentifiedImageError)
        values = _deep_colours(source) if is_tiff and is_unknown else None
        if values is None:
            raise
        picture.check_size(source, values.shape[1], values.shape[0], limit=MAX_STILL_PIXELS)
        return _in_eight_bits(values), 1


def _shrinkage(width: int, height: int, size: int, framing: Framing) -> int:
    """Returns the most by which a picture can shrink and still be cropped at the same place."""
    left, top, across, down = framing.box(width, height)
    return math.gcd(resize.shrinkage(across, down, 2 * size), width, height, left, top)


def frame_values(source: Source, image: ImageFile.ImageFile) -> levels.Deep:
    """Returns an open file's current image, upright and in all its bits.

    A clip is brought to 8 bits on one scale for all its frames.
    """
    values = _deep_colours(source, image.tell()) if _has_deep_colour(image) else None
    if values is not None:
        return values
    upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith(("I", "F")):
        return np.asarray(upright)
    return _as_rgb(source, upright, has_deep_colour=False)


def _as_rgb(source: Source, image: Image.Image, has_deep_colour: bool) -> Picture:
    if image.mode.startswith(("I", "F")):  # Pillow would clip these, not scale them.
        return _in_eight_bits(np.asarray(image))
    rgb = np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    values = _deep_colours(source) if has_deep_colour else None
    if values is not None and values.shape == rgb.shape:
        scale = levels.measure([values])
        rgb = rgb if scale is None else scale.apply(values)
    colour = image.info.get("nclx_profile") or {}
    if colour.get("transfer_characteristics") in filters.HDR_TRANSFERS:
        transfer, primaries = colour["transfer_characteristics"], colour["color_primaries"]
        rgb = filters.tone_mapped(rgb, transfer, primaries)
    if image.has_transparency_data:
        rgb = picture.on_background(rgb, np.asarray(image.convert("RGBA").getchannel("A")))
    return rgb


def _in_eight_bits(values: levels.Deep) -> Picture:
    return (levels.measure([values]) or levels.whole_range(values)).apply(values)


def _has_deep_colour(image: ImageFile.ImageFile) -> bool:
    """Returns whether a file that is not yet loaded has more bits than Pillow will keep."""
    if image.format == "TIFF":
        return image.mode.startswith("RGB") and np.max(image.getexif().get(BITSPERSAMPLE, 8)) > 8
    if image.format == "PPM":
        decoder = image.tile[0]
        return isinstance(decoder.args, tuple) and decoder.args[-1] > 255  # its highest value
    return image.format == "PNG" and any(";16" in str(tile.args) for tile in image.tile)


def _deep_colours(source: Source, page: int = 0) -> levels.Deep | None:
    """Returns a still's upright RGB in all its bits, if it has over 8 and OpenCV can decode it."""
    encoded: np.ndarray
    if isinstance(source, Path):
        encoded = np.memmap(source, np.uint8, "r")
    else:
        encoded = np.frombuffer(source.content, np.uint8)
    try:
        flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR
        _, decoded = cv2.imdecodemulti(encoded, flags, None, (page, page + 1))
    except cv2.error:
        return None
    if not decoded or decoded[0].dtype == np.uint8:
        return None
    return np.ascontiguousarray(decoded[0][..., ::-1])


class Glimpse(NamedTuple):
    size: tuple[int, int]  # of the whole picture
    values: Float[np.ndarray, "size size 3"]
    is_animated: bool


def glimpse(path: Path, size: int) -> Glimpse:
    """Returns a very small copy of a picture, quickly."""
    with opened(path) as image:
        whole = image.size
        is_animated = pages.has_several(path, image)
        image.seek(0)
        image.draft("RGB", (size, size))
        is_deep = image.mode.startswith(("I", "F"))
        small = image.convert("F" if is_deep else "RGB").resize((size, size), Image.Resampling.BOX)
    values = np.nan_to_num(np.atleast_3d(np.asarray(small, np.float32)), posinf=0, neginf=0)
    return Glimpse(whole, np.broadcast_to(values, (size, size, 3)), is_animated)


@contextlib.contextmanager
def opened(source: Source) -> Iterator[ImageFile.ImageFile]:
    """Yields a picture that is not yet decoded, and names the file in any error of Pillow's."""
    try:
        with open_bytes(source) as content, Image.open(content) as image:
            picture.check_size(source, *image.size, limit=MAX_STILL_PIXELS)
            yield image
    except Image.DecompressionBombError as error:
        raise unreadable(source, f"is over the limit of {MAX_STILL_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise unreadable(source, "is damaged or not a picture") from error
    except (OSError, ValueError, SyntaxError, EOFError, TypeError) as error:
        raise unreadable(source, f"is damaged or not a picture ({error})") from error
