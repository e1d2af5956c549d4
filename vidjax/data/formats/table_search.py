"""Finding a folder's label tables among its other files."""

import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from vidjax.base import ownership
from vidjax.base.errors import UserError, bullets
from vidjax.data import sheets
from vidjax.data.formats import label_table, records
from vidjax.data.formats.rows import Table
from vidjax.data.formats.split_names import split_in_name
from vidjax.video.files import is_data_folder

_SUFFIXES = (*label_table.SUFFIXES, *label_table.UNSUPPORTED_SUFFIXES, *sheets.WORKBOOK_SUFFIXES)
_TELLING_NAME = re.compile(r"label|list|annot|truth|metadata", re.IGNORECASE)
_MAX_NESTED_FILES = 500  # that are looked into for labels below the top of the folder
_MAX_SNIFFED_BYTES = 1 << 24


def tables_in(folder: Path, media: Sequence[Path]) -> list[Table]:
    """Returns the label tables at the top of a folder, and raises for one that cannot be read.

    Notes, class lists, and what vidjax wrote are passed over. `media` are the folder's videos.
    """
    tables, failures = [], []
    for file in candidates(folder):
        # Notes may well mention a video, so plain text counts only under a telling name.
        if file.suffix.lower() == ".txt" and not _has_telling_name(file):
            if _names_most(_words(file), media):
                failures += _list_under_another_name(file)
            continue
        try:
            tables.append(label_table.read(file))
        except label_table.NoLabelsError:
            continue
        except sheets.NotATableError as error:
            failures.append((file, error))
    for file, failure in failures:
        # Beside tables that read, only one for a missing split can hold labels that would be lost.
        split = split_in_name(file)
        is_missed = not tables or split not in ("", *(split_in_name(t.path) for t in tables))
        if is_missed and _may_hold_labels(file, failure, media):
            raise UserError(f"{failure} If it holds no labels, move it out of {folder}.")
    splits = [split_in_name(table.path) for table in tables]
    if len(tables) > 1 and ("" in splits or len(set(splits)) < len(splits)):
        paths = [table.path for table in tables]
        raise UserError(f"{folder} has several label tables. Give the path of one:{bullets(paths)}")
    return tables


def refuse_nested_tables(folder: Path, media: Sequence[Path]) -> None:
    """Raises if files in a subfolder, such as annotations/, seem to label most of the videos."""
    with_media = {file.parent for file in media}
    nested = [
        file
        for subfolder in sorted(folder.iterdir())
        if subfolder.is_dir() and is_data_folder(subfolder) and not records.is_records(subfolder)
        for file in candidates(subfolder)
        if subfolder not in with_media or _has_telling_name(file)
    ]
    words = {file: _words(file) for file in nested[:_MAX_NESTED_FILES]}
    if words and _names_most(set().union(*words.values()), media):
        names = {name for file in media for name in _names_of(file)}
        fullest = max(words, key=lambda file: len(words[file] & names))
        if len(words[fullest] & names) > 1:
            raise UserError(
                f"{fullest} seems to hold labels or splits for the files in {folder}. To use a "
                "CSV table or a list, give its path or move it to the top of the folder. To take "
                "the classes from the folders' names, move it away."
            )


def candidates(folder: Path) -> list[Path]:
    """Returns the user's files at the top of a folder that could be tables."""
    names = sorted(name for name in os.listdir(folder) if name.lower().endswith(_SUFFIXES))
    files = [folder / name for name in names if not name.startswith((".", "~"))]
    return ownership.without_outputs(file for file in files if file.is_file())


def _has_telling_name(file: Path) -> bool:
    return bool(split_in_name(file) or _TELLING_NAME.search(file.stem))


def _list_under_another_name(file: Path) -> list[tuple[Path, UserError]]:
    """Returns a complaint about a file such as data.txt, if its labels are not the folders'."""
    try:
        rows = label_table.read(file).rows
    except UserError:
        return []
    labels_repeat = len({row.label for row in rows}) < len(rows)
    if labels_repeat and any(row.label not in Path(row.path).parts for row in rows):
        return [(file, UserError(f"{file} reads as a label table. To use it, give its path."))]
    return []


def _may_hold_labels(file: Path, failure: UserError, media: Sequence[Path]) -> bool:
    if isinstance(failure, sheets.NotTextError) and _has_telling_name(file):
        return True
    words = _words(file)
    if split_in_name(file):
        # Such a list may name folders of frames.
        return _names_most(words, media) or _count(words, {p.parent for p in media} | {*media}) > 1
    is_sheet = file.suffix.lower() in (".csv", ".tsv", *sheets.WORKBOOK_SUFFIXES)
    full_names = {path.name.casefold() for path in media}
    return _names_most(words, media) or (is_sheet and len(words & full_names) > 1)


def _names_most(words: set[str], media: Sequence[Path]) -> bool:
    return 2 * _count(words, media) > len(media)


def _count(words: set[str], paths: Sequence[Path] | set[Path]) -> int:
    return sum(not words.isdisjoint(_names_of(path)) for path in paths)


def _names_of(path: Path) -> Iterator[str]:
    """Yields what a table may call a file. A short stem, such as 12, could mean anything."""
    yield path.name.casefold()
    if len(path.stem) > 2:
        yield path.stem.casefold()


def _words(file: Path) -> set[str]:
    """Returns the pieces of a file, in any format, that could be the names of other files."""
    try:
        with zipfile.ZipFile(file) as workbook:
            parts = [name for name in workbook.namelist() if name.endswith(".xml")]
            content = b" ".join(workbook.open(name).read(_MAX_SNIFFED_BYTES) for name in parts)
    except (zipfile.BadZipFile, zlib.error, RuntimeError):
        with file.open("rb") as opened:
            content = opened.read(_MAX_SNIFFED_BYTES)
    text = content.replace(b"\0", b"").decode(errors="replace").casefold()
    cells = set(map(str.strip, re.split(r"""[,;\t|"'<>\r\n\\/]""", text)))
    return cells.union(*(cell.split() for cell in cells))
