"""Files of named arrays, which appear whole or not at all."""

import json
import os
from pathlib import Path

import ml_dtypes
import numpy as np
import safetensors.numpy

from vidjax.base import storage

_LENGTH_BYTES = 8  # A safetensors file begins with the length of its header.
_ALIGNMENT = 64  # XLA uses an array where it lies if it is so aligned, and otherwise copies it.
_FLOATS = {"F64": np.float64, "F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16}


def write(path: Path, arrays: dict[str, np.ndarray], notes: dict[str, str] | None = None) -> None:
    content = memoryview(safetensors.numpy.save(arrays, notes))
    start = _LENGTH_BYTES + int.from_bytes(content[:_LENGTH_BYTES], "little")
    header = bytes(content[_LENGTH_BYTES:start]) + b" " * (-start % _ALIGNMENT)
    with storage.atomic(path) as scratch, scratch.open("wb") as file:
        file.writelines([len(header).to_bytes(_LENGTH_BYTES, "little"), header, content[start:]])


def mapped(path: Path) -> dict[str, np.ndarray]:
    """Returns a file's arrays. Those of floats are read-only, and are read only once they are used.

    Windows reads them at once, since it would let nobody replace a file that is mapped.
    """
    with safetensors.safe_open(path, "numpy") as file:  # which checks the header and the length
        if os.name == "nt":
            return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        content = np.asarray(np.memmap(path, np.uint8, "r"))
        start = _LENGTH_BYTES + int.from_bytes(content[:_LENGTH_BYTES].tobytes(), "little")
        header = json.loads(content[_LENGTH_BYTES:start].tobytes())

        def array(name: str) -> np.ndarray:
            if header[name]["dtype"] not in _FLOATS:
                return file.get_tensor(name)
            own = content[start:][slice(*header[name]["data_offsets"])]
            return own.view(_FLOATS[header[name]["dtype"]]).reshape(header[name]["shape"])

        return {name: array(name) for name in file.keys()}  # noqa: SIM118  (not a dict)
