"""From label tables to examples."""

import collections
import os
from collections.abc import Sequence
from pathlib import Path

from vidjax.base.errors import UserError
from vidjax.data.examples import Example, Listing, check_labels, composed, normalize_label
from vidjax.data.formats import group_columns, stretches
from vidjax.data.formats.paths import Finder
from vidjax.data.formats.rows import Table
from vidjax.data.formats.split_names import split_in_name, split_named
from vidjax.data.formats.times import WHOLE, Span


def listing(tables: Sequence[Table], scoring: bool = False) -> Listing:
    """Returns the examples of one table, or of several whose names give their splits."""
    finder = Finder()
    files, names, spans, splits = [], [], [], []
    for table in tables:
        table.warn_of_unused_columns()
        found = finder.files(table)
        relative = [_relative(file, table.path.parent) for file in found]
        own_spans = stretches.checked_spans(table, found)
        files += found
        names += relative
        spans += own_spans
        splits += _splits(table, relative, by_name=len(tables) > 1)
    rows = [(table, row) for table in tables for row in table.rows]
    labels = [row.label for _, row in rows]
    check_labels(set(labels), tables[0].path.parent)
    columns = group_columns.concatenated([(len(t.rows), t.group_columns) for t in tables])
    grouping = group_columns.choose(columns, names, labels, splits, scoring)

    labels_of: dict[tuple[str, Span], set[str]] = collections.defaultdict(set)
    for (table, row), name, span in zip(rows, names, spans, strict=True):
        known = labels_of[name, span]
        if span == WHOLE and known - {row.label}:
            raise UserError(
                f"{table.where(row)}: {row.path} is labelled both {min(known)!r} and {row.label!r}."
            )
        known.add(row.label)

    examples: dict[tuple[str, str], Example] = {}
    for file, name, span, label, group, split in zip(
        files, names, spans, labels, grouping.groups, splits, strict=True
    ):
        example_id = _stretch_name(name, span)
        if len(labels_of[name, span]) > 1:
            example_id += f" {label}"
        example = Example(example_id, str(file), label, group, split, start=span[0], end=span[1])
        examples.setdefault((example_id, split), example)
    return Listing(list(examples.values()), grouped_by=grouping.description)


def _relative(file: Path, folder: Path) -> str:
    return composed(os.path.relpath(file, folder))


def _stretch_name(name: str, span: Span) -> str:
    start, end = span
    if span == WHOLE:
        return name
    return f"{name}@{start:.12g}-" + ("end" if end is None else f"{end:.12g}")


def _splits(table: Table, names: Sequence[str], by_name: bool) -> list[str]:
    """Returns the splits in the table's column, or else in its name, or else in its paths."""
    if table.rows[0].split:
        return [row.split for row in table.rows]
    if by_name:
        return [split_in_name(table.path)] * len(names)
    classes = {normalize_label(row.label) for row in table.rows}
    folders = [name.rpartition("/")[0] for name in names]
    in_folder = {folder: _split_of_folder(folder, classes) for folder in set(folders)}
    if all(in_folder.values()) and len(set(in_folder.values())) > 1:
        return [in_folder[folder] for folder in folders]
    return [""] * len(names)


def _split_of_folder(folder: str, classes: set[str]) -> str:
    """Returns the first split that a path passes through. A class's own folder is none."""
    parts = [part for part in folder.split("/") if normalize_label(part) not in classes]
    return next(filter(None, map(split_named, parts)), "")
