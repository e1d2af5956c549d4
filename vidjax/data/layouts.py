"""Recognising how a user's data is laid out, and handing it to the reader for that format."""

import contextlib
import dataclasses
import filecmp
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from vidjax.base.errors import UserError, bullets
from vidjax.base.registry import Lazy, Registry
from vidjax.data import numbers
from vidjax.data.examples import Example, LeftOut, Listing
from vidjax.data.formats import (
    ambiguity,
    class_folders,
    listed,
    readers,
    records,
    split_lists,
    table_search,
    ucf101,
    wording,
)
from vidjax.data.formats.options import DEFAULT, Options
from vidjax.data.formats.paths import Finder
from vidjax.data.formats.rows import Table
from vidjax.video import clips, companions, is_media
from vidjax.video.files import is_still

_CLIPS_SAMPLED = 20_000  # to see whether the folders could be classes
_FEW_EXAMPLES = 3
_IN_NO_TABLE = "is in no table"

# Readers of labels in file names. Each gets a folder and its media, and may decline with None.
FILE_NAMES: Registry[Callable[[Path, Sequence[str]], Listing | None]] = Registry(
    {"cloth": Lazy("vidjax.cloth.paper.file_names:recognize")}
)


def existing(path: str) -> Path:
    """Returns `data.path` as an absolute path, or raises if there is nothing there."""
    if not path:
        raise UserError("Say where the data is: --config.data.path=PATH")
    if not Path(path).exists():
        raise UserError(f"{path} does not exist.")
    return _without_dots(Path(path))


def _without_dots(path: Path) -> Path:
    """Returns an absolute path without `..`, so that each file is spelled in only one way."""
    return path.resolve() if ".." in path.parts else path.absolute()


