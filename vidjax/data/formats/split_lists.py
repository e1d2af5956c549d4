"""Lists such as train.txt and test.txt that only name clips, beside labels from elsewhere."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

from vidjax.base.errors import UserError
from vidjax.data.examples import LeftOut, Listing
from vidjax.data.formats import wording
from vidjax.data.formats.paths import Finder


def applied(found: Listing, lists: Mapping[Path, Mapping[str, str]], root: Path) -> Listing:
    """Gives the examples the splits of the lists that name them, unless they have their own."""
    if not lists or any(example.split for example in found.examples):
        return found
    labelled, finder = {example.path for example in found.examples}, Finder(root)
    splits: dict[str, str] = {}  # of each labelled clip that a list names
    used = {}
    for file, typed in lists.items():
        paths = [path.replace("\\", "/") for path in typed]
        search = finder.search(file.parent, paths)
        for path, split in zip(paths, typed.values(), strict=True):
            clips = [clip for clip in search(path) if clip in labelled]
            if len(clips) > 1:
                raise UserError(f"{file}: {path} could mean {clips[0]} or {clips[1]}.")
            if clips and splits.setdefault(clips[0], split) != split:
                raise UserError(f"{file}: {path} is in {split}, but also in {splits[clips[0]]}.")
            if clips:
                used[file] = file.name
    if not set(splits.values()) - {"train"}:
        return found
    # Without a list for training, all that is not held out is trained on.
    is_complete = "train" in splits.values()
    examples = [
        dataclasses.replace(example, split=splits.get(example.path, "train"))
        for example in found.examples
        if example.path in splits or not is_complete
    ]
    unlisted = sorted(labelled - splits.keys()) if is_complete else []
    names = " and ".join(used.values())
    now_used = wording.unused_files(list(used), root)
    reading = found.reading.replace(" and no split given", "").replace("; no split given", "")
    return dataclasses.replace(
        found,
        examples=examples,
        ignored=[*found.ignored, *(LeftOut(path, "is in no list of a split") for path in unlisted)],
        reading=f"{reading.rstrip('.')}; splits from {names}.",
        unused=[entry for entry in found.unused if entry not in now_used],
    )
