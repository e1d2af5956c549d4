"""HMDB51's split files: one for each class and split, in which a digit gives each clip's side."""

import re

from vidjax.base.errors import UserError
from vidjax.data.examples import LeftOut
from vidjax.data.formats.group_columns import Column
from vidjax.data.formats.label_file import LabelFile
from vidjax.data.formats.rows import Row, Table

_FILE_NAME = re.compile(r"(.+)_test_split(\d)\.txt")
_LINE = re.compile(r"(.+?\.\w+)\s+([012])")
_SIDES = {"1": "train", "2": "test"}


def read(file: LabelFile) -> Table | None:
    named = _FILE_NAME.fullmatch(file.path.name)
    if not named:
        return None
    lines = [(n, text.strip()) for n, text in enumerate(file.text.split("\n"), 1) if text.strip()]
    # mmaction2 has lists of such names, in which a class's number follows a path.
    has_companion = file.path.with_name(file.path.name.replace("_test_", "_train_")).exists()
    if has_companion or not lines or not _LINE.fullmatch(lines[0][1]):
        return None
    label, rows, left_out = named[1], [], []
    for line, text in lines:
        match = _LINE.fullmatch(text)
        if not match:
            where = file.origin.where(line)
            raise UserError(f"{where}: expected a video's name and 0, 1 or 2, not {text!r}.")
        if match[2] in _SIDES:
            rows.append(Row(line, match[1], label, _SIDES[match[2]]))
        else:
            left_out.append(LeftOut(match[1], f"is on neither side of split {named[2]}"))
    # Within a class, the official splits keep together the clips that were cut from one video.
    sources = [f"{label}/{row.path.rsplit(f'_{label}_', 1)[0]}" for row in rows]
    return Table(
        file.origin,
        rows,
        f"HMDB51's split {named[2]}",
        group_columns=[Column("sourcevideo", "source video", sources)],
        left_out=left_out,
        is_partial=True,
        is_one_of_many=True,
    )
