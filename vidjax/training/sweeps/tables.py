"""The table for a paper: the test score by setting, as mean and spread over seeds and folds."""

import collections
import dataclasses
import math
import re
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

from vidjax.base import outputs, storage
from vidjax.tasks.measures import ACCURACY, Measure
from vidjax.training.sweeps.plan import Trial, setting_name, value_name

FILES = ("table.csv", "table.md", "table.tex")
_MISSING = "n/a"
_LATEX_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # After the end of a row, this or a star would be read as an argument.
    "*": "{*}",
    "±": r"$\pm$",
}


@dataclasses.dataclass
class Cell:
    decimals: int = 2
    scores: list[float] = dataclasses.field(default_factory=list)  # of the finished trials
    planned: int = 0

    @property
    def mean(self) -> float | None:
        return round(statistics.fmean(self.scores), self.decimals) if self.scores else None

    @property
    def deviation(self) -> float | None:
        return round(statistics.stdev(self.scores), self.decimals) if len(self.scores) > 1 else None

    def text(self, usual_count: int) -> str:
        """A cell with fewer trials than usual says so, as in "95.00 ± 1.00 (n=2)"."""
        if self.mean is None:
            return _MISSING
        text = f"{self.mean:.{self.decimals}f}"
        if self.deviation is not None:
            text += f" ± {self.deviation:.{self.decimals}f}"
        if len(self.scores) != usual_count:
            text += f" (n={len(self.scores)})"
        return text


@dataclasses.dataclass(frozen=True)
class Table:
    title: str  # what all its cells share, such as "scene=freefall"
    corner: str  # what its rows are
    cells: Mapping[tuple[str, str], Cell]  # by row and column
    measure: Measure

    @property
    def rows(self) -> list[str]:
        return list(dict.fromkeys(row for row, _ in self.cells))

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for _, column in self.cells))

    def cell(self, row: str, column: str) -> Cell:
        return self.cells.get((row, column), Cell())

    @property
    def usual_count(self) -> int:
        return max(cell.planned for cell in self.cells.values())

    @property
    def caption(self) -> str:
        text = f"Test {self.measure.title}"
        if self.measure.is_share:
            text += " in percent"
        if self.title:
            text += f" ({self.title})"
        if self.usual_count > 1:
            text += f", as the mean ± standard deviation of {self.usual_count} trials"
        return f"{text}."

    def texts(self) -> list[list[str]]:
        """Returns the header and the rows."""
        body = [
            [row, *(self.cell(row, column).text(self.usual_count) for column in self.columns)]
            for row in self.rows
        ]
        return [[self.corner, *self.columns], *body]


def write(
    writer: outputs.Writer,
    trials: Sequence[Trial],
    scores: Mapping[str, float],
    measure: Measure = ACCURACY,
) -> list[Path]:
    """`scores` has those of the finished trials, by name."""
    tables = arrange(trials, scores, measure)
    csv_name, markdown_name, latex_name = FILES
    return [
        writer.write(csv_name, storage.write_csv, as_csv(tables)),
        writer.write(markdown_name, storage.write_text, "\n".join(map(as_markdown, tables))),
        writer.write(latex_name, storage.write_text, "\n".join(map(as_latex, tables))),
    ]


def arrange(
    trials: Sequence[Trial], scores: Mapping[str, float], measure: Measure = ACCURACY
) -> list[Table]:
    """The first swept key makes the columns, the second the rows, and the rest a table each.

    The keys of the data count last, since scores on other data belong in another table. Settings
    that are far from filling a grid, as in a random search, get a row each.
    """
    keys = sorted(trials[0].setting, key=lambda key: key.startswith("data."))
    points = {tuple(value_name(trial.setting[key]) for key in keys) for trial in trials}
    grid_size = math.prod(len(set(values)) for values in zip(*points, strict=True))
    is_grid = len(keys) > 1 and grid_size < 2 * len(points)

    factor, decimals = (100, 2) if measure.is_share else (1, 3)
    cells: dict[str, dict[tuple[str, str], Cell]] = collections.defaultdict(dict)
    for trial in trials:
        title, row, column = "", setting_name(trial.setting), measure.title
        if is_grid:
            column, row = (value_name(trial.setting[key]) for key in keys[:2])
            rest = {key: trial.setting[key] for key in keys[2:]}
            title = setting_name(rest) if rest else ""
        cell = cells[title].setdefault((row, column), Cell(decimals))
        cell.planned += 1
        if trial.name in scores:
            cell.scores.append(factor * scores[trial.name])
    corner = "setting"
    if is_grid:
        corner = " / ".join(key.rpartition(".")[2] for key in (keys[1], keys[0]))
    return [Table(title, corner, own, measure) for title, own in cells.items()]


def as_csv(tables: Sequence[Table]) -> list[list[object]]:
    """Returns all tables as one, whose cells are numbers."""
    columns = list(dict.fromkeys(column for table in tables for column in table.columns))
    header = [f"{column} {part}" for column in columns for part in ("mean", "sd", "n")]
    lines: list[list[object]] = [["table", tables[0].corner, *header]]
    for table in tables:
        for row in table.rows:
            cells = [table.cell(row, column) for column in columns]
            numbers = [x for cell in cells for x in (cell.mean, cell.deviation, len(cell.scores))]
            lines.append([table.title, row, *numbers])
    return lines if tables[0].title else [line[1:] for line in lines]


def as_markdown(table: Table) -> str:
    header, *body = [list(map(_markdown, row)) for row in table.texts()]
    rule = ["---"] + ["---:"] * len(table.columns)
    lines = [f"| {' | '.join(row)} |" for row in (header, rule, *body)]
    return "\n".join([_markdown(table.caption), "", *lines, ""])


def as_latex(table: Table) -> str:
    """Returns a float that needs no package."""
    header, *body = [" & ".join(map(_latex, row)) + r" \\" for row in table.texts()]
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_latex(table.caption)}}}",
        rf"\begin{{tabular}}{{l{'r' * len(table.columns)}}}",
        *(r"\hline", header, r"\hline", *body, r"\hline"),
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join([*lines, ""])


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(text.split()))


def _latex(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(_LATEX_ESCAPES))
