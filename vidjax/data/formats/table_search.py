"""Finding a folder's label tables among its other files."""

import collections
import dataclasses
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from vidjax.base import ownership
from vidjax.base.errors import UserError
from vidjax.data import sheets
from vidjax.data.formats import ambiguity, listed, readers, records, wording
from vidjax.data.formats.label_file import video_stem
from vidjax.data.formats.listed import Located
from vidjax.data.formats.options import DEFAULT, Options
from vidjax.data.formats.paths import Finder, is_for_labels
from vidjax.data.formats.rows import NoLabelsError, Table
from vidjax.data.formats.split_names import split_in_name, split_of_table
from vidjax.video.files import is_data_folder, stem
from vidjax.video.frame_folders import RATE_FILE

_TELLING_NAME = re.compile(r"label|list|annot|truth|metadata", re.IGNORECASE)
_NO_LABELS = re.compile(r"submission|readme|licen[cs]e|md5|sha\d|checksum", re.IGNORECASE)
_OFFICIAL_SPLIT = re.compile(r"(?:split|fold|list)[_-]?0?(\d)(?!\d)", re.IGNORECASE)
_MAX_DEPTH = 3  # of the folders that are searched
_MAX_MISSES = 200  # nested files of one extension that hold no labels, before the rest are skipped
_MAX_SNIFFED_BYTES = 1 << 24


class _UnannouncedError(sheets.NotATableError):
    """A list of labels under a name that could be that of notes."""


@dataclasses.dataclass
class Found:
    """What the files beside some videos turned out to be."""

    files: list[Path]  # every one that might have held labels
    tables: list[Located] = dataclasses.field(default_factory=list)
    split_lists: dict[Path, dict[str, str]] = dataclasses.field(default_factory=dict)  # by path
    reasons: list[str] = dataclasses.field(default_factory=list)  # why others are no tables


def search(folder: Path, clips: Sequence[str], options: Options = DEFAULT) -> Found:
    """Returns the label tables at the top of a folder, or else below it.

    Raises for a file that seems to label the clips and cannot be used. Notes, lists of classes,
    and what vidjax wrote are passed over.
    """
    top, nested = candidates(folder), _nested_candidates(folder)
    found, finder = Found([*top, *nested]), Finder(folder)
    every_failure: list[UserError] = []
    for files in (top, nested):
        failures = _read_all(_of_official_split(files, options.split), options, finder, found)
        _refuse_lost_labels(folder, failures, found.tables, clips)
        if found.tables:
            break
        every_failure += failures.values()
    found.reasons += map(str, every_failure)
    if every_failure and not found.tables and options.columns and not options.scoring:
        raise every_failure[0]  # data.columns says that there is a table.
    check_complementary(found.tables, options)
    return found


def candidates(folder: Path) -> list[Path]:
    """Returns the user's files at the top of a folder that could be tables."""
    return ownership.without_outputs(_contents(folder, readers.suffixes())[1])


def _nested_candidates(folder: Path) -> list[Path]:
    suffixes, nested = readers.suffixes(), []
    level = _contents(folder, suffixes)[0]
    for _ in range(_MAX_DEPTH):
        searched = (f for f in level if is_data_folder(f) and not records.is_records(f))
        contents = [_contents(subfolder, suffixes) for subfolder in searched]
        level = [subfolder for subfolders, _ in contents for subfolder in subfolders]
        nested += [file for _, files in contents for file in files]
    return ownership.without_outputs(nested)


def _contents(folder: Path, suffixes: tuple[str, ...]) -> tuple[list[Path], list[Path]]:
    subfolders, files = [], []
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir():
                subfolders.append(Path(entry))
            elif entry.name.lower().endswith(suffixes) and entry.name[0] not in ".~":
                files += [Path(entry)] if entry.is_file() and entry.name != RATE_FILE else []
    return sorted(subfolders), sorted(files)


def has_official_splits(folder: Path) -> bool:
    """Returns whether a folder has lists for several splits, among which `data.split` picks."""
    files = [*candidates(folder), *_nested_candidates(folder)] if folder.is_dir() else []
    return len(set(map(_official_split, files)) - {None}) > 1


