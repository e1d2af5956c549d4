"""Checks on the making of the `fabric` run, and the step that bundles it.

python -m benchmarks.fabric_model approaches RUN SET   # other estimators, on a set of videos
python -m benchmarks.fabric_model refusal RUN SET DIR  # fits what tells swatches from DIR's clips
python -m benchmarks.fabric_model solver               # self-collision, the mesh and the strain
python -m benchmarks.fabric_model bundle RUN           # copies what predicts into the package
"""

import argparse
import dataclasses
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Float
from scipy import stats
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import vidjax
from vidjax.apps.fabric import resemblance
from vidjax.apps.fabric.filmed import Filmed
from vidjax.apps.fabric.refusals import Refusal
from vidjax.apps.fabric.run import Candidate, candidates_in
from vidjax.base import parallel, storage
from vidjax.cloth.fabric import clips, materials, measured, takes
from vidjax.cloth.fabric.studio import TIMES, Studio
from vidjax.cloth.mesh import square
from vidjax.cloth.solvers import woven
from vidjax.runs import bundled
from vidjax.runs.folder import RunFolder
from vidjax.runs.run import Run
from vidjax.tasks.number import values_of

_BACKBONE_CLIPS, _BACKBONE_PIXELS = 3000, 96
_NEAREST = 10
_SIDE = 0.3  # metres
_REFUSAL_VIDEOS, _MARGIN = 160, 0.5  # The margin is in log odds.

Rows = Float[np.ndarray, "clips width"]


def approaches(run_folder: Path, videos: Path) -> None:
    """Scores the run's network, and two other estimators that learn from the same simulations."""
    run = vidjax.load_run(run_folder)
    examples = run.folder.read_dataset().split("train")
    known = np.log(values_of(examples))
    swatches = measured.read(videos)
    queries = [clips.read(swatch.path, swatch.size, swatch.release) for swatch in swatches]

    backbone = vidjax.load_backbone("resnet18")

    def settled(some: Sequence[clips.Clip]) -> Rows:
        shape = _BACKBONE_PIXELS, _BACKBONE_PIXELS
        return backbone(np.stack([cv2.resize(clip[-1], shape) for clip in some]))

    drapes = settled([run.stores[0].load(e).values for e in examples[:_BACKBONE_CLIPS]])
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(1, 5, 9)))
    ridge.fit(drapes, known[:_BACKBONE_CLIPS])

    simulated = np.stack([_silhouettes(run.stores[0].load(e).values) for e in examples])
    likeness = np.stack(list(map(_silhouettes, queries))) @ simulated.T
    nearest = np.argsort(-likeness, axis=1)[:, :_NEAREST]

    network = [one["estimate"]["value"] for one in Run.predict(run, queries, fps=1)]
    estimates = {
        "the network": np.log(network),
        "ResNet-18 on the settled drape": ridge.predict(settled(queries)),
        "the simulations with the nearest silhouettes": known[nearest].mean(axis=1),
    }
    truth = np.log([swatch.bending_length for swatch in swatches])
    scenes = np.array([swatch.scene for swatch in swatches])
    for name, estimate in estimates.items():
        for scene in np.unique(scenes):
            found, wanted = estimate[scenes == scene], truth[scenes == scene]
            rank = stats.spearmanr(found, wanted).statistic
            error = np.exp(np.median(np.abs(found - wanted)))
            print(f"{name}, {len(found)} of {scene}: rank correlation {rank:.2f}, x {error:.2f}")


def _silhouettes(clip: clips.Clip) -> Float[np.ndarray, " width"]:
    """Returns where each frame differs from the first, whatever the colours, as a unit vector."""
    small = np.stack([cv2.resize(frame, (16, 16), interpolation=cv2.INTER_AREA) for frame in clip])
    change = np.abs(small[1:] - small[0].astype(np.float32)).max(axis=-1)
    outline = np.minimum(change, np.quantile(change, 0.85)).ravel()
    outline -= outline.mean()
    return outline / (np.linalg.norm(outline) + 1e-9)


