"""Files of named arrays, which appear whole or not at all."""

from pathlib import Path

import numpy as np
import safetensors.numpy

from vidjax.base import storage


def write(path: Path, arrays: dict[str, np.ndarray], notes: dict[str, str] | None = None) -> None:
    with storage.atomic(path) as scratch:
        scratch.write_bytes(safetensors.numpy.save(arrays, notes))
