"""Listing videos that are named as in the cloth paper, such as PBD_Freefall_stf0.25_c0102.avi."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from vidjax.base.errors import UserError
from vidjax.cloth.paper import grid
from vidjax.data.examples import Example, LeftOut, Listing, normalize_label
from vidjax.data.formats import listed, readers, table_search, wording
from vidjax.data.formats.paths import Finder
from vidjax.data.formats.split_names import split_named


def recognize(root: Path, media: Sequence[str]) -> Listing | None:
    """Returns the listing of a folder in which every video has such a name."""
    if media and all(grid.FILE_NAME.fullmatch(Path(file).stem) for file in media):
        return listing(root, list(map(Path, media)))
    return None


def listing(root: Path, media: Sequence[Path]) -> Listing:
    """Takes each class from the file's name. A table may add groups, splits and times."""
    own_table = root / "videos.csv"
    if own_table.exists():
        # The simulator's table also records each video's parameters, for people to read.
        table = dataclasses.replace(readers.read(own_table)[0], unused_columns=())
        tables = [listed.locate(table, Finder())]
    else:
        tables = table_search.search(root, list(map(str, media))).tables
    in_tables = listed.listing(tables, root) if tables else Listing([])
    rows_of: dict[str, list[Example]] = {}
    for row in in_tables.examples:
        rows_of.setdefault(row.path, []).append(row)

    examples, ignored = [], []
    for file in media:
        match = grid.FILE_NAME.fullmatch(file.stem)
        if not match:
            ignored.append(LeftOut(str(file), "is not named like PBD_Freefall_stf0.25_c0102.avi"))
            continue
        stiffness = float(match["stiffness"])
        if stiffness not in grid.CLASSES:
            choices = ", ".join(map(str, grid.CLASSES))
            raise UserError(f"{file}: the stiffness is not one of {choices}.")
        name, label = file.relative_to(root).as_posix(), grid.CLASSES[stiffness]
        folder_split = max(map(split_named, name.split("/")))
        known = {normalize_label(label), match["stiffness"], str(stiffness), f"{stiffness:g}"}
        for row in rows_of.get(str(file), [Example(name, str(file), label)]):
            if normalize_label(row.label) not in known:
                raise UserError(
                    f"{tables[0].table.path} labels {name} as {row.label!r}, but its name says "
                    f"{label!r}. To use the table's labels, give its path to the folder config."
                )
            split, parameters = row.split or folder_split, {"stiffness": stiffness}
            examples.append(
                dataclasses.replace(row, label=label, split=split, parameters=parameters)
            )
    found = Listing(
        examples, tuple(grid.CLASSES.values()), ignored, grouped_by=in_tables.grouped_by
    )
    reading = wording.sentence(found, "the stiffness in each file's name")
    return dataclasses.replace(found, reading=reading, unused=in_tables.unused)