def _official_split(file: Path) -> int | None:
    match = _OFFICIAL_SPLIT.search(file.stem)
    return int(match[1]) if match and split_in_name(file.stem) else None


def _of_official_split(files: Sequence[Path], split: int) -> list[Path]:
    numbers = set(map(_official_split, files)) - {None}
    if len(numbers) < 2:
        return list(files)
    if split not in numbers:
        choices = ", ".join(sorted(map(str, numbers)))
        raise UserError(f"data.split is {split}, but {files[0].parent} has the splits {choices}.")
    return [file for file in files if _official_split(file) in (None, split)]


def _read_all(
    files: Sequence[Path], options: Options, finder: Finder, found: Found
) -> dict[Path, UserError]:
    """Adds the tables to `found`, and returns why each of the other files is none."""
    failures: dict[Path, UserError] = {}
    misses: collections.Counter[str] = collections.Counter()
    for file in files:
        is_skipped = misses[file.suffix] > _MAX_MISSES and not _has_telling_name(file)
        if is_skipped or _NO_LABELS.search(file.stem):
            continue
        try:
            tables = readers.read(file, options, finder)
            if _is_unannounced_list(file, tables[0]):
                _refuse_list_under_another_name(tables[0])
            else:
                found.tables += [listed.locate(table, finder) for table in tables]
                continue
        except NoLabelsError as error:
            found.reasons.append(str(error))
            in_name = split_in_name(file.stem)
            if in_name or any(error.splits.values()):
                found.split_lists[file] = {p: own or in_name for p, own in error.splits.items()}
        except (sheets.NotATableError, listed.MissingClipsError) as error:
            failures[file] = error
        except UserError as error:
            if not _may_be_notes(file):
                raise
            failures[file] = error
        misses[file.suffix] += 1
    return failures


def _has_telling_name(file: Path) -> bool:
    is_named_so = split_in_name(file.stem) or _TELLING_NAME.search(file.stem)
    return bool(is_named_so) or is_for_labels(file.parent)


def _may_be_notes(file: Path) -> bool:
    return file.suffix.lower() == ".txt" and not _has_telling_name(file)


def _is_unannounced_list(file: Path, table: Table) -> bool:
    """Notes may well mention a video, so a plain list counts only under a telling name."""
    return _may_be_notes(file) and table.kind == "a list" and not table.is_one_of_many


def _refuse_list_under_another_name(table: Table) -> None:
    """Raises for a file such as data.txt, if its labels are not the folders'."""
    labels_repeat = len({row.labels for row in table.rows}) < len(table.rows)
    names_files = sheets.names_media(table.rows[0].path)
    if (
        names_files
        and labels_repeat
        and any(row.label not in row.path.split("/") for row in table.rows)
    ):
        raise _UnannouncedError(f"{table.path} reads as a label table. To use it, give its path.")


def _refuse_lost_labels(
    folder: Path, failures: dict[Path, UserError], tables: Sequence[Located], clips: Sequence[str]
) -> None:
    splits = {split_of_table(one.table.origin) for one in tables}
    are_many = [one.table for one in tables if one.table.is_one_of_many]
    words = {}
    for file, failure in failures.items():
        is_missing = isinstance(failure, listed.MissingClipsError)
        # Beside tables that read, labels would be lost only with another split or another video.
        is_sibling = any(file.suffix == table.path.suffix for table in are_many)
        is_other_split = split_in_name(file.stem) not in ("", *splits)
        if tables and not (is_other_split or is_sibling):
            continue
        if is_missing and tables and (is_sibling or tables[0].table.is_partial):
            continue  # Those videos were not downloaded.
        words[file] = _words(file)
        is_meant = is_missing and (file.parent == folder or _has_telling_name(file))
        if is_meant or _may_hold_labels(file, failure, words[file], clips, is_sibling):
            raise UserError(f"{failure}\nIf it holds no labels, move it out of {folder}.")
    # Each of several files, as in annotations/, may name only a few of the videos.
    together = [file for file in words if file.parent != folder and _has_telling_name(file)]
    if (
        not tables
        and together
        and _names_most(set().union(*map(words.__getitem__, together)), clips)
    ):
        fullest = max(together, key=lambda file: _count(words[file], clips))
        if _count(words[fullest], clips) > 1:
            raise UserError(f"{failures[fullest]}\nIf it holds no labels, move it out of {folder}.")


