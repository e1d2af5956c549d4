"""One function for each command. Each imports what it needs, since JAX takes seconds to load."""

import dataclasses
import itertools
import shutil
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vidjax.base import cache as cache_lib
from vidjax.base import memory, storage
from vidjax.base.errors import UserError
from vidjax.cli import printing


@dataclasses.dataclass(frozen=True)
class Result:
    document: Any
    text: str
    failures: Sequence[object] = ()  # reported after the result, with a non-zero exit


def _start_jax() -> None:
    memory.keep_freed()
    from vidjax.base import hosts

    hosts.start()


def _given(args: Namespace, kind: Any) -> dict[str, Any]:
    """Returns the flags that were given for the fields of a dataclass, which has the defaults."""
    return {f.name: getattr(args, f.name) for f in dataclasses.fields(kind) if f.name in args}


def train(args: Namespace) -> Result:
    from vidjax.config import loading

    config = loading.load(args.config, args.overrides)
    _start_jax()
    from vidjax.training import experiment

    folder = experiment.train(config, args.workdir, loading.short_name(args.config))
    document = {
        "run": str(folder.path),
        "report": str(folder.report),
        **folder.read(folder.metrics),
    }
    return Result(document, printing.trained(document))


def sweep(args: Namespace) -> Result:
    from vidjax.training.sweeps import runner

    document = runner.sweep(args.config, args.overrides, args.workdir)
    failures = [
        f"Trial {t['trial']} failed: {t['error']}" for t in document["trials"] if t["error"]
    ]
    return Result(document, printing.swept(document), failures)


def evaluate(args: Namespace) -> Result:
    _start_jax()
    from vidjax.evaluation import evaluate
    from vidjax.runs.ensemble import load_ensembles

    if args.out is not None:
        storage.check_output(args.out, ".csv")
    document = evaluate.evaluate(load_ensembles(args.runs), args.data, args.out)
    return Result(document, printing.evaluated(document))


def predict(args: Namespace) -> Result:
    _start_jax()
    from vidjax.runs import ensemble
    from vidjax.video import find_media

    more_runs = list(itertools.takewhile(lambda name: Path(name, "run.json").exists(), args.files))
    if more_runs == args.files:
        raise UserError("Name videos, stills or folders of them after the runs.")
    files: list[str] = []
    failures: list[object] = []
    for name in args.files[len(more_runs) :]:
        found = list(map(str, find_media(Path(name)))) if Path(name).is_dir() else [name]
        files += found
        failures += [] if found else [f"{name}: has no videos or stills"]
    documents, errors = ensemble.predict(ensemble.load_ensembles([args.run, *more_runs]), files)
    return Result(documents, "\n".join(map(printing.prediction, documents)), [*failures, *errors])


def inspect(args: Namespace) -> Result:
    from vidjax.config import loading
    from vidjax.evaluation import inspection

    storage.check_output(args.out, ".png")
    config = loading.load(args.config, args.overrides | {"data.path": args.path})
    document = inspection.inspect(config, args.out)
    return Result(document, printing.inspected(document))


def simulate(args: Namespace) -> Result:
    _start_jax()
    if args.wild:
        return _simulate_wild(args)
    from vidjax.cloth.film import STEPS_PER_SECOND, Film
    from vidjax.cloth.grid import Parameters
    from vidjax.video import encode

    cloth = Parameters(**_given(args, Parameters))
    film = Film(args.scene, steps=getattr(args, "frames", Film.steps), **_given(args, Film))
    storage.check_output(args.out, *encode.SUFFIXES)
    film.write(film.simulate([cloth])[0], args.out)
    document = {
        "path": str(args.out),
        "scene": args.scene,
        "frames": film.frames,
        "duration": film.steps / STEPS_PER_SECOND,
    }
    return Result(document | dataclasses.asdict(cloth), f"Wrote {args.out}")


