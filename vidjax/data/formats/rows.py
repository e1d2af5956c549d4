"""What a label file says, before its videos have been looked for. Every reader returns this."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from vidjax.data.examples import LeftOut
from vidjax.data.formats.group_columns import Column
from vidjax.data.formats.times import WHOLE, Clock, Span
from vidjax.data.sheets import NotATableError, Origin


class NoLabelsError(NotATableError):
    """A file that may name videos, but plainly says nothing of their classes."""

    def __init__(self, message: str, paths: Sequence[str] = (), splits: Sequence[str] = ()) -> None:
        super().__init__(message)
        # Those videos, each with any split that the file gives it.
        self.splits = dict(zip(paths, splits or [""] * len(paths), strict=True))


@dataclasses.dataclass(slots=True)
class Row:
    line: int
    path: str  # as typed: a path from any machine, an address, or a name without its extension
    label: str = ""
    split: str = ""
    span: Span = WHOLE
    tags: tuple[str, ...] | None = None  # in place of the label, where several may apply

    @property
    def labels(self) -> tuple[str, ...]:
        return (self.label,) if self.tags is None else self.tags


@dataclasses.dataclass(frozen=True)
class Table:
    origin: Origin
    rows: list[Row]
    kind: str = "a table"  # as it stands in "Read labels.csv as a table"
    details: Sequence[str] = ()  # of the reading, such as "labels from the column action"
    clock: Clock = Clock.SECONDS  # what the rows' spans count
    # With an unstated clock, the `data.columns` that states it. {unit} is "seconds" or "frame".
    setting_for_unit: str = ""
    label_column: str = ""  # its name, if the labels come from one
    group_columns: Sequence[Column] = ()
    unused_columns: Sequence[str] = ()
    unused_sheets: Sequence[str] = ()
    left_out: Sequence[LeftOut] = ()  # what the file lists, but not as an example
    is_partial: bool = False  # Copies of this data set often lack some of its videos.
    has_class_numbers: bool = False  # Labels that are numbers stand for names given elsewhere.
    is_one_of_many: bool = False  # Its format has a file for each video or class.

    @property
    def path(self) -> Path:
        return self.origin.path

    def where(self, row: Row) -> str:
        return self.origin.where(row.line)

    def only(self, numbers: Sequence[int]) -> Self:
        """Returns a table of the rows with these numbers."""
        columns = [
            dataclasses.replace(column, values=[column.values[number] for number in numbers])
            for column in self.group_columns
        ]
        rows = [self.rows[number] for number in numbers]
        return dataclasses.replace(self, rows=rows, group_columns=columns)