def refusal(run_folder: Path, swatches: Path, others: Path) -> None:
    """Prints the weights of `apps.fabric.resemblance`, which belong to one trained run.

    They part a set of swatches and simulated ones from every video below `others`. The limit lies
    beyond the one of those videos that is most like a swatch.
    """
    run = vidjax.load_run(run_folder)

    def moments_of_release(video: Path) -> list[Candidate]:
        try:
            return candidates_in(Filmed(video, None, _SIDE), _SIDE)
        except Refusal:
            return []

    def measures(candidate: Candidate) -> list[float]:
        return [*candidate.motion, Run.predict(run, candidate.clip, fps=1)["novelty"]]

    with tempfile.TemporaryDirectory() as folder:
        videos = [*(swatch.path for swatch in measured.read(swatches)), *_filmed(Path(folder))]
        likeliest = [found[0] for found in parallel.thread_map(moments_of_release, videos) if found]
    in_others = parallel.thread_map(moments_of_release, run.clips_in(others))
    drops = list(map(measures, likeliest))
    strangers = [measures(candidate) for found in in_others for candidate in found]

    rows = drops + strangers
    scaler, regression = StandardScaler(), LogisticRegression(C=10)
    regression.fit(scaler.fit_transform(rows), np.arange(len(rows)) < len(drops))
    weights = (regression.coef_[0] / scaler.scale_).round(1)
    bias = -(np.max(strangers @ weights) + _MARGIN)
    print(dict(zip([*resemblance.Motion._fields, "novelty"], weights.tolist(), strict=True)))
    print(f"With a bias of {bias:.1f}, {np.mean(drops @ weights + bias > 0):.0%} of swatches pass.")


def _filmed(folder: Path) -> list[Path]:
    studio = Studio()
    drawn = [takes.draw(0, "refusal", number) for number in range(_REFUSAL_VIDEOS)]
    for batch in studio.batches(drawn):
        for take, motion in zip(batch, studio.simulate(batch), strict=True):
            studio.film(take, motion, folder / f"{take.name}.mp4", _SIDE)
    return sorted(folder.glob("*.mp4"))


def solver(count: int = 16) -> None:
    """Drops swatches of 30 cm across the range on a ball, and measures how far they spread."""
    drawn = [takes.draw(0, "validation", number, "ball") for number in range(count)]
    lengths = np.geomspace(*materials.BENDING_LENGTHS, count) / 0.3
    cloths = [t.material._replace(bending_length=c) for t, c in zip(drawn, lengths, strict=True)]
    setups = [take.setup for take in drawn]

    def motions(side: int = 25, stiffer: float = 1, creases: int = 0, **flags: bool) -> np.ndarray:
        scenes = [
            dataclasses.replace(setup, creases=setup.creases + creases).scene(square(side))
            for setup in setups
        ]
        scaled = [cloth._replace(bending_length=stiffer * cloth[0]) for cloth in cloths]
        return woven.simulate(scaled, scenes, TIMES, **flags).reshape(count, -1, 3, side, side)

    def spread(motion: np.ndarray) -> Float[np.ndarray, " cloths"]:
        """Returns the hem's mean distance from the ball's axis, in the last half of the time."""
        distance = np.hypot(motion[:, len(TIMES) // 2 :, 0], motion[:, len(TIMES) // 2 :, 2])
        hems = [distance[..., 0], distance[..., -1], distance[..., 0, :], distance[..., -1, :]]
        return np.mean(hems, axis=(0, 2, 3))

    plain = motions()
    changes = {
        "self-collision": motions(self_collision=True),
        "a mesh of 41 particles a side": motions(side=41),
        "other creases": motions(creases=1),
        "a bending length 1.2 times as long": motions(stiffer=1.2),
    }
    for name, motion in changes.items():
        change = np.abs(spread(motion) / spread(plain) - 1)
        print(f"{name} changes the spread by {np.median(change):.1%}, at most {change.max():.1%}")
    threads = [
        np.linalg.norm(np.diff(plain, axis=axis), axis=2).sum(axis=axis) for axis in (-1, -2)
    ]
    strains = np.max(threads, axis=(0, 2, 3)) - 1
    print(f"The longest thread grows by {np.median(strains):.2%}, at most {strains.max():.2%}")


def bundle(run_folder: Path) -> None:
    """Leaves out the data's listing, the state of training, and the paths of this machine."""
    source, target = RunFolder(run_folder), RunFolder(bundled.FOLDERS["fabric"])
    manifest, config = source.read(source.manifest), source.read(source.config)
    if not config["data"]["calibration_path"]:
        raise SystemExit("The bundled run must be trained with --config.data.calibration_path.")
    for start in manifest["starts"]:
        start["command"] = "vidjax train --config fabric --config.data.calibration_path calibration"
    config["data"]["calibration_path"] = "calibration"

    shutil.rmtree(target.path, ignore_errors=True)
    shutil.copytree(
        source.checkpoint_folder / "best",
        target.checkpoint_folder / "best",
        ignore=shutil.ignore_patterns("commit_success.txt"),  # It names the folder that it was in.
    )
    shutil.copyfile(source.calibration, target.calibration)
    shutil.copyfile(source.metrics, target.metrics)
    storage.write_json(target.config, config)
    storage.write_json(target.manifest, manifest)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = {command.__name__: command for command in (approaches, refusal, solver, bundle)}
    parser.add_argument("command", choices=commands)
    parser.add_argument("folders", nargs="*", type=Path)
    args = parser.parse_args()
    commands[args.command](*args.folders)


if __name__ == "__main__":
    main()
