"""Letting the sides take turns, and summing up their rounds."""

import contextlib
import dataclasses
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

Rows = Iterator[list[str]]  # of a table, from its header on


def spread(values: list[float], unit: str = "") -> str:
    low, middle, high = (
        f"{v:.0f}" if v >= 100 else f"{v:#.3g}"
        for v in (min(values), statistics.median(values), max(values))
    )
    return f"{middle}{unit} ({low}–{high})"  # noqa: RUF001


@dataclasses.dataclass
class Timing:
    """One side's rounds of one task."""

    settings: str
    first: dict[str, float]
    rates: list[float] = dataclasses.field(default_factory=list)
    peak: float = 0

    @property
    def median(self) -> float:
        return statistics.median(self.rates)

    @property
    def warm_up(self) -> float:
        """Returns how much longer the first round took than the others: compiling, mostly."""
        return max(self.first["seconds"] - self.first["units"] / self.median, 0)


@dataclasses.dataclass
class Race:
    peers_python: str
    rounds: int
    folder: Path

    def run(self, entries: Sequence[tuple[str, str, str]]) -> dict[tuple[str, str], Timing]:
        """Times each (side, job, argument) in turn, and returns timings by side and task."""
        timings, askers = {}, {}
        with contextlib.ExitStack() as stack:
            for entry in entries:
                ask = stack.enter_context(self._worker(*entry))
                ready = ask(None)
                for task, first in ready["first"].items():
                    timings[entry[0], task], askers[entry[0], task] = (
                        Timing(ready["settings"], first),
                        ask,
                    )
            for _ in range(self.rounds):
                for key in sorted(timings, key=lambda key: key[1]):
                    reply = askers[key](key[1])
                    timings[key].rates.append(reply["rate"])
                    timings[key].peak = reply["peak"]
        return timings

    @contextlib.contextmanager
    def _worker(self, side: str, job: str, argument: str) -> Iterator[Any]:
        python = sys.executable if side == "vidjax" else self.peers_python
        hardware = {"JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": ""}
        with (
            tempfile.TemporaryFile("w+") as log,
            subprocess.Popen(
                [python, "-m", "benchmarks.worker", side, job, argument, self.folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env=os.environ | hardware | {"KERAS_BACKEND": "tensorflow"},
            ) as process,
        ):

            def ask(task: str | None) -> Any:
                assert process.stdin and process.stdout
                if task:
                    print(task, file=process.stdin, flush=True)
                if not (reply := process.stdout.readline()):
                    log.seek(0)
                    sys.exit(f"{side} failed at {job} {argument}:\n{log.read()[-3000:]}")
                return json.loads(reply)

            try:
                yield ask
            finally:
                process.kill()
