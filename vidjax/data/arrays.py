"""Files of one or more arrays, which threads may read at once."""

import io
import threading
from pathlib import Path

import numpy as np

from vidjax.base import storage

# NumPy reads a header with `ast`, which in Python 3.11 can fail when two threads use it at once.
_PARSING = threading.Lock()


def save(path: Path, *arrays: np.ndarray) -> None:
    with storage.atomic(path) as scratch, scratch.open("wb") as file:
        for array in arrays:
            np.save(file, array)


def load(path: Path) -> list[np.ndarray]:
    content, arrays = path.read_bytes(), []
    with io.BytesIO(content) as file, _PARSING:
        while file.tell() < len(content):
            arrays.append(np.load(file))
    return arrays


def load_row(path: Path, row: int) -> np.ndarray:
    """Returns one row of the first array, counting in a circle, and reads no other."""
    with _PARSING:
        rows = np.load(path, mmap_mode="r")
    return np.array(rows[row % len(rows)])
