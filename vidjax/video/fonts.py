"""Finding, among the system's fonts, those that have the letters of a label."""

import functools
import itertools
import logging
import unicodedata
from pathlib import Path
from typing import NamedTuple

import matplotlib
from fontTools import unicodedata as scripts
from matplotlib import font_manager
from matplotlib.ft2font import FT2Font
from PIL import ImageFont

log = logging.getLogger(__name__)

_CJK_SCRIPTS = frozenset({"Han", "Hangul", "Hiragana", "Katakana", "Bopomofo"})
_WITHOUT_SCRIPT = frozenset({"Common", "Inherited", "Unknown"})


class Font(NamedTuple):
    path: str

    def at_size(self, size: int) -> ImageFont.FreeTypeFont:
        return _sized(self.path, size)

    def has(self, letter: str) -> bool:
        return ord(letter) in _letters(self.path)


# Matplotlib's own font has many more alphabets than Pillow's.
DEFAULT = Font(str(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")))


def runs(text: str, size: int) -> list[tuple[ImageFont.FreeTypeFont, str]]:
    """Splits text into parts that each have one font."""
    pairs = zip(_font_of_each(text), text, strict=True)
    return [
        (font.at_size(size), "".join(letter for _, letter in run))
        for font, run in itertools.groupby(pairs, lambda pair: pair[0])
    ]


def matplotlib_families(text: str) -> list[str]:
    """Returns the families that Matplotlib needs for a text beside its own, and registers them."""
    needed = dict.fromkeys(font for font in _font_of_each(text) if font != DEFAULT)
    return [_registered(font.path) for font in needed]


def _font_of_each(text: str) -> list[Font]:
    chosen = [DEFAULT]
    for letter in text:
        category = unicodedata.category(letter)
        # Marks and joiners are shaped together with the letter before them.
        is_attached = category[0] in "MC"
        if is_attached and (category[0] == "C" or chosen[-1].has(letter)):
            chosen.append(chosen[-1])
        elif DEFAULT.has(letter):
            chosen.append(DEFAULT)
        elif chosen[-1].has(letter):
            chosen.append(chosen[-1])
        else:
            chosen.append(_system_font_for(letter))
    return chosen[1:]


@functools.cache
def _system_font_for(letter: str) -> Font:
    script = scripts.script_name(scripts.script(letter))
    named_for = "cjk" if script in _CJK_SCRIPTS else script.replace(" ", "").lower()

    def preference(path: str) -> tuple[bool, ...]:
        name = Path(path).stem.lower()
        is_styled = any(style in name for style in ("bold", "italic", "oblique", "light", "thin"))
        return is_styled, named_for not in name, "sans" not in name

    for path in sorted(_system_fonts(), key=preference):
        if Font(path).has(letter):
            return Font(path)
    _ask_for_font(script)
    return DEFAULT


@functools.cache
def _ask_for_font(script: str) -> None:
    if script in _CJK_SCRIPTS:
        name, package = "Noto Sans CJK", "fonts-noto-cjk"
    elif script in _WITHOUT_SCRIPT:
        name, package = "Symbola", "fonts-symbola"
    else:
        name, package = f"Noto Sans {script}", "fonts-noto-core"
    log.warning(
        "No installed font has all the letters of a label, so some are drawn as boxes. "
        "Install the font %s (on Debian and Ubuntu, the package %s).",
        name,
        package,
    )


@functools.cache
def _system_fonts() -> list[str]:
    # Matplotlib's stored list would lack any font that was installed after it was made.
    paths = font_manager.findSystemFonts()
    return sorted(path for path in paths if "lastresort" not in Path(path).stem.lower())


@functools.cache
def _letters(path: str) -> frozenset[int]:
    try:
        font = FT2Font(path)
    except (OSError, RuntimeError):  # Not every file among the fonts is one that can be read.
        return frozenset()
    return frozenset(font.get_charmap()) if font.scalable else frozenset()


@functools.cache
def _sized(path: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size)


@functools.cache
def _registered(path: str) -> str:
    font_manager.fontManager.addfont(path)
    return FT2Font(path).family_name
