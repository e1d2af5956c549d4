"""The cache of built data and features, whose entries are named after their content."""

import contextlib
import glob
import hashlib
import json
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import platformdirs

from vidjax.base import storage

_KEY = "[0-9a-f]{24}"
_DIGEST = "[0-9a-f]{64}"
_NAME = "[^/]+"

# The paths of the files that vidjax makes in each section. $VIDJAX_CACHE may be a folder in which
# a user keeps other things, so only files that match are counted and cleared.
SECTIONS = {
    "cloth": rf"{_NAME}-{_KEY}/((PBD_{_NAME}|seed\d+-[\w-]+|{_KEY})\.mp4|videos\.csv|lock-\d+)",
    "datasets": rf"{_KEY}/(lock|{_NAME}/(incomplete\.\w+_)?\d+\.\d+\.\d+/{_NAME})",
    "digests": _KEY,
    "stills": rf"{_KEY}/\d+\.\d{{3}}\.jpg",
    "trusted": _KEY,
    "surveys": rf"{_KEY}\.(npy|safetensors)",
    "features": rf"{_NAME}-{_KEY}/(({_KEY}|{_DIGEST})\.(npy|safetensors)|lock-\d+)",
    "programs": rf"{_NAME}-{_KEY}/{_KEY}(-{_KEY})?\.safetensors",
    "compiled": rf"{_NAME}-{_DIGEST}-(cache|atime)|xla_gpu_per_fusion_autotune_cache_dir/.+",
}

# A file can change twice within one tick of its file system's clock, and FAT's tick is 2 s.
_SETTLED_SECONDS = 2


def root() -> Path:
    folder = os.environ.get("VIDJAX_CACHE") or platformdirs.user_cache_dir("vidjax")
    return Path(folder).expanduser().absolute()


def key(*parts: object) -> str:
    """Returns a name that changes whenever one of the JSON-like `parts` does."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


def file_digest(path: str | Path) -> str:
    """Returns a file's SHA-256, read again only if the file may have changed."""
    return digest_of([path], lambda: open(path, "rb"))


def state_of(paths: Sequence[str | Path]) -> tuple[str, bool]:
    """Returns a name that changes whenever one of the files does, and whether that is yet sure."""
    facts: list[object] = []
    latest = 0.0
    for path in paths:
        stat = os.stat(path)
        facts += [os.path.abspath(path), stat.st_ino, stat.st_size]
        facts += [stat.st_mtime_ns, stat.st_ctime_ns]
        # On Windows, st_ctime is when the file was made.
        latest = max(latest, stat.st_mtime if os.name == "nt" else stat.st_ctime)
    return key(*facts), time.time() - latest > _SETTLED_SECONDS


def digest_of(paths: Sequence[str | Path], open_content: Callable[[], BinaryIO]) -> str:
    """Returns the SHA-256 of content that depends on these files alone."""

    def compute() -> str:
        with open_content() as file:
            return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]

    state, settled = state_of(paths)
    return remembered_digest(state, compute) if settled else compute()


def remembered_digest(name: str, compute: Callable[[], str]) -> str:
    """Returns the SHA-256 that is stored under a `key`, or else computes and stores it."""
    memo = root() / "digests" / name
    with contextlib.suppress(FileNotFoundError):
        remembered = memo.read_text("ascii", errors="replace")
        if re.fullmatch(_DIGEST, remembered):  # Otherwise it is damaged, and is made again.
            return remembered
    digest = compute()
    with contextlib.suppress(OSError):  # Predicting must work where the cache is read-only.
        storage.write_text(memo, digest)
    return digest


def sizes() -> dict[str, int]:
    """Returns the bytes that each section holds."""
    return {
        section: sum(file.stat().st_size for file in _own_files(section)) for section in SECTIONS
    }


def clear() -> None:
    """Removes the files that vidjax made, and the folders that this leaves empty."""
    for section in SECTIONS:
        files = list(_own_files(section))
        for file in files:
            file.unlink(missing_ok=True)
        home = root() / section
        for entry in {home / file.relative_to(home).parts[0] for file in files}:
            for folder, _, _ in os.walk(entry, topdown=False):
                _remove_if_empty(Path(folder))
        if files:
            _remove_if_empty(home)


def forget_compiled(function: str) -> None:
    """Removes a function's compiled code, so that JAX stores it again."""
    for file in (root() / "compiled").glob(f"{glob.escape(function)}-*-cache"):
        file.unlink(missing_ok=True)


def _own_files(section: str) -> Iterator[Path]:
    """Yields a section's entries and a killed process's scratch files. Follows no links in it."""
    home, pattern = root() / section, re.compile(SECTIONS[section])
    for folder, _, names in os.walk(home):
        for name in names:
            file = Path(folder, name)
            is_entry = pattern.fullmatch(file.relative_to(home).as_posix())
            if (is_entry or storage.SCRATCH_NAME.fullmatch(name)) and not file.is_symlink():
                yield file


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()
