"""Prints the tables of docs/performance.md. It uses random weights and needs no network."""

import argparse
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import whole_runs, worker
from benchmarks.race import Race, Timing

SIDES = ("vidjax", "torch", "keras")
Rows = Iterator[list[str]]


def spread(values: list[float], unit: str = "") -> str:
    low, middle, high = (
        f"{v:.0f}" if v >= 100 else f"{v:#.3g}"
        for v in (min(values), statistics.median(values), max(values))
    )
    return f"{middle}{unit} ({low}–{high})"  # noqa: RUF001


def costs(*timings: Timing) -> list[str]:
    """Returns vidjax's compile time, and each side's peak memory."""
    return [
        f"{timings[0].warm_up:.1f} s",
        " / ".join(f"{t.peak / 1e9:.1f}" for t in timings) + " GB",
    ]


def features(race: Race, backbones: list[str]) -> Rows:
    whole_runs.make_videos(race.folder, 32, worker.FRAMES_A_VIDEO * worker.STRIDE, 240, 320)
    results = {b: race.run([(side, "features", b) for side in SIDES]) for b in backbones}
    yield [
        "backbone, frames/s",
        "vidjax",
        "PyTorch",
        "Keras",
        "ratio to the faster",
        "compile",
        "peak memory",
        "peers' best",
    ]
    for backbone, timings in results.items():
        ours, *peers = (timings[side, "backbone"] for side in SIDES)
        ratio = ours.median / max(peer.median for peer in peers)
        settings = "; ".join(peer.settings for peer in peers).replace("torch.", "")
        yield [
            backbone,
            *(spread(t.rates) for t in (ours, *peers)),
            f"**{ratio:.2f}**",
            *costs(ours, *peers),
            settings,
        ]
    yield []
    yield [
        "videos to features, frames/s",
        "vidjax",
        "PyTorch",
        "the paper's way",
        "ratio to PyTorch",
        "to the paper's way",
        "to the backbone alone",
    ]
    gains = []
    for backbone, timings in results.items():
        ours, *peers = (timings[side, "videos"] for side in SIDES)
        ratios = [ours.median / other.median for other in (*peers, timings["vidjax", "backbone"])]
        gains.append(ratios)
        yield [backbone, *(spread(t.rates) for t in (ours, *peers)), *(f"{r:.2f}" for r in ratios)]
    yield [
        "geometric mean",
        "",
        "",
        "",
        *(f"**{statistics.geometric_mean(r):.2f}**" for r in zip(*gains, strict=True)),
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
    tables = features, heads, conv3d, finetune, cloth, start, growth
    parts = {part.__name__: part for part in tables}
    defaults = {
        "features": list(worker.SIZES),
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
    parser.add_argument("--peers", required=True, help="the Python that has PyTorch and Keras")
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
