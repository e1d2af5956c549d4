"""A file that may hold labels, as the readers get it."""

import contextlib
import dataclasses
import functools
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from vidjax.base.errors import UserError
from vidjax.data import sheets, tables
from vidjax.data.formats import ambiguity
from vidjax.data.formats.column_names import Choice
from vidjax.data.formats.options import Options
from vidjax.data.formats.paths import Finder, Search
from vidjax.data.sheets import Origin, Sheet
from vidjax.data.tables import Header

_JSON_LINES = (".jsonl", ".ndjson")
JSON_SUFFIXES = (".json", ".boris", *_JSON_LINES)
TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".lst", ".list")

# What people and tools add to a video's name, to name the file of its labels.
_AFTER_VIDEO = re.compile(
    r"[\W_]+(labels?|annotations?|segments?|events?|truth|gt)$", re.IGNORECASE
)


@dataclasses.dataclass(frozen=True)
class LabelFile:
    """Its content is read on first use, and once for all the readers."""

    path: Path
    options: Options
    finder: Finder
    worksheet: sheets.Grid | None = None  # Each sheet of a workbook is read on its own.

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @property
    def origin(self) -> Origin:
        if self.worksheet:
            return self.worksheet.origin
        return Origin(self.path, unit="entry" if self.suffix in (".json", ".boris") else "line")

    @functools.cached_property
    def choice(self) -> Choice:
        return Choice.of(self.options.columns)

    @functools.cached_property
    def text(self) -> str:
        if self.worksheet:
            rows = dict(self.worksheet.rows())
            return "\n".join("\t".join(rows.get(line, ())) for line in range(1, max(rows) + 1))
        return sheets.read_text(self.path)

    @functools.cached_property
    def json(self) -> Any:
        """Returns the document, or the list of documents in JSON Lines. None if it is no JSON."""
        if self.suffix not in JSON_SUFFIXES:
            return None
        text = sheets.read_text(self.path)  # Not `self.text`, which would stay in memory.
        # pandas and Hugging Face also write JSON Lines under the name .json.
        is_lines = self.suffix in _JSON_LINES
        usual, other = (_json_lines, _json) if is_lines else (_json, _json_lines)
        try:
            return usual(text)
        except (ValueError, RecursionError) as error:
            with contextlib.suppress(ValueError, RecursionError):
                return other(text)
            raise sheets.NotTextError(f"{self.path} is not valid JSON: {error}.") from error

    @functools.cached_property
    def headers(self) -> list[Header]:
        """Returns each row that may be a table's header."""
        if self.worksheet:
            return list(tables.headers([self.worksheet]))
        if self.suffix in JSON_SUFFIXES:
            return []
        return list(tables.headers(sheets.text_grids(self.origin, self.text)))

    def header(self, fits: Callable[[set[str]], object]) -> Header | None:
        """Returns the first header whose columns, as `sheets.column_key` spells them, fit."""
        return next((header for header in self.headers if fits(set(header.keys))), None)

    def sheet_of(self, records: Iterable[tuple[int, Mapping[str, object]]]) -> Sheet:
        """Returns numbered JSON objects as a table. A list or an object in one becomes its JSON."""
        lines: list[int] = []
        columns: dict[str, list[str]] = {}
        for line, record in records:
            for name, value in record.items():
                column = columns.setdefault(name, [])
                column += [""] * (len(lines) - len(column))
                column.append(cell_text(value))
            lines.append(line)
        cells = [column + [""] * (len(lines) - len(column)) for column in columns.values()]
        names = list(columns)
        return Sheet(self.origin, "", names, self.choice.keys(names), {}, lines, cells)

    def with_meanings(self, sheet: Sheet) -> Sheet:
        """Applies `data.columns`."""
        return dataclasses.replace(sheet, keys=self.choice.keys(sheet.names))

    def search(self, paths: Sequence[str]) -> Search:
        """Returns a function from any of these paths or ids to the clips that it may mean."""
        return self.finder.search(self.path.parent, paths)

    def names_clips(self, paths: Sequence[str]) -> bool:
        """Returns whether most of these paths or ids are those of clips that exist."""
        return self.finder.has_most(self.path.parent, paths)

    @functools.cached_property
    def namesake(self) -> str | None:
        """Returns the name of the video that this file, or its sheet, is named after."""
        names = filter(None, [self.origin.worksheet, self.path.stem, video_stem(self.path)])
        return next((name for name in names if self._names_video(name)), None)

    def _names_video(self, name: str) -> bool:
        # labels.csv does not belong to a folder of pictures that is called labels.
        return any(map(sheets.names_media, self.search([name])(name)))

    @functools.cached_property
    def own_video(self) -> str:
        """Returns the video, where the file names none: a namesake, or else the only one."""
        folder = self.path.parent
        name = self.namesake or (folder.name if self._names_video(folder.name) else None)
        name = name or self.finder.only_video(folder)
        if name is None:
            raise sheets.NotATableError(
                f"{self.origin} does not say which video it is about. Add a column `path`, or "
                "give the file the video's name and put it beside the video."
            )
        return name

    def pick(self, meaning: str, samples: Mapping[str, str], what: str) -> list[str]:
        """Returns which of a file's tiers, fields or tracks to read, or raises if nothing says.

        `samples` has for each of them one of its values, and `what` says what they are.
        """
        if self.choice.named(meaning):
            try:
                return self.choice.pick(meaning, list(samples), self.origin)
            except UserError:
                # Data to score gets the settings of the training data, which may not apply.
                if not self.options.scoring:
                    raise
        if len(samples) < 2:
            return list(samples)
        settings = {
            f"{name} (such as {sample})": ambiguity.columns((meaning, name))
            for name, sample in samples.items()
        }
        settings["all of them"] = ambiguity.columns((meaning, "*"))
        row = ", ".join(f"{name}={sample}" for name, sample in samples.items())
        raise ambiguity.AmbiguousError.of(
            f"{self.origin} has {len(samples)} {what}.", row, settings
        )


def video_stem(path: Path) -> str:
    """Returns the name of the video that a file such as a_labels.csv would be about."""
    return _AFTER_VIDEO.sub("", path.stem)


def _json(text: str) -> Any:
    return json.loads(text)


def _json_lines(text: str) -> Any:
    """Parses the lines as one list, in which the objects share their keys."""
    return json.loads("[" + re.sub(r"(?<=\S)(?=[ \t]*\n\s*\S)", ",", text) + "]")


def cell_text(value: object) -> str:
    """Returns a value from JSON as a table's cell would have it."""
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


def is_records(document: object) -> bool:
    """Returns whether a JSON value is a list of objects."""
    return (
        isinstance(document, list) and bool(document) and all(isinstance(d, dict) for d in document)
    )
