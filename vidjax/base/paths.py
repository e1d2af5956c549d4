"""Paths as text that is the same on every system, for ids, names and links."""

import os
from collections.abc import Iterable
from pathlib import Path


def with_slashes(path: str | Path) -> str:
    return os.fspath(path).replace(os.sep, "/")


def name_of(path: str | Path) -> str:
    """Returns a path's last part. `os.path.basename` is too slow for a million files."""
    return os.fspath(path).replace(os.sep, "/").rpartition("/")[2]


def relative(path: str | Path, folder: str | Path) -> str:
    """Returns the way from `folder` to `path`, or all of `path` if it is on another drive."""
    try:
        return with_slashes(os.path.relpath(path, folder))
    except ValueError:
        return with_slashes(os.path.abspath(path))


def short_names(paths: Iterable[str | Path]) -> list[str]:
    """Returns each path without the folders that it shares with all the others."""
    whole = [os.path.abspath(path) for path in paths]
    try:
        shared = os.path.commonpath(list({os.path.dirname(path) for path in whole}))
    except ValueError:  # They lie on several drives.
        return list(map(with_slashes, whole))
    return [relative(path, shared) for path in whole]