def discover(path: Path, options: Options = DEFAULT) -> Listing:
    """Lists a label file, records, or a folder in any layout that docs/data.md describes."""
    path = _without_dots(path)
    if path.is_file():
        return _from_file(path, options)
    if records.is_records(path):
        return records.listing(path)
    lists = ucf101.find_lists(path)
    if lists:
        return ucf101.listing(path, lists, options.split)
    paths = clips.clip_paths(path)
    if not paths:
        records.refuse_records_without_index(path)
    for recognize in FILE_NAMES.values():
        recognized = recognize(path, paths)
        if recognized is not None:
            return recognized
    files = table_search.search(path, paths, options)
    if files.tables:
        unlisted = _unlisted(path, paths, files.tables)
        sample = paths[:: len(paths) // _CLIPS_SAMPLED + 1]
        del paths  # The tables have their own copy of what may be a million paths.
        found = _from_tables(path, sample, unlisted, files, options)
    else:
        found = _from_folders(path, paths, files, options)
    return split_lists.applied(found, files.split_lists, path)


def has_official_splits(path: Path) -> bool:
    """Returns whether the data comes with several splits, among which `data.split` picks."""
    return ucf101.find_lists(path) is not None or table_search.has_official_splits(path)


def segments_of(table: Path, videos: Sequence[Path], options: Options = DEFAULT) -> list[Example]:
    """Returns what a label file says of these videos. Its rows for other videos are passed over.

    Each example's path is one of `videos`, as given. For one video, the file need not name it.
    """
    if not table.is_file():
        raise UserError(f"{table} is not a file.")
    options = dataclasses.replace(options, scoring=True)
    finder = Finder(videos=videos)
    located = []
    for whole in readers.read(table, options, finder):
        found = finder.files(whole)
        given = {file: _among(file, videos) for file in set(found) if file}
        own = [(n, str(given[file])) for n, file in enumerate(found) if file and given[file]]
        if own:
            numbers, files = zip(*own, strict=True)
            located.append(listed.Located(whole.only(numbers), list(files)))
    if not located:
        return []
    table_search.check_complementary(located, options)
    return listed.listing(located, _without_dots(table).parent, options).examples


def _among(file: str, videos: Sequence[Path]) -> Path | None:
    """Returns the video that is this file, or a copy of it."""
    for video in videos:
        with contextlib.suppress(FileNotFoundError):
            is_copy = video.name == os.path.basename(file) and video.is_file()
            if video.samefile(file) or (is_copy and filecmp.cmp(video, file, shallow=False)):
                return video
    return None


def label_tables(path: Path) -> list[Table]:
    """Returns the tables in a label file, or those that label the videos in a folder."""
    if path.is_file():
        return readers.read(path)
    return [one.table for one in table_search.search(path, clips.clip_paths(path)).tables]


def _from_file(path: Path, options: Options) -> Listing:
    if is_media(path):
        raise UserError(f"{path} is one video or still. Give a folder of them, or a table.")
    finder = Finder()
    located = [listed.locate(table, finder) for table in readers.read(path, options, finder)]
    table_search.check_complementary(located, options)
    return listed.listing(located, path.parent, options)


def _from_folders(
    root: Path, paths: list[str], files: table_search.Found, options: Options
) -> Listing:
    if options.columns and not (files.files or options.scoring):
        raise UserError(f"data.columns would have no effect: {root} has no table.")
    found = class_folders.only_listing(root, list(map(Path, paths)), options)
    if not found.examples:
        raise UserError(
            f"{root} has no videos or stills in class folders (such as {root / 'cats' / 'a.mp4'}), "
            f"and no table of paths and labels.{bullets(files.reasons, 3)}"
        )
    return dataclasses.replace(
        found, unused=[*wording.unused_files(files.files, root), *found.unused]
    )


def _unlisted(root: Path, paths: list[str], tables: Sequence[listed.Located]) -> list[LeftOut]:
    """Returns the clips that no row names, each with the reason for that if there is one."""
    used = {file for one in tables for file in one.files}
    unnamed = [Path(path) for path in paths if path not in used]
    unlisted = clips.not_among(unnamed, used) if unnamed else []
    has_pictures = any(is_still(clip) or not is_media(clip) for clip in unlisted)
    beside = companions.among(list(map(Path, paths)), root) if has_pictures else {}
    # A table may have its own reason for leaving a clip out, and know it only by its name.
    reasons = {entry.path: entry.reason for one in tables for entry in one.table.left_out}
    return [
        LeftOut(str(clip), reasons.get(clip.name) or beside.get(clip, _IN_NO_TABLE))
        for clip in unlisted
    ]


def _from_tables(
    root: Path,
    sample: list[str],
    unlisted: list[LeftOut],
    files: table_search.Found,
    options: Options,
) -> Listing:
    found = listed.listing(files.tables, root, options, files.files)
    if len(files.tables) == 1:
        unexplained = [entry.path for entry in unlisted if entry.reason == _IN_NO_TABLE]
        _refuse_rival_folders(root, sample, files.tables[0].table, found, unexplained, options)
    names = {os.path.basename(entry.path) for entry in unlisted}
    ignored = [entry for entry in found.ignored if entry.path not in names]
    return dataclasses.replace(found, ignored=ignored + unlisted)


def _refuse_rival_folders(
    root: Path,
    paths: list[str],
    table: Table,
    found: Listing,
    unlisted: list[str],
    options: Options,
) -> None:
    """Raises where a plain table lies among class folders that could as well give the labels."""
    if table.is_one_of_many or table.is_partial or any(e.is_stretch for e in found.examples):
        return
    # Class numbers start at 0 or 1. Other numbers, and values that do not recur, describe a clip.
    classes = found.classes
    are_numbers = all(map(numbers.is_number, classes)) and {"0", "1"}.isdisjoint(classes)
    are_unique = len(classes) > 0.8 * len(found.examples) > _FEW_EXAMPLES
    is_doubtful = (are_numbers or are_unique) and not (options.task or options.columns)
    if not (unlisted or is_doubtful):
        return
    folders = class_folders.listing(root, list(map(Path, paths))).classes
    if len(folders) > 1 and (unlisted or folders != classes):
        fault = f"has {'numbers' if are_numbers else 'values'} that may be no classes"
        fault = f"leaves out {unlisted[0]}" if unlisted else fault
        settings = {"the table gives the classes": f"data.path={table.path}"}
        if are_numbers and not unlisted:
            settings["the numbers are to be estimated"] = "data.task=number"
        if not unlisted:
            by_name = ambiguity.columns(("ignore", table.label_column))
            is_list = table.has_class_numbers
            settings["the folders give the classes"] = "data.columns=path,-" if is_list else by_name
        raise ambiguity.AmbiguousError.of(
            f"{root} has both class folders and {table.path.name}, which {fault}. To use the "
            "folders alone, move the table away.",
            f"{table.rows[0].path}, {'; '.join(table.rows[0].labels)}",
            settings,
        )
