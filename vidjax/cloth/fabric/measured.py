"""Videos of swatches whose bending length is known, as a folder with a truth.csv."""

import dataclasses
from pathlib import Path

from vidjax.base.errors import UserError
from vidjax.data import numbers, tables

TABLE = "truth.csv"
_COLUMNS = {
    "path": ("path",),
    "scene": ("scene",),
    "size": ("size",),
    "bending_length_cm": ("bendinglengthcm",),
    "release_s": ("releases",),
}


@dataclasses.dataclass(frozen=True)
class Measured:
    path: Path
    scene: str
    size: float  # in metres
    bending_length: float  # in sides
    release: float  # in seconds


def read(folder: Path) -> list[Measured]:
    table = folder / TABLE
    rows = tables.read(table, _COLUMNS, optional=("scene", "release_s"))
    if not rows:
        raise UserError(f"{table} lists no video.")
    for line, row in rows:
        if not (folder / row["path"]).is_file():
            raise UserError(f"{table}, line {line}: {folder / row['path']} is not a file.")

    def column(name: str, least: float, most: float) -> list[float]:
        cells = [(row.get(name) or "0", f"{table}, line {line}") for line, row in rows]
        for text, where in cells:
            if not numbers.is_number(text):
                raise UserError(f"{where}: {name} must be a number, not {text!r}.")
        values, _ = numbers.read(dict(cells))
        for text, where in cells:
            if not least <= values[text] <= most:
                raise UserError(f"{where}: {name} must be from {least:g} to {most:g}, not {text}.")
        return [values[text] for text, _ in cells]

    sizes, lengths = column("size", 0.05, 2), column("bending_length_cm", 0.1, 50)
    releases = column("release_s", 0, 3600)
    return [
        Measured(folder / row["path"], row.get("scene", ""), size, length / 100 / size, release)
        for (_, row), size, length, release in zip(rows, sizes, lengths, releases, strict=True)
    ]
