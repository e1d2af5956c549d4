"""From video files to features, by a tuned pipeline and in the way that Transformers' docs show.

Neither runs a head, which leaves them a little less to do than vidjax has.
"""

import functools
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks import decoders_side, runtimes_side, transformers_script, worker
from benchmarks.decoding_cases import Case
from benchmarks.networks import Network


def pipeline(argument: str, folder: Path) -> worker.Setup:
    config, precisions, runtimes = json.loads(argument)
    recipe, files = worker.RECIPES[config], sorted(folder.glob("*.mp4"))
    together = worker.BACKBONES[recipe.backbone].frames_a_piece
    case = Case("", "", config.partition("_")[0], 1, keyframe_interval=250)
    jobs = [decoders_side.Job(str(f), recipe.numbers, case, 1, recipe.shape) for f in files]
    readers = {
        f"{decoder}, {way}": read
        for decoder, ways in decoders_side.VIDEO_READERS.items()
        for way, read in ways.items()
    }
    decoder = worker.fastest(
        {name: lambda read=read: len(read(jobs[0])) for name, read in readers.items()}
    )

    def tuned(batch: int, run: runtimes_side.Runner) -> int:
        with ThreadPoolExecutor(runtimes_side.CORES) as pool:
            clips = map(np.ascontiguousarray, pool.map(readers[decoder], jobs))
            pieces = (clip.reshape(-1, together, *clip.shape[1:]) for clip in clips)
            run(part for each in pieces for part in runtimes_side.in_batches(each, batch))
        return len(files)

    network = Network(recipe.backbone)

    def as_documented() -> int:
        for file in files:
            network.of_pixel_values(transformers_script.pixel_values(file, recipe.numbers))
        return len(files)

    tasks: dict[str, worker.Task] = {"docs": as_documented}
    settings = {}
    for precision in precisions:
        for runtime in runtimes:
            most = len(recipe.numbers) // together
            if best := runtimes_side.tuned(runtime, recipe.backbone, precision, most):
                description, batch, run = best
                tasks[f"{precision} {runtime}"] = functools.partial(tuned, batch, run)
                settings[f"{precision} {runtime}"] = f"{decoder}; {description}"
    return tasks, json.dumps(settings)
