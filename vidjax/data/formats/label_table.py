"""A table with a header: a row for each clip or segment, in CSV, a workbook or JSON."""

import dataclasses
import itertools
from collections.abc import Collection, Iterator, Sequence

from vidjax.data import sheets, tables
from vidjax.data.formats import (
    ambiguity,
    class_numbers,
    column_names,
    group_columns,
    label_columns,
    split_names,
    table_header,
    times,
)
from vidjax.data.formats.column_names import IDS, LABELS, PATHS
from vidjax.data.formats.label_file import LabelFile
from vidjax.data.formats.rows import NoLabelsError, Row, Table
from vidjax.data.sheets import Sheet
from vidjax.video.files import is_still

COLUMNS: tables.Columns = {"path": PATHS, "label": LABELS}

Clips = tuple[list[str], list[int]]  # what names each row's clip, and the columns that say so

_STARTS = set(times.STARTS)


def read(file: LabelFile) -> Table | None:
    header = table_header.find(file)
    if header is None:
        return None
    # Columns that data.columns calls `label` may be several.
    kinds = ["path"] if file.choice.gives("label") else ["path", "label"]
    return from_sheet(file, header.sheet({kind: COLUMNS[kind] for kind in kinds}))


def from_sheet(
    file: LabelFile, sheet: Sheet, kind: str = "a table", clips: Clips | None = None
) -> Table:
    """Returns the paths, labels, stretches, splits and groups in a sheet."""
    paths, path_places = clips or _paths(file, sheet)
    label_places = [p for p, key in enumerate(sheet.keys) if key in LABELS]
    splits, split_places = split_names.read_splits(sheet, [*path_places, *label_places])
    labels = label_columns.read(file, sheet, [*path_places, *split_places])
    labels = labels or _labels_of_folders(file, sheet, paths, splits)
    if path_places:
        class_numbers.refuse_list_of_classes(file, paths, labels.targets)
    found = times.read(sheet, paths)
    rows = [
        Row(line, path, target, span=span)
        if isinstance(target, str)
        else Row(line, path, span=span, tags=target)
        for line, path, target, span in zip(
            sheet.lines, paths, labels.targets, found.spans, strict=True
        )
    ]
    source = f"clips from the column {sheet.name(path_places[0])}" if path_places else ""
    table = Table(
        sheet.origin,
        rows,
        kind,
        [detail for detail in (source, labels.description) if detail],
        found.clock,
        _setting_for_unit(file, sheet, found.places),
        label_column=sheet.name(labels.places[0]) if len(labels.places) == 1 else "",
        is_one_of_many=not path_places,
    )
    return with_context(table, sheet, [*path_places, *labels.places, *found.places])


def with_context(table: Table, sheet: Sheet, used: Collection[int]) -> Table:
    """Adds the splits and groups that a sheet's other columns give. It has the table's rows."""
    splits, split_places = split_names.read_splits(sheet, used)
    for row, split in zip(table.rows, splits, strict=True):
        row.split = row.split or split
    columns, group_places = group_columns.read_columns(sheet, used)
    return dataclasses.replace(
        table,
        group_columns=[*table.group_columns, *columns],
        unused_columns=[
            *table.unused_columns,
            *sheet.names_except({*used, *split_places, *group_places}),
        ],
    )


def _paths(file: LabelFile, sheet: Sheet) -> Clips:
    place = path_column(file, sheet)
    if place is None:
        is_timed = not _STARTS.isdisjoint(sheet.keys)
        if not (is_timed or file.namesake):
            raise sheets.NotATableError(
                f"{sheet.origin} has no path column among {', '.join(sheet.names)}. Name the "
                f"column of the videos `path`, or set {ambiguity.columns(('path', 'NAME'))}."
            )
        return [file.own_video] * len(sheet), []
    paths = sheet.column(place)
    folder = sheet.find(column_names.FOLDERS, "folder")
    if (
        folder is None
        or folder == place
        or any("/" in path or "\\" in path for path in sheet.sample(place))
    ):
        return paths, [place]
    pairs = zip(sheet.column(folder), paths, strict=True)
    return [f"{above}/{path}" if above and path else path for above, path in pairs], [place, folder]


