"""Checking a config: every key that is set either takes effect or is refused."""

from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from vidjax.apps.garments import pictures, watch
from vidjax.apps.garments.detector import Detector, People
from vidjax.base.errors import UserError
from vidjax.base.registry import look_up
from vidjax.config import loading
from vidjax.video.footage import Picture

_DETR_KEYS = ("people.weights", "people.size", "people.threshold")
_WORDS_KEYS = ("words.weights", "words.kinds", "words.others", "words.threshold")
_LEAST_AREA_SIDE = 16


def checked(given: ConfigDict | Mapping[str, Any] | None, own_detector: bool) -> ConfigDict:
    """Returns a whole config, with the defaults of the keys that `given` leaves out."""
    keys = loading.flatten(given.to_dict() if isinstance(given, ConfigDict) else given or {})
    for key, value in keys.items():
        if value is None:
            raise UserError(f"{key} cannot be None. Leave it out to get its default.")
    config = loading.load("garments", keys, kind="garment")
    look_up(watch.METHODS, config.method, "method")
    look_up(pictures.STYLES, config.pictures, "kind of `pictures`")
    if config.method == "paper" and _is_set(config, "garment.confirm"):
        raise UserError(
            "garment.confirm has no effect with method=paper, which judges each frame alone. "
            "Leave it out, or set method=tracked."
        )
    for key in _DETR_KEYS:
        if own_detector and _is_set(config, key):
            raise UserError(
                f"{key} is a setting of DETR, and has no effect with a detector of your own. "
                "Leave out one or the other."
            )
    _check_words(config)
    return config


def uses_words(config: ConfigDict) -> bool:
    return config.words.check and config.method != "paper"


def _check_words(config: ConfigDict) -> None:
    for key in _WORDS_KEYS:
        if not uses_words(config) and _is_set(config, key):
            cause = "method=paper" if config.method == "paper" else "words.check=false"
            raise UserError(f"{key} has no effect with {cause}. Leave out one or the other.")
    seen = set()
    for key in ("kinds", "others"):
        names = config.words[key]
        if not names or not all(isinstance(name, str) and name.strip() for name in names):
            raise UserError(f"words.{key} must be one or more names, not {list(names)}.")
        for name in names:
            if name.strip().casefold() in seen:
                raise UserError(
                    f"{name!r} is in words.kinds and words.others, or twice in one. Leave one out."
                )
            seen.add(name.strip().casefold())


def with_probabilities_if_needed(detect: Detector, config: ConfigDict) -> Detector:
    """Returns the detector, made to refuse `people.sure` once it shows that it gives none."""
    if not _is_set(config, "people.sure"):
        return detect

    def detect_and_check(frame: Picture) -> People:
        rows = detect(frame)
        if np.shape(rows)[1:] == (4,) and len(rows):
            raise UserError(
                "people.sure has no effect, because the detector gives no probabilities. "
                "Leave it out, or return a probability after each box."
            )
        return rows

    return detect_and_check


def check_areas(config: ConfigDict, video: Path, width: int, height: int) -> None:
    for name, area in config.areas.items():
        if area and not _fits(area, width, height):
            raise UserError(
                f"areas.{name} must be left,top,right,bottom in pixels, within the {width} x "
                f"{height} of {video} and at least {_LEAST_AREA_SIDE} a side, not {area}."
            )


def _fits(area: tuple[Any, ...], width: int, height: int) -> bool:
    if len(area) != 4 or not all(isinstance(side, Real) for side in area):
        return False
    left, top, right, bottom = area
    is_inside = left >= 0 and top >= 0 and right <= width and bottom <= height
    return is_inside and min(right - left, bottom - top) >= _LEAST_AREA_SIDE


def _is_set(config: ConfigDict, key: str) -> bool:
    """Says whether a key has a value that neither preset gives it."""
    presets = [loading.load(name, kind="garment") for name in ("garments", "garments:small")]
    return all(config[key] != preset[key] for preset in presets)
