"""Reading a folder that `vidjax build` wrote. docs/records.md describes the format.

Its index lists the examples, so that no video is touched until it is wanted. An example's path
goes on through the index, as in DIR/vidjax-records.json/cats/a.mp4, where no file can be.
"""

import bisect
import contextlib
import dataclasses
import functools
import importlib.util
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vidjax.base import storage
from vidjax.base.errors import UnreadableFileError, UserError
from vidjax.data.examples import Example, LeftOut, Listing

FORMAT_VERSION = 1
INDEX = "vidjax-records.json"
RECORDINGS_SPLIT = "recordings"  # holds, in parts, the files that are long or shared by stretches

_REBUILD = "Copy the folder again, or run `vidjax build` again."

# JSON holds every other field of a `Listing` as it is.
_FIELD_DECODERS = {
    "class_order": tuple,
    "ignored": lambda entries: [LeftOut(**entry) for entry in entries],
}


@dataclasses.dataclass(frozen=True)
class Shard:
    file: str
    split: str
    records: int
    size: int  # in bytes


@dataclasses.dataclass(frozen=True)
class Index:
    listing: Listing
    shards: list[Shard]
    # By digest: the number of the file's first record, counted through all shards, and how many.
    recordings: dict[str, tuple[int, int]]

    @functools.cached_property
    def starts(self) -> list[int]:
        """Returns the number of each shard's first record."""
        return [0, *itertools.accumulate(shard.records for shard in self.shards)]


def check_available() -> None:
    """Raises unless the libraries that records need are installed."""
    if not all(map(importlib.util.find_spec, ["array_record", "tensorflow_datasets"])):
        raise UserError(
            "Records need the packages array-record and tensorflow-datasets, which vidjax installs "
            "on Linux and macOS. array-record has no release for Windows: there, use the folder "
            "of videos itself, or run vidjax in WSL."
        )


def is_records(path: str | Path) -> bool:
    return bool(path) and os.path.isfile(os.path.join(path, INDEX))


def folder_of(example: Example) -> Path | None:
    """Returns the folder of records that holds an example, or None if it is an ordinary file."""
    folder, found, _ = example.path.partition(f"/{INDEX}/")
    return Path(folder or "/") if found else None


def listing(folder: Path) -> Listing:
    """Returns the examples with their digests, groups and splits, from the index alone."""
    check_available()
    index = read_index(folder)
    for shard in index.shards:
        file = folder / shard.file
        if not file.is_file() or file.stat().st_size != shard.size:
            raise UserError(f"{file} is missing, cut short or from another build. {_REBUILD}")
    return index.listing


def refuse_records_without_index(folder: Path) -> None:
    """Raises for a TFDS folder that is not one of vidjax's, or only part of one."""
    if any(folder.glob("*.array_record-*")) or any(folder.glob("*.tfrecord-*")):
        raise UserError(
            f"{folder} has records but no {INDEX}, so `vidjax build` did not write it, or it is "
            "incomplete."
        )


def read_index(folder: Path) -> Index:
    status = (folder / INDEX).stat()
    return _read_index(folder, (status.st_ino, status.st_size, status.st_mtime_ns))


@functools.lru_cache(maxsize=4)
def _read_index(folder: Path, _state: tuple[int, int, int]) -> Index:
    """`_state` changes when the folder is built again, so that the old index is not reused."""
    path = folder / INDEX
    try:
        document = storage.read_json(path)
        if document["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"{folder} has records of format {document['format_version']}, and this release "
                f"of vidjax reads format {FORMAT_VERSION}. Upgrade vidjax."
            )
        return _decoded(folder, document)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is damaged. {_REBUILD}") from error


def _decoded(folder: Path, document: dict[str, Any]) -> Index:
    examples = [
        Example(**(entry | {"path": f"{folder / INDEX}/{entry['path']}"}))
        for entry in document["examples"]
    ]
    known = {field.name for field in dataclasses.fields(Listing)}
    fields = {name: value for name, value in document["listing"].items() if name in known}
    for name in _FIELD_DECODERS.keys() & fields.keys():
        fields[name] = _FIELD_DECODERS[name](fields[name])  # type: ignore[operator]
    shards = [Shard(**entry) for entry in document["shards"]]
    if any(Path(shard.file).name != shard.file for shard in shards):
        raise ValueError("A shard lies outside the folder.")
    recordings = {digest: (a, b) for digest, (a, b) in document["recordings"].items()}
    return Index(Listing(examples, **fields), shards, recordings)


def record_numbers(folder: Path, example: Example) -> range:
    """Returns the records that hold an example's file, or raises if the folder lacks it."""
    if not is_records(folder):
        raise UnreadableFileError(example.path, f"is in records that are no longer at {folder}")
    recordings = read_index(folder).recordings
    if example.digest not in recordings:
        raise UnreadableFileError(example.path, "has changed since it was listed")
    first, count = recordings[example.digest]
    return range(first, first + count)


def parts(folder: Path, example: Example) -> Iterator[bytes]:
    """Yields the bytes of an example's file, a record at a time."""
    check_available()
    # TFDS takes a while to import, which those who never use records should not wait for.
    from array_record.python.array_record_module import ArrayRecordReader
    from google.protobuf.message import DecodeError
    from tensorflow_datasets.proto import tf_example_pb2

    numbers = record_numbers(folder, example)
    index = read_index(folder)
    for number in numbers:
        place = bisect.bisect_right(index.starts, number) - 1
        try:
            file = folder / index.shards[place].file
            options = "readahead_buffer_size:0,max_parallelism:0"
            with contextlib.closing(ArrayRecordReader(str(file), options)) as reader:
                (serialized,) = reader.read([number - index.starts[place]])
            features = tf_example_pb2.Example.FromString(serialized).features.feature
            (content,) = features["video"].bytes_list.value
        except (RuntimeError, IndexError, ValueError, DecodeError) as error:
            raise damaged(example) from error
        yield content


def damaged(example: Example) -> UnreadableFileError:
    return UnreadableFileError(example.path, "is in a record that is damaged or missing")
