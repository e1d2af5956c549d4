"""Train, evaluate and apply video classifiers in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vidjax.apps.garments.find import find_garments
    from vidjax.base.errors import UserError
    from vidjax.features.extractor import load_backbone
    from vidjax.runs.run import load_run
    from vidjax.video import read_video

__version__ = "0.1.0"
__all__ = ["UserError", "find_garments", "load_backbone", "load_run", "read_video"]

# Imported on first use: JAX takes seconds to load, and `vidjax --help` should not wait for it.
_HOMES = {
    "UserError": "vidjax.base.errors",
    "find_garments": "vidjax.apps.garments.find",
    "load_backbone": "vidjax.features.extractor",
    "load_run": "vidjax.runs.run",
    "read_video": "vidjax.video",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'vidjax' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
