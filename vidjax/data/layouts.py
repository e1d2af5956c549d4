"""Recognising how a user's data is laid out, and handing it to the reader for that format."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from vidjax.base.errors import UserError
from vidjax.base.registry import Lazy, Registry
from vidjax.data import sheets
from vidjax.data.examples import Example, LeftOut, Listing
from vidjax.data.formats import class_folders, label_table, listed, records, table_search, ucf101
from vidjax.data.formats.options import DEFAULT, Options
from vidjax.data.formats.rows import Table
from vidjax.video import clips, find_clips, is_media

log = logging.getLogger(__name__)

# Readers of labels in file names. Each gets a folder and its media, and may decline with None.
FILE_NAMES: Registry[Callable[[Path, Sequence[Path]], Listing | None]] = Registry(
    {"cloth": Lazy("vidjax.cloth.file_names:recognize")}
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
    """Lists a label table, records, or a folder in any layout that docs/data.md describes."""
    path = _without_dots(path)
    if path.is_file():
        if is_media(path):
            raise UserError(f"{path} is one video or still. Give a folder of them, or a table.")
        return listed.listing([label_table.read(path)], options.scoring)
    if records.is_records(path):
        return records.listing(path)
    lists = ucf101.find_lists(path)
    if lists:
        return ucf101.listing(path, lists, options.split)
    media = find_clips(path)
    if not media:
        records.refuse_records_without_index(path)
    for recognize in FILE_NAMES.values():
        found = recognize(path, media)
        if found is not None:
            return found
    tables = table_search.tables_in(path, media)
    if tables:
        return _from_tables(path, media, tables, options.scoring)
    table_search.refuse_nested_tables(path, media)
    found = class_folders.only_listing(path, media, options)
    if not found.examples:
        raise UserError(
            f"{path} has no videos or stills in class folders (such as {path / 'cats' / 'a.mp4'}), "
            "and no table of paths and labels."
        )
    return found


def segments_of(table: Path, videos: Sequence[Path], options: Options = DEFAULT) -> list[Example]:
    """Returns what a table says of these videos. Its rows for other videos are passed over.

    Each example's path is one of `videos`, as given. For one video, no path column is needed.
    """
    sheet = sheets.read_sheet(table, label_table.COLUMNS, ["path"] if len(videos) == 1 else [])
    if "path" in sheet.places:
        names = sheet.column(sheet.places["path"])
    else:
        names = [videos[0].name] * len(sheet.rows)
    rows = label_table.tidied(label_table.from_sheet(sheet, names)).rows
    return [
        Example(f"{row.path}, line {row.line}", str(video), row.label, start=start, end=end)
        for video in videos
        for row in rows
        if Path(row.path).name in (video.name, video.stem)
        for start, end in [row.span]
    ]


def label_tables(folder: Path) -> list[Table]:
    """Returns the label tables at the top of a folder."""
    return table_search.tables_in(folder, find_clips(folder))


def _from_tables(root: Path, media: list[Path], tables: list[Table], scoring: bool) -> Listing:
    found = listed.listing(tables, scoring)
    unlisted = list(map(str, clips.not_among(media, (e.path for e in found.examples))))
    # Class numbers start at 0 or 1. Other numbers in a list are mostly counts of frames.
    has_counts = all(label.isdecimal() and int(label) > 1 for label in found.classes)
    if unlisted or has_counts:
        folders = class_folders.listing(root, media).classes
        if len(folders) > 1 and (unlisted or folders != found.classes):
            fault = (
                f"leaves out {unlisted[0]}" if unlisted else "has numbers that may be no classes"
            )
            raise UserError(
                f"{root} has both class folders and {tables[0].path.name}, which {fault}. "
                "To use the table, give its path. To use the folders, move the table away."
            )
    log.info("Labels come from %s.", " and ".join(table.path.name for table in tables))
    ignored = [LeftOut(file, "is in no table") for file in unlisted]
    return dataclasses.replace(found, ignored=ignored)
