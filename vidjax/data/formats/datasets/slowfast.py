"""SlowFast's frame lists: a line for every picture of every clip."""

import posixpath
import re

from vidjax.base.errors import UserError
from vidjax.data import sheets
from vidjax.data.formats.label_file import TEXT_SUFFIXES, LabelFile
from vidjax.data.formats.rows import NoLabelsError, Row, Table

# Its authors' spelling of the first column is original_vido_id.
_HEADER = re.compile(r"\s*original_vide?o_id[ \t,]video_id[ \t,]frame_id[ \t,]path[ \t,]labels\b")
_LINE = re.compile(r'\S+?[ \t,]\d+[ \t,]\d+[ \t,](.+?\.\w+)(?:[ \t,]"?([^"\s]*)"?)?\s*')


def read(file: LabelFile) -> Table | None:
    if file.suffix not in TEXT_SUFFIXES or not _HEADER.match(file.text):
        return None
    clips: dict[str, tuple[int, set[str]]] = {}
    for line, text in enumerate(sheets.lines_of(file.text), 1):
        if not text.strip() or _HEADER.match(text):
            continue
        match = _LINE.fullmatch(text)
        if not match:
            raise UserError(
                f"{file.origin.where(line)}: expected five values, not {text.strip()!r}."
            )
        folder = posixpath.dirname(match[1].replace("\\", "/"))
        # As in SlowFast, a clip has the labels of all of its frames.
        clips.setdefault(folder, (line, set()))[1].update(filter(None, (match[2] or "").split(",")))
    if not any(labels for _, labels in clips.values()):
        raise NoLabelsError(f"{file.origin} lists frames, but gives no labels.")
    rows = [Row(line, path, tags=tuple(sorted(labels))) for path, (line, labels) in clips.items()]
    return Table(file.origin, rows, "SlowFast's frame list", has_class_numbers=True)
