"""The cache of built data and features, whose entries are named after their content."""

import hashlib
import json
import os
import shutil
import time
from pathlib import Path

import platformdirs

from vidjax.base import storage

SECTIONS = ("cloth", "datasets", "digests", "stills", "surveys", "features", "compiled")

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
    stat = os.stat(path)
    state = key(
        os.path.abspath(path), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    )
    memo = root() / "digests" / state
    if memo.exists():
        return memo.read_text()
    settled = time.time() - stat.st_ctime > _SETTLED_SECONDS
    with open(path, "rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if settled:
        storage.write_text(memo, digest)
    return digest


def sizes() -> dict[str, int]:
    """Returns the bytes that each section holds."""
    return {
        section: sum(
            file.stat().st_size for file in (root() / section).rglob("*") if file.is_file()
        )
        for section in SECTIONS
    }


def clear() -> None:
    """Removes the cache's own sections, and nothing else that lies in its folder."""
    for section in SECTIONS:
        if (root() / section).exists():
            shutil.rmtree(root() / section)
