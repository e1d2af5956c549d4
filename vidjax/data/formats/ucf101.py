"""UCF101's videos with its official lists."""

import dataclasses
from pathlib import Path

from vidjax.base.errors import UserError
from vidjax.data.examples import Example, LeftOut, Listing
from vidjax.data.formats import class_numbers, readers, wording
from vidjax.video import find_clips
from vidjax.video.files import stem


def find_lists(root: Path) -> Path | None:
    """Returns the folder of UCF101's official lists, if it lies within two levels of `root`."""
    for depth in range(3):
        for file in sorted(root.glob("*/" * depth + "trainlist01.txt")):
            if file.with_name("testlist01.txt").exists():
                return file.parent
    return None


def listing(root: Path, lists: Path, split: int) -> Listing:
    """Lists those clips of an official split that lie below `root`, in folders of any name."""
    media = find_clips(root)
    # A copy may be re-encoded, and unpacked ones differ in the case of "HandstandPushups".
    videos_last = sorted(reversed(media), key=Path.is_file)  # They count before their frames.
    files = {stem(file).casefold(): file for file in videos_last}
    examples, tables = [], []
    for side in ("train", "test"):
        path = lists / f"{side}list{split:02d}.txt"
        if not path.is_file():
            raise UserError(f"{path} is missing.")
        (table,) = readers.read(path)
        if table.group_columns or any(row.split or any(row.span) for row in table.rows):
            raise UserError(
                f"{path} has start, end, split or group columns, which UCF101's lists do not. "
                "Give it another name, and use it as a label table."
            )
        class_numbers.name([table])
        tables.append(table)
        for row in table.rows:
            file = files.get(stem(row.path).casefold())
            if file:
                examples.append(Example(row.path, str(file), row.label, split=side))
    if not examples:
        raise UserError(f"None of the clips in the lists of {lists} lies below {root}.")
    unlisted = sorted(set(map(str, media)) - {example.path for example in examples})
    ignored = [LeftOut(file, "is in no official list, or is there twice") for file in unlisted]
    found = Listing(examples, ignored=ignored, unused=wording.unused_columns(tables, root, {}))
    reading = wording.sentence(found, f"UCF101's official lists of split {split}")
    return dataclasses.replace(found, reading=reading)
