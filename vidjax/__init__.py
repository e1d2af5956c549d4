"""Train, evaluate and apply video classifiers in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

from vidjax.base.package import __version__ as __version__

if TYPE_CHECKING:
    from vidjax.apps.annotate import annotate as annotate
    from vidjax.apps.export.writing import export as export
    from vidjax.apps.garments.find import find_garments as find_garments
    from vidjax.apps.match import match as match
    from vidjax.apps.search.find import search as search
    from vidjax.apps.watch.watching import watch as watch
    from vidjax.apps.zeroshot.making import zeroshot as zeroshot
    from vidjax.base.errors import UserError as UserError
    from vidjax.data.batches import Clips as Clips
    from vidjax.data.examples import Example as Example
    from vidjax.evaluation.comparison import compare as compare
    from vidjax.evaluation.evaluate import evaluate as evaluate
    from vidjax.features.backbone import load_backbone as load_backbone
    from vidjax.runs.loading import load_run as load_run
    from vidjax.runs.run import Run as Run
    from vidjax.training.configs import load_config as load_config
    from vidjax.training.experiment import train as train
    from vidjax.video import read_video as read_video

# Imported on first use: JAX takes seconds to load, and `vidjax --help` should not wait for it.
_HOMES = {
    "Clips": "vidjax.data.batches",
    "Example": "vidjax.data.examples",
    "Run": "vidjax.runs.run",
    "UserError": "vidjax.base.errors",
    "annotate": "vidjax.apps.annotate",
    "compare": "vidjax.evaluation.comparison",
    "evaluate": "vidjax.evaluation.evaluate",
    "export": "vidjax.apps.export.writing",
    "find_garments": "vidjax.apps.garments.find",
    "load_backbone": "vidjax.features.backbone",
    "load_config": "vidjax.training.configs",
    "load_run": "vidjax.runs.loading",
    "match": "vidjax.apps.match",
    "read_video": "vidjax.video",
    "search": "vidjax.apps.search.find",
    "train": "vidjax.training.experiment",
    "watch": "vidjax.apps.watch.watching",
    "zeroshot": "vidjax.apps.zeroshot.making",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'vidjax' has no attribute {name!r}")
    from vidjax.base import progress

    with progress.keeping_root_logger():
        return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*globals(), *_HOMES]
