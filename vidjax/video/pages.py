"""Which images in a picture file are frames, and when each is shown."""

import itertools
import re
from typing import NamedTuple

from PIL import ImageFile, ImageSequence
from PIL.TiffImagePlugin import IMAGEDESCRIPTION

from vidjax.video.source import Source, unreadable

# The further images of a JPEG or HEIC file are previews, depth maps and other views.
SUFFIXES = (".apng", ".avif", ".png", ".tif", ".tiff", ".webp")
_ANIMATIONS = ("AVIF", "PNG", "WEBP")
_DEFAULT_MILLISECONDS = 100  # for which browsers show a frame that states no time
_NEW_SUBFILE_TYPE, _PREVIEW_OR_MASK = 254, 0b101
_SECONDS_IN = {"ms": 1e-3, "msec": 1e-3, "us": 1e-6, "min": 60, "h": 3600, "hr": 3600}
_NUMBER = r"(\d+(?:\.\d*)?(?:[eE][-+]?\d+)?)"


class Pages(NamedTuple):
    numbers: list[int]  # of the images that are frames
    times: list[float] | None  # in seconds, if the file states them


def has_several(source: Source, image: ImageFile.ImageFile) -> bool:
    """Returns whether a picture has more than one frame. It decodes none."""
    if image.format == "TIFF":
        return len(_tiff_pages(source, image).numbers) > 1
    return image.format in _ANIMATIONS and len(_animated(image)) > 1


def of(source: Source, image: ImageFile.ImageFile) -> Pages:
    if image.format == "TIFF":
        return _tiff_pages(source, image)
    numbers, seconds = list(_animated(image)), []
    for number in numbers:
        image.seek(number)
        image.load()  # WebP gives a frame's duration only then.
        seconds.append((image.info.get("duration") or _DEFAULT_MILLISECONDS) / 1000)
    return Pages(numbers, [0.0, *itertools.accumulate(seconds[:-1])])


def _animated(image: ImageFile.ImageFile) -> range:
    """An APNG may start with a picture that only viewers without animation show."""
    return range(int(image.info.get("default_image", False)), getattr(image, "n_frames", 1))


def _tiff_pages(source: Source, image: ImageFile.ImageFile) -> Pages:
    description, size = str(image.getexif().get(IMAGEDESCRIPTION, "")), image.size
    numbers = [
        number
        for number, page in enumerate(ImageSequence.Iterator(image))
        if page.size == size and not page.getexif().get(_NEW_SUBFILE_TYPE, 0) & _PREVIEW_OR_MASK
    ]
    _check_one_axis(source, description, len(numbers))
    period = _stated_period(description)
    return Pages(numbers, [period * n for n in range(len(numbers))] if period else None)


def _check_one_axis(source: Source, description: str, count: int) -> None:
    """Raises for a microscope's stack whose pages take turns among channels or focal planes."""
    moments = _stated(description, r'^frames=|SizeT="')
    planes = _stated(description, r'^slices=|SizeZ="')
    channels = _stated(description, r'^channels=|SizeC="')
    if count < _stated(description, "^images="):
        cause = "has fewer pages than ImageJ wrote: it is cut short, or over TIFF's limit of 4 GiB"
        raise unreadable(source, cause)
    steps = moments if moments > 1 else planes or 1
    if count > steps and (channels > 1 or min(moments, planes) > 1):
        raise unreadable(
            source,
            "is a stack whose pages take turns among channels or focal planes. "
            "Save it with one page for each moment, in grey or RGB",
        )


def _stated_period(description: str) -> float:
    """Returns the seconds between pages as ImageJ or OME-TIFF state them, or else 0."""
    interval = _stated(description, r'^finterval=|TimeIncrement="')
    unit = re.search(r'(?m)(?:^tunit=|TimeIncrementUnit=")(\w+)', description)
    if interval:
        return interval * _SECONDS_IN.get(unit[1].replace("µ", "u") if unit else "s", 1)
    rate = _stated(description, "^fps=")
    return 1 / rate if rate else 0


def _stated(description: str, prefix: str) -> float:
    match = re.search(f"(?m)(?:{prefix}){_NUMBER}", description)
    return float(match[1]) if match else 0
