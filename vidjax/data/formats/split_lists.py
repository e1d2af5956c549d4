"""Lists such as train.txt and test.txt that only name clips, beside labels from elsewhere."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from vidjax.base.errors import UserError
from vidjax.data.examples import LeftOut, Listing
from vidjax.data.formats import wording
from vidjax.data.formats.paths import Finder
from vidjax.data.formats.split_names import split_in_name


def applied(found: Listing, lists: Mapping[Path, Sequence[str]], root: Path) -> Listing:
    """Gives the examples the splits of the lists that name them, unless they have their own."""
    if not lists or any(example.split for example in found.examples):
        return found
    labelled, finder = {example.path for example in found.examples}, Finder(root)
    list_of: dict[str, Path] = {}
    for file, typed in lists.items():
        paths = [path.replace("\\", "/") for path in typed]
        search = finder.search(file.parent, paths)
        for path in paths:
            clips = [clip for clip in search(path) if clip in labelled]
            if len(clips) > 1:
                raise UserError(f"{file}: {path} could mean {clips[0]} or {clips[1]}.")
            if clips and list_of.setdefault(clips[0], file) != file:
                raise UserError(f"{clips[0]} is in both {list_of[clips[0]].name} and {file.name}.")
    splits = {file: split_in_name(file.stem) for file in list_of.values()}
    if not set(splits.values()) - {"train"}:
        return found
    # Without a list for training, all that is not held out is trained on.
    is_complete = "train" in splits.values()
    examples = [
        dataclasses.replace(e, split=splits[list_of[e.path]] if e.path in list_of else "train")
        for e in found.examples
        if e.path in list_of or not is_complete
    ]
    unlisted = sorted(labelled - list_of.keys()) if is_complete else []
    names = " and ".join(file.name for file in splits)
    now_used = wording.unused_files(list(splits), root)
    reading = found.reading.replace(" and no split given", "").replace("; no split given", "")
    return dataclasses.replace(
        found,
        examples=examples,
        ignored=[*found.ignored, *(LeftOut(path, "is in no list of a split") for path in unlisted)],
        reading=f"{reading.rstrip('.')}; splits from {names}.",
        unused=[entry for entry in found.unused if entry not in now_used],
    )