def _may_hold_labels(
    file: Path, failure: UserError, words: set[str], clips: Sequence[str], is_sibling: bool
) -> bool:
    is_sheet = file.suffix.lower() in (".csv", ".tsv", *sheets.WORKBOOK_SUFFIXES)
    if isinstance(failure, sheets.NotTextError) and (
        _has_telling_name(file) or (is_sibling and is_sheet)
    ):
        return True
    if is_sibling or video_stem(file) != file.stem:
        # A file that is named after a video need not mention it.
        name = video_stem(file).casefold()
        if not _may_be_notes(file) and any(stem(clip).casefold() == name for clip in clips):
            return True
    if _may_be_notes(file) and not isinstance(failure, _UnannouncedError):
        return False
    if split_in_name(file.stem):
        # Such a list may name folders of frames.
        return (
            _names_most(words, clips) or _count(words, {*map(os.path.dirname, clips), *clips}) > 1
        )
    full_names = (os.path.basename(clip).casefold() for clip in clips)
    return _names_most(words, clips) or (is_sheet and len(words.intersection(full_names)) > 1)


def check_complementary(located: Sequence[Located], options: Options) -> None:
    """Raises unless the tables are parts of one whole: one for each split, batch or video."""
    tables = [one.table for one in located]
    if len(tables) < 2 or any(entry.startswith("sheet=") for entry in options.columns):
        return
    splits = [split_of_table(table.origin) for table in tables]
    if "" not in splits and len(set(splits)) == len(splits):
        return
    rivals = list({_family(table): table for table in tables}.values())
    first_table: dict[tuple[str, str], Table] = {}
    for one, split in zip(located, splits, strict=True):
        for file in one.files if len(rivals) < 2 else ():
            other = first_table.setdefault((file, split), one.table)
            rivals = rivals if other is one.table else [other, one.table]
    if len(rivals) < 2:
        return
    is_workbook = len({table.path for table in rivals}) == 1
    settings = {
        f"{wording.name_of(table, tables[0].path.parent)}, as {table.kind}": (
            ambiguity.columns(("sheet", table.origin.worksheet))
            if is_workbook
            else f"data.path={table.path}"
        )
        for table in rivals
    }
    if is_workbook:
        settings["all of them"] = ambiguity.columns(("sheet", "*"))
    shown = " | ".join(f"{t.rows[0].path}, {'; '.join(t.rows[0].labels)}" for t in rivals if t.rows)
    holder = rivals[0].path if is_workbook else os.path.commonpath([t.path for t in rivals])
    raise ambiguity.AmbiguousError.of(
        f"{holder} has several label tables. They begin:", shown, settings
    )


def _family(table: Table) -> tuple[str, ...]:
    """Returns what tables have in common whose names differ only in a number or a split."""
    if table.is_one_of_many:
        return (table.kind,)
    words = re.findall(r"[^\W\d_]+", f"{table.path.stem} {table.origin.worksheet}".casefold())
    return (table.kind, *(word for word in words if not split_in_name(word)))


def _names_most(words: set[str], clips: Sequence[str]) -> bool:
    return 2 * _count(words, clips) > len(clips)


def _count(words: set[str], paths: Sequence[str] | set[str]) -> int:
    return sum(not words.isdisjoint(_names_of(path)) for path in paths)


def _names_of(path: str) -> Iterator[str]:
    """Yields what a table may call a file. A short stem, such as 12, could mean anything."""
    yield (name := os.path.basename(path).casefold())
    if len(stem := os.path.splitext(name)[0]) > 2:
        yield stem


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
