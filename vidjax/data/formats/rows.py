"""What a label table says, before its files have been looked for."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

from vidjax.data.formats.group_columns import Column
from vidjax.data.formats.times import WHOLE, Span

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Row:
    line: int
    path: str
    label: str
    split: str = ""
    span: Span = WHOLE


@dataclasses.dataclass(frozen=True)
class Table:
    path: Path
    rows: list[Row]
    group_columns: Sequence[Column] = ()
    unused_columns: Sequence[str] = ()

    def where(self, row: Row) -> str:
        return f"{self.path}, line {row.line}"

    def warn_of_unused_columns(self) -> None:
        if self.unused_columns:
            log.warning("%s: columns not used: %s.", self.path, ", ".join(self.unused_columns))
