"""Recognising how a user's data is laid out, and listing its examples."""

import collections
import contextlib
import dataclasses
import logging
import re
from pathlib import Path

from vidjax.base.errors import UserError, bullets
from vidjax.cloth import grid
from vidjax.data import listed, sheets, tables
from vidjax.data.examples import SPLIT_WORDS, Example, LeftOut, Listing, check_labels, composed
from vidjax.video import find_media, is_media
from vidjax.video.files import is_still

log = logging.getLogger(__name__)


def existing(path: str) -> Path:
    if not path:
        raise UserError("Say where the data is: --config.data.path=PATH")
    if not Path(path).exists():
        raise UserError(f"{path} does not exist.")
    return Path(path).absolute()


def discover(path: Path, ucf_split: int = 1) -> Listing:
    """Lists a label table, or a folder in any of the layouts that docs/data.md describes."""
    if path.is_file():
        if is_media(path):
            raise UserError(f"{path} is one video or still. Give a folder of them, or a table.")
        return Listing(listed.from_tables([path]))
    if lists := find_ucf101_lists(path):
        return ucf101(path, lists, ucf_split)
    media = find_media(path)
    if media and all(grid.FILE_NAME.fullmatch(file.stem) for file in media):
        return cloth(path, media)
    in_folders = _class_folders(path, media)
    if files := label_tables(path):
        examples = listed.from_tables(files)
        unlisted = sorted(set(map(str, media)) - {example.path for example in examples})
        if unlisted and len(in_folders.classes) > 1:
            raise UserError(
                f"{path} has both class folders and {files[0].name}, which leaves out "
                f"{unlisted[0]}. To use the table, give its path. To use the folders, move the "
                "table away."
            )
        log.info("Labels come from %s.", " and ".join(file.name for file in files))
        return Listing(examples, ignored=[LeftOut(file, "is in no table") for file in unlisted])
    if not in_folders.examples:
        raise UserError(
            f"{path} has no videos or stills in class folders (such as {path / 'cats' / 'a.mp4'}), "
            "and no UTF-8 table of paths and labels."
        )
    return in_folders


def label_tables(folder: Path) -> list[Path]:
    """Returns the label tables at the top of a folder, passing over notes."""
    found = []
    for file in sorted(folder.iterdir()):
        suffix = file.suffix.lower()
        # Notes may well mention a video, so plain text counts only under a telling name.
        is_note = suffix == ".txt" and not (
            listed.split_in_name(file) or re.search("(?i)label|list", file.stem)
        )
        if (
            suffix in tables.SUFFIXES
            and file.is_file()
            and file.name[0] not in ".~"
            and not is_note
        ):
            with contextlib.suppress(sheets.NotATableError):
                tables.read(file)
                found.append(file)
    splits = [listed.split_in_name(file) for file in found]
    if len(found) > 1 and ("" in splits or len(set(splits)) < len(splits)):
        raise UserError(f"{folder} has several label tables. Give the path of one:{bullets(found)}")
    return found


def _class_folders(root: Path, media: list[Path]) -> Listing:
    rows = [(file, composed(file.relative_to(root).as_posix()).split("/")) for file in media]
    # Pass through the folders that an archive wraps around everything.
    skip = 0
    while len({tuple(p[: skip + 1]) for _, p in rows if len(p) > skip + 1}) == 1 and all(
        len(parts) != skip + 2 for _, parts in rows
    ):
        skip += 1
    tops = {parts[skip] for _, parts in rows if len(parts) > skip + 1}
    has_splits = any(
        parts[skip].casefold() in SPLIT_WORDS for _, parts in rows if len(parts) > skip + 2
    ) or (tops and all(top.casefold() in SPLIT_WORDS for top in tops))
    examples, ignored = [], []
    for file, parts in rows:
        name, below = "/".join(parts), parts[skip:]
        split = SPLIT_WORDS.get(below[0].casefold(), "") if has_splits and below else ""
        below = below[1:] if has_splits else below
        if len(below) < 2 or (has_splits and not split):
            ignored.append(
                LeftOut(
                    str(file),
                    "is not in a class folder" + " of train, val or test" * bool(has_splits),
                )
            )
            continue
        # Stills in a folder of their own are mostly the frames of one video.
        frames = len(below) > 2 and is_still(file)
        examples.append(Example(name, str(file), below[0], "/".join(parts[:-1]) * frames, split))
    return Listing(_tidy(examples, root), ignored=ignored)


def _tidy(examples: list[Example], root: Path) -> list[Example]:
    """Joins UCF101's two spellings of one class, and undoes groups that are a whole class."""
    groups = collections.defaultdict(set)
    for example in examples:
        groups[example.label].add(example.group)
    examples = [
        dataclasses.replace(
            example,
            label=example.label.replace("HandStandPushups", "HandstandPushups"),
            group=example.group if len(groups[example.label]) > 2 else "",
        )
        for example in examples
    ]
    check_labels((example.label for example in examples), root)
    return examples


def find_ucf101_lists(root: Path) -> Path | None:
    """Returns the folder of UCF101's official lists, if it lies within two levels of `root`."""
    found = (
        file for depth in range(3) for file in sorted(root.glob("*/" * depth + "trainlist01.txt"))
    )
    return next((file.parent for file in found if file.with_name("testlist01.txt").exists()), None)


def ucf101(root: Path, lists: Path, split: int) -> Listing:
    """Lists those clips of an official split that lie below `root`, in folders of any name."""
    media = find_media(root)
    # A copy may be re-encoded, and unpacked ones differ in the case of "HandstandPushups".
    files = {file.stem.casefold(): file for file in reversed(media)}
    examples = []
    for side in ("train", "test"):
        table = lists / f"{side}list{split:02d}.txt"
        if not table.is_file():
            raise UserError(f"{table} is missing.")
        for row in tables.read(table):
            if file := files.get(Path(row.path).stem.casefold()):
                examples.append(Example(row.path, str(file), row.label, split=side))
    if not examples:
        raise UserError(f"None of the clips in the lists of {lists} lies below {root}.")
    unlisted = sorted(set(map(str, media)) - {example.path for example in examples})
    return Listing(
        examples,
        ignored=[LeftOut(file, "is in no official list, or is there twice") for file in unlisted],
    )


def cloth(root: Path, media: list[Path]) -> Listing:
    """Lists videos named as in the cloth paper, with groups from videos.csv where there is one."""
    table = root / "videos.csv"
    groups = {row.path: row.group for row in tables.read(table)} if table.exists() else {}
    examples, ignored = [], []
    for file in media:
        name = file.relative_to(root).as_posix()
        if not (match := grid.FILE_NAME.fullmatch(file.stem)):
            ignored.append(LeftOut(str(file), "is not named like PBD_Freefall_stf0.25_c0102.avi"))
            continue
        if (stiffness := float(match["stiffness"])) not in grid.CLASSES:
            raise UserError(
                f"{file}: the stiffness is not one of {', '.join(map(str, grid.CLASSES))}."
            )
        splits = [SPLIT_WORDS.get(part.casefold(), "") for part in name.split("/")]
        examples.append(
            Example(
                name,
                str(file),
                grid.CLASSES[stiffness],
                groups.get(name, ""),
                max(splits),
                {"stiffness": stiffness},
            )
        )
    return Listing(examples, tuple(grid.CLASSES.values()), ignored)
