"""What columns are usually called, and `data.columns`, which says what the others mean."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Self

from vidjax.base.errors import UserError
from vidjax.data.formats import group_columns, split_names, times
from vidjax.data.sheets import column_key

PATHS = (
    "path filepath videopath imagepath filename file videoname imagename video image clip name "
    "videofile imagefile clipname clippath videofilename mediafile framedir"
).split()
IDS = "videoid clipid imageid fileid vid videouid uid uuid id".split()
FOLDERS = "folder directory dir subfolder".split()
LABELS = (
    "label labels class classname tag tags category labelname action activity behavior behaviour "
    "gesture target classid labelid classes classlabel categories actions choice annotation"
).split()
# These describe a file, and do not label it.
DESCRIPTIONS = frozenset(
    "text caption captions description prompt sentence transcript title note notes comment "
    "comments url source author credit license licence duration length fps frames numframes "
    "nframes framecount totalframes width height size bytes md5 sha1 sha256 checksum index "
    "unnamed0 confidence".split()
)

_IGNORED = ("", "ignore", "skip")
_PICKS = ("sheet", "track", "annotator")  # These choose a part of a file, and are no columns.
# A column that is given one of these meanings takes it from any other that has it by name.
_KINDS = (PATHS + IDS, LABELS, split_names.COLUMNS, times.STARTS, times.ENDS + times.DURATIONS)


@dataclasses.dataclass(frozen=True)
class Choice:
    """`data.columns`: either a meaning for each column in turn, or `meaning=name` for some."""

    in_order: tuple[str, ...] = ()
    by_name: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, entries: Sequence[str]) -> Self:
        parts = [str(entry).partition("=") for entry in entries]
        in_order = tuple(_meaning(meaning) for meaning, equals, _ in parts if not equals)
        by_name = tuple((_meaning(meaning), name) for meaning, equals, name in parts if equals)
        return cls(in_order, by_name)

    def named(self, meaning: str) -> list[str]:
        """Returns the names that are given this meaning."""
        return [name.strip() for given, name in self.by_name if given == meaning]

    def gives(self, meaning: str) -> bool:
        return meaning in self.in_order or bool(self.named(meaning))

    @property
    def column_names(self) -> list[str]:
        return [name for meaning, name in self.by_name if meaning not in _PICKS]

    def keys(self, names: Sequence[str]) -> list[str]:
        """Returns the meaning of each of a table's columns; "" for one that is not to be used."""
        if self.in_order:
            return [*self.in_order, *[""] * len(names)][: len(names)]
        keys = list(map(column_key, names))
        chosen = {
            place: meaning
            for meaning, name in self.by_name
            for place, key in enumerate(keys)
            if meaning not in _PICKS and key == column_key(name)
        }
        taken = {key for kind in _KINDS if set(kind) & set(chosen.values()) for key in kind}
        for place, key in enumerate(keys):
            meaning = chosen.get(place, "" if key in taken else key)
            # start=onset_ms picks a column, and leaves it its unit.
            has_unit = (meaning, key) in _WITH_UNITS
            keys[place] = key if has_unit and place in chosen else meaning
        return keys

    def pick(self, meaning: str, available: Sequence[str], source: object) -> list[str]:
        """Returns those of a file's tiers, fields or sheets that are named. * names them all."""
        picked = []
        for name in self.named(meaning):
            matches = [a for a in available if name == "*" or column_key(a) == column_key(name)]
            if not matches:
                raise UserError(
                    f"data.columns names {name!r}, but {source} has only: {', '.join(available)}."
                )
            picked += [name] if name in matches else matches
        return picked


_WITH_UNITS = {("start", key) for key in times.STARTS} | {("end", key) for key in times.ENDS}


def _meaning(word: str) -> str:
    key = column_key(word)
    if key in _IGNORED or re.fullmatch(r"frames|(num|n|total)frames|framecount", key):
        return ""
    if key in PATHS or key in IDS:
        return "path"
    if key in LABELS:
        return "label"
    is_known = any(key in kind for kind in _KINDS) or key in _PICKS or key in FOLDERS
    if is_known or group_columns.word_of(key):
        return key
    raise UserError(
        f"data.columns: {word!r} is no meaning of a column. Use path, label, split, group, "
        "start_seconds, end_seconds, start_frame, end_frame, or - for a column to pass over. Give "
        "one for each column in turn, or name a column, as in label=outcome."
    )