def _simulate_wild(args: Namespace) -> Result:
    from vidjax.cloth.wild import shoot, takes
    from vidjax.video import encode

    for name in ("mass", "damping", "time_step", "iterations", "frames"):
        if name in args:
            raise UserError(f"--wild draws that from --seed: leave out --{name.replace('_', '-')}.")
    take = takes.chosen(getattr(args, "seed", 0), args.scene, args.stiffness)
    one = shoot.Shoot(getattr(args, "mesh", 16), getattr(args, "size", 224), takes.DURATION)
    storage.check_output(args.out, *encode.SUFFIXES)
    one.write(take, one.simulate([take])[0], args.out)
    document = {"path": str(args.out), "label": take.label, **dataclasses.asdict(take)}
    return Result(document, f"Wrote {args.out}")


def match(args: Namespace) -> Result:
    _start_jax()
    from vidjax.apps import match
    from vidjax.runs.run import load_run

    document = match.match(load_run(args.run), args.video, args.out)
    return Result(document, printing.matched(document))


def annotate(args: Namespace) -> Result:
    _start_jax()
    from vidjax.apps import annotate
    from vidjax.runs.ensemble import load_ensembles

    settings = annotate.Settings(**_given(args, annotate.Settings))
    document = annotate.annotate(load_ensembles(args.runs), args.video, args.out, settings)
    return Result(document, printing.segmented(document))


def explain(args: Namespace) -> Result:
    _start_jax()
    from vidjax.apps import explain
    from vidjax.runs.run import load_run

    document = explain.explain(load_run(args.run), args.video, args.out, args.label)
    return Result(document, printing.explained(document))


def summarize(args: Namespace) -> Result:
    _start_jax()
    from vidjax.apps import summarize
    from vidjax.runs.run import load_run

    reel = args.classes, args.sequence, args.length
    document = summarize.summarize(load_run(args.run), args.video, args.out, *reel)
    return Result(document, printing.segmented(document))


def keyframes(args: Namespace) -> Result:
    from vidjax.apps import keyframes

    document = keyframes.export(args.videos, args.out)
    count = len(document["frames"])
    return Result(
        document, f"Wrote {count} key frames. Fill in their labels in {document['table']}"
    )


def garments(args: Namespace) -> Result:
    from vidjax.config import loading

    config = loading.load(args.config, args.overrides, kind="garment")
    _start_jax()
    from vidjax.apps.garments.find import find_garments

    document = find_garments(args.videos, args.out, config, truth=args.truth, boxes=args.json)
    return Result(document, printing.garments(document))


def features(args: Namespace) -> Result:
    _start_jax()
    import numpy as np

    import vidjax

    storage.check_output(args.out, ".npz")
    embed = vidjax.load_backbone(args.backbone, args.weights)
    clip = vidjax.read_video(args.video, args.num_frames, embed.input_size, stride=args.stride)
    values = embed(clip.frames)
    with storage.atomic(args.out) as scratch, scratch.open("wb") as file:
        np.savez(file, features=values, times=clip.times)
    document = {"path": str(args.out), "frames": values.shape[0], "features": values.shape[1]}
    return Result(
        document, f"Wrote {args.out}: {values.shape[0]} frames of {values.shape[1]} features"
    )


def download(args: Namespace) -> Result:
    from vidjax.apps.garments import detector
    from vidjax.models import weights

    if args.out is not None:
        storage.check_folder(args.out)
    files, failures = {}, []
    for name in args.backbones:
        try:
            files[name] = detector.download() if name == "detr" else weights.download(name)
        except UserError as error:
            failures.append(error)
            continue
        if args.out is not None:
            with storage.atomic(copy := args.out / f"{name}.safetensors") as scratch:
                shutil.copyfile(files[name], scratch)
            files[name] = copy
    document = {name: str(file) for name, file in files.items()}
    return Result(document, printing.table(list(document.items())), failures)


def cache(args: Namespace) -> Result:
    if args.clear:
        cache_lib.clear()
    sizes = cache_lib.sizes()
    document = {"path": str(cache_lib.root()), "bytes": sum(sizes.values()), "sections": sizes}
    rows = [
        (name, f"{size / 1e6:,.1f} MB")
        for name, size in (sizes | {"total": sum(sizes.values())}).items()
    ]
    return Result(document, f"{cache_lib.root()}\n{printing.table(rows)}")
