"""An animated mesh as glTF, which Blender imports as shape keys."""

import base64
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from vidjax.base import storage
from vidjax.cloth.mesh import Mesh

_COMPONENTS = {"<f4": 5126, "<u4": 5125}
_TYPES = {1: "SCALAR", 2: "VEC2", 3: "VEC3"}


def write_animation(
    path: Path, mesh: Mesh, motion: Float[np.ndarray, "frames 3 particles"], rate: float
) -> None:
    """Writes positions in metres, +y up. Each frame is a morph target, weighted 1 in its turn."""
    content, views, accessors = bytearray(), [], []

    def add(values: np.ndarray, kind: str = "<f4") -> int:
        rows = values.astype(kind).reshape(len(values), -1)
        views.append({"buffer": 0, "byteOffset": len(content), "byteLength": rows.nbytes})
        content.extend(rows.tobytes())
        accessors.append(
            {
                "bufferView": len(views) - 1,
                "componentType": _COMPONENTS[kind],
                "type": _TYPES[rows.shape[1]],
                "count": len(rows),
                "min": rows.min(axis=0).tolist(),
                "max": rows.max(axis=0).tolist(),
            }
        )
        return len(accessors) - 1

    primitive = {
        "attributes": {"POSITION": add(motion[0].T), "TEXCOORD_0": add(mesh.uv)},
        "indices": add(mesh.triangles.ravel(), "<u4"),
        "targets": [{"POSITION": add((frame - motion[0]).T)} for frame in motion],
        "material": 0,
    }
    times, weights = add(np.arange(len(motion)) / rate), add(np.eye(len(motion)).ravel())
    channel = {"sampler": 0, "target": {"node": 0, "path": "weights"}}
    address = f"data:application/octet-stream;base64,{base64.b64encode(content).decode()}"
    document: dict[str, Any] = {
        "asset": {"version": "2.0", "generator": "vidjax"},
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [{"name": "cloth", "mesh": 0}],
        "meshes": [{"primitives": [primitive]}],
        "materials": [{"doubleSided": True, "pbrMetallicRoughness": {"metallicFactor": 0}}],
        "animations": [{"channels": [channel], "samplers": [{"input": times, "output": weights}]}],
        "accessors": accessors,
        "bufferViews": views,
        "buffers": [{"uri": address, "byteLength": len(content)}],
    }
    storage.write_json(path, document)
