"""`vidjax build`: packaging a data set as self-contained TFDS records."""

import collections
import dataclasses
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from vidjax.base import outputs
from vidjax.base.errors import UserError
from vidjax.base.paths import short_names
from vidjax.data import shards
from vidjax.data.builder import load_builder
from vidjax.data.examples import SPLITS, Dataset, Example, LeftOut, Listing
from vidjax.data.formats import records
from vidjax.data.formats.records import Shard


def build(
    data: ConfigDict, out: str | Path, overwrite: bool = False, listing: Listing | None = None
) -> dict[str, Any]:
    """Checks and splits a config's data, writes it to the folder `out`, and returns a summary.

    Pass `listing` if the builder has listed the data already.
    """
    out = Path(out).expanduser().absolute()
    builder = load_builder(data.builder)
    if listing is None:
        listing = builder.listing(data)
    _check_not_the_source(out, data.path)
    names = [*shards.METADATA_FILES, records.INDEX]
    inputs = [data.path] if data.path else []
    with outputs.claim(
        out, "build", names, patterns=[shards.PATTERN], inputs=inputs, overwrite=overwrite
    ) as writer:
        dataset = builder.build(data, listing)
        written, recordings = shards.write(dataset, writer)
        # The index comes last, since it is what makes the folder a data set.
        index = _index(dataset, listing, written, recordings)
        writer.write(records.INDEX, _write_json, index)
    sizes = collections.Counter(example.split for example in dataset.examples)
    return {
        "path": str(out),
        "format_version": records.FORMAT_VERSION,
        "classes": dataset.classes,
        "examples": {split: sizes[split] for split in SPLITS},
        "recordings": len(recordings),
        "shards": len(written),
        "bytes": sum(shard.size for shard in written),
        "left_out": [dataclasses.asdict(file) for file in dataset.unreadable + dataset.dropped],
    }


def _check_not_the_source(out: Path, source: str) -> None:
    """Records would hide the folder's own videos from every later command, and from a rebuild."""
    if source and out.exists() and os.path.exists(source) and out.samefile(source):
        raise UserError(f"{out} is the data itself. Give --out a folder of its own.")


def _index(
    dataset: Dataset,
    listing: Listing,
    written: Sequence[Shard],
    recordings: dict[str, tuple[int, int]],
) -> dict[str, Any]:
    """Returns all that is needed to list the data set again."""
    # Where a data set has a field of the same name as its listing, it has the later word.
    names = [field.name for field in dataclasses.fields(Listing) if field.name != "examples"]
    fields = {name: getattr(dataset, name, getattr(listing, name)) for name in names}
    fields["class_order"] = dataset.classes
    fields["ignored"] = [
        LeftOut(Path(file.path).name, file.reason) for file in dataset.unreadable + dataset.dropped
    ]
    return {
        "format_version": records.FORMAT_VERSION,
        "listing": fields,
        "shards": written,
        "recordings": recordings,
        "examples": _with_relative_paths(dataset.examples),
    }


def _with_relative_paths(examples: Sequence[Example]) -> list[Example]:
    """Keeps only as much of the paths as tells the files apart, and gives their formats."""
    names = short_names(example.path for example in examples)
    return [dataclasses.replace(e, path=name) for e, name in zip(examples, names, strict=True)]


def _write_json(path: Path, document: dict[str, Any]) -> None:
    with path.open("w", encoding="ascii") as file:
        json.dump(document, file, default=_plain, separators=(",", ":"))


def _plain(value: Any) -> Any:
    """Returns a dataclass, a mapping or one of NumPy's numbers as what JSON can hold."""
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value.item() if hasattr(value, "item") else dict(value)
