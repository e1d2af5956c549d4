"""What the benchmarks of accuracy share: whole runs, one after another in this process."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import vidjax
from vidjax.base import cache, hosts, memory, storage
from vidjax.config import loading

memory.keep_freed()
hosts.start()


def train(spec: str, overrides: Mapping[str, Any], workdir: Path) -> dict[str, Any]:
    """Returns the metrics and the folder of a run, which is trained unless `workdir` has it."""
    config = vidjax.load_config(spec, overrides)
    run = vidjax.train(config, workdir / cache.key(loading.changes(config))[:12])
    return {"run": run.path, **run.metrics}


def write_table(path: Path, rows: Iterable[Sequence[object]]) -> str:
    storage.write_csv(path, [("path", "label", "split", "group"), *rows])
    return str(path)