def path_column(file: LabelFile, sheet: Sheet) -> int | None:
    """Returns the column that names the clips: by its content if that tells, or by its name."""
    places = range(len(sheet.keys))
    named = [p for key in (*PATHS, *IDS) for p in places if sheet.keys[p] == key]
    if file.choice.gives("path") and named:
        return named[0]
    samples = {place: sheet.sample(place) for place in places if sheet.keys[place]}
    with_files = [
        p for p, cells in samples.items() if 2 * sum(map(sheets.names_media, cells)) > len(cells)
    ]
    with_videos = [place for place in with_files if not any(map(is_still, samples[place]))]
    is_timed = not _STARTS.isdisjoint(sheet.keys)
    # A column `id` may only count the rows, and still find 1.mp4 and 2.mp4.
    counters = [place for place in named if sheet.keys[place] == "id"]
    ids = [place for place in named if place not in counters]
    if is_timed and counters and file.namesake:
        counters = []

    def naming_clips(candidates: Sequence[int]) -> Iterator[int]:
        return (p for p in candidates if file.names_clips(samples[p]))

    by_name = [place for place in named if place in with_files]
    if not by_name and len(with_videos) > 1:
        raise ambiguity.AmbiguousError.of(
            f"{sheet.origin} has several columns of videos.",
            sheet.shown_row(),
            {f"those in {n}": ambiguity.columns(("path", n)) for n in map(sheet.name, with_videos)},
        )
    frame_folders = [place for place in samples if sheet.keys[place] in column_names.FOLDERS]
    has_labels = not set(LABELS).isdisjoint(sheet.keys) and not is_timed
    unnamed = [p for p in samples if has_labels and label_columns.is_unknown(sheet.keys[p])]
    last_resort = ids if is_timed else [*ids, *counters]
    in_order = (
        by_name,
        with_videos,
        naming_clips(ids),
        with_files,
        naming_clips(counters),
        naming_clips(unnamed),
        last_resort,
        naming_clips(frame_folders),
    )
    return next(itertools.chain(*in_order), None)


def _labels_of_folders(
    file: LabelFile, sheet: Sheet, paths: Sequence[str], splits: Sequence[str]
) -> label_columns.Labels:
    """A table that only gives splits or groups leaves the classes to the folders in its paths."""
    folders = [["", *path.replace("\\", "/").split("/")][-2] for path in paths]
    problem = f"{sheet.origin} has no label column among {', '.join(filter(None, sheet.names))}."
    has_groups = any(map(group_columns.word_of, sheet.keys))
    if not _STARTS.isdisjoint(sheet.keys):
        raise sheets.NotATableError(f"{problem} Name the column of each row's class `label`.")
    # In a folder, its splits are applied to whatever gives the labels there.
    if not has_groups and (file.finder.root or not any(splits)):
        raise NoLabelsError(problem, paths, splits)
    distinct = set(folders)
    if len(distinct) < 2 or "" in distinct or all(map(split_names.split_named, distinct)):
        raise sheets.NotATableError(f"{problem} Name the column of each row's class `label`.")
    return label_columns.Labels(folders, [], "labels from the folders in its paths")


def _setting_for_unit(file: LabelFile, sheet: Sheet, places: Sequence[int]) -> str:
    if not places:
        return ""
    roles = "start_{unit}", "end_{unit}"
    if file.choice.in_order or not any(sheet.names):
        keys = [
            dict(zip(("start", "end"), roles, strict=True)).get(k, k or "-") for k in sheet.keys
        ]
        return "data.columns=" + ",".join(keys)
    names = [sheet.name(place).replace("{", "").replace("}", "") for place in places]
    kept = [(role, name) for role, name in file.choice.by_name if role not in ("start", "end")]
    return ambiguity.columns(*kept, *zip(roles, names, strict=True))
