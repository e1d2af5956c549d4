"""vidjax beside the fastest runtimes: backbones, files to probabilities, and one clip by shell."""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Mapping

from benchmarks import whole_runs, worker
from benchmarks.race import Race, Rows, Timing, spread
from vidjax.models import precision

RUNTIMES = os.environ.get("RUNTIMES", "OpenVINO,ONNX Runtime,torch.compile,PyTorch").split(",")
PRECISIONS = ["float32", "bfloat16"] if precision.cpu_has_bfloat16() else ["float32"]

Timings = Mapping[tuple[str, str], Timing]  # by side and task


def backbones(race: Race, names: list[str]) -> Rows:
    yield ["backbone, frames/s", "", "vidjax", *RUNTIMES, "ratio", "the fastest peer's settings"]
    for name in names:
        timings = _run(race, "runtimes", "backbone", name)
        for dtype in PRECISIONS:
            ours = timings["vidjax", dtype]
            peers = [timings.get(("runtimes", f"{dtype} {runtime}")) for runtime in RUNTIMES]
            best, settings = _fastest(timings, "runtimes", dtype)
            rates = [spread(timing.rates) if timing else "" for timing in (ours, *peers)]
            yield [name, dtype, *rates, f"**{ours.median / best.median:.2f}**", settings]


def pipelines(race: Race, configs: list[str]) -> Rows:
    yield ["files to probabilities, files/s", "", "vidjax", "tuned", "docs", "ratios", "settings"]
    for config in configs:
        recipe, folder = worker.RECIPES[config], race.folder / config
        whole_runs.make_videos(folder, recipe.files, recipe.frames, *recipe.shape)
        timings = _run(
            Race(race.peers_python, race.rounds, folder), "pipelines", "pipeline", config
        )
        for dtype in PRECISIONS:
            ours, documented = timings["vidjax", dtype], timings["pipelines", "docs"]
            best, settings = _fastest(timings, "pipelines", dtype)
            rates = [spread(timing.rates) for timing in (ours, best, documented)]
            ratios = (f"**{ours.median / peer.median:.2f}**" for peer in (best, documented))
            yield [config, dtype, *rates, ", ".join(ratios), settings]


def one_clip(race: Race, _: list[str]) -> Rows:
    """Both sides load X-CLIP's real weights. A first round, which fills caches, is left out."""
    table = whole_runs.make_labelled_videos(race.folder, 12)
    video, run = race.folder / "videos/0000.mp4", race.folder / "run"
    cache = str(race.folder / "cache")
    flags = "--config=folder:small", f"--config.data.path={table}", f"--workdir={run}"
    whole_runs.measured("train", *flags, VIDJAX_CACHE=cache)
    ours, theirs = [], []
    for _round in range(1 + race.rounds):
        ours.append(whole_runs.measured("predict", run, video, VIDJAX_CACHE=cache)[0])
        start = time.perf_counter()
        script = [race.peers_python, "-m", "benchmarks.transformers_script", str(video)]
        subprocess.run(script, check=True, capture_output=True)
        theirs.append(time.perf_counter() - start)
    ratio = statistics.median(theirs[1:]) / statistics.median(ours[1:])
    yield ["one clip, seconds from start to answer", "vidjax", "a Transformers script", "ratio"]
    yield ["`folder:small`", spread(ours[1:]), spread(theirs[1:]), f"**{ratio:.2f}**"]


def _run(race: Race, peers: str, job: str, name: str) -> Timings:
    argument = json.dumps([name, PRECISIONS, RUNTIMES])
    return race.run([("vidjax", job, argument), (peers, job, argument)])


def _fastest(timings: Timings, side: str, dtype: str) -> tuple[Timing, str]:
    """Returns the fastest peer in a precision, with its name and settings."""
    tasks = [task for owner, task in timings if owner == side and task.startswith(dtype)]
    task = max(tasks, key=lambda task: timings[side, task].median)
    best = timings[side, task]
    return best, f"{task.removeprefix(dtype).strip()}: {json.loads(best.settings)[task]}"
