"""Prints the tables of docs/performance.md. All parts but `one_clip` use random weights."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import runtimes, whole_runs, worker
from benchmarks.race import Race, Rows, Timing, spread


def costs(*timings: Timing) -> list[str]:
    """Returns vidjax's compile time, and each side's peak memory."""
    return [
        f"{timings[0].warm_up:.1f} s",
        " / ".join(f"{t.peak / 1e9:.1f}" for t in timings) + " GB",
    ]


def make_features(folder: Path) -> None:
    random = np.random.default_rng(0)
    for number in range(worker.TRAIN + worker.VALIDATION):
        np.save(
            folder / f"{number:04d}.npy",
            random.random((worker.FRAMES, worker.FEATURES), np.float32),
        )


def heads(race: Race, names: list[str]) -> Rows:
    make_features(race.folder)
    yield ["head, seconds an epoch", "vidjax", "Keras `fit`", "ratio", "compile", "peak memory"]
    for name in names:
        ours, keras = race.run([("vidjax", "head", name), ("keras", "head", name)]).values()
        seconds = (spread([1 / rate for rate in t.rates]) for t in (ours, keras))
        yield [name, *seconds, f"**{ours.median / keras.median:.2f}**", *costs(ours, keras)]


def conv3d(race: Race, sizes: list[str]) -> Rows:
    return training_steps(race, "conv3d", "3D network", sizes)


def finetune(race: Race, backbones: list[str]) -> Rows:
    return training_steps(race, "finetune", "fine-tuning", backbones)


def training_steps(race: Race, job: str, title: str, names: list[str]) -> Rows:
    yield [f"{title}, seconds a step", "vidjax", "PyTorch", "ratio", "compile", "peak memory"]
    for name in names:
        ours, peer = race.run([(side, job, name) for side in ("vidjax", "torch")]).values()
        seconds = (spread([1 / rate for rate in t.rates]) for t in (ours, peer))
        yield [name, *seconds, f"**{ours.median / peer.median:.2f}**", *costs(ours, peer)]


def cloth(race: Race, _: list[str]) -> Rows:
    whole_runs.make_videos(race.folder, 32, worker.FRAMES_A_VIDEO * worker.STRIDE, 240, 320)
    race.rounds = 3  # one for each scene
    timings = race.run([("vidjax", "cloth", ""), ("vidjax", "features", "densenet121")])
    made, consumed = timings["vidjax", "cloth"], timings["vidjax", "backbone"]
    yield ["cloth, frames/s", "made", "DenseNet121 consumes", "ratio", "compile", "peak memory"]
    yield [
        made.settings,
        spread(made.rates),
        spread(consumed.rates),
        f"**{made.median / consumed.median:.1f}**",
        *costs(made),
    ]


def start(race: Race, _: list[str]) -> Rows:
    yield ["second run of the demo", "start to first step"]
    yield ["", spread(whole_runs.second_start(race.folder, race.rounds), " s")]


def growth(race: Race, _: list[str]) -> Rows:
    (seconds, peak), (more_seconds, more_peak) = whole_runs.growth(race.folder, 80)
    yield ["a whole run", "80 videos", "800 videos", "ratio"]
    yield ["time", f"{seconds:.0f} s", f"{more_seconds:.0f} s", f"**{more_seconds / seconds:.1f}**"]
    yield [
        "peak memory",
        f"{peak / 1e9:.2f} GB",
        f"{more_peak / 1e9:.2f} GB",
        f"**{more_peak / peak:.2f}**",
    ]


def main() -> None:
    beside_runtimes = runtimes.backbones, runtimes.pipelines, runtimes.one_clip
    tables = *beside_runtimes, heads, conv3d, finetune, cloth, start, growth
    parts = {part.__name__: part for part in tables}
    defaults = {
        "backbones": list(worker.BACKBONES),
        "pipelines": list(worker.RECIPES),
        "conv3d": list(worker.VOLUMES),
        "finetune": list(worker.FINE_TUNED),
        "heads": ["rnn", "gru", "lstm", "transformer"],
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts",
        nargs="*",
        default=list(parts),
        help=f"of {', '.join(parts)}; or as heads:gru,lstm",
    )
    parser.add_argument("--peers", required=True, help="the Python that has the peers")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    for part in args.parts:
        name, _, chosen = part.partition(":")
        with tempfile.TemporaryDirectory() as folder:
            race, is_header = Race(args.peers, args.rounds, Path(folder)), True
            for row in parts[name](race, chosen.split(",") if chosen else defaults.get(name, [])):
                print(f"| {' | '.join(row)} |" if row else "", flush=True)
                if is_header:
                    print("|" + " --- |" * len(row))
                is_header = not row
        print()


if __name__ == "__main__":
    main()
