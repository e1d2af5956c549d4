"""One function for each command. Each imports what it needs, since JAX takes seconds to load."""

import contextlib
import dataclasses
import itertools
import shutil
from argparse import Namespace
from pathlib import Path
from typing import Any

import vidjax
from vidjax.base import cache as cache_lib
from vidjax.base import outputs, plugins
from vidjax.base.errors import UserError
from vidjax.cli import fabric, printing
from vidjax.cli.export import export as export
from vidjax.cli.fabric import match as match
from vidjax.cli.running import Result as Result
from vidjax.cli.running import start_jax
from vidjax.cli.watch import watch as watch
from vidjax.cli.words import keyframes as keyframes
from vidjax.cli.words import search as search
from vidjax.cli.words import zeroshot as zeroshot


def _given(args: Namespace, kind: Any) -> dict[str, Any]:
    """Returns the flags that were given for the fields of a dataclass, which has the defaults."""
    return {f.name: getattr(args, f.name) for f in dataclasses.fields(kind) if f.name in args}


def train(args: Namespace) -> Result:
    start_jax()
    from vidjax.base import cluster
    from vidjax.config.loading import short_name
    from vidjax.runs import bundled

    spec, overrides = args.config, args.overrides
    if args.parent is not None:
        spec = spec or str(Path(bundled.locate(args.parent), "config.json"))
        overrides = overrides | {"train.continue_from": str(args.parent)}
    if spec is None:
        raise UserError("Say what to train: --config NAME, or --continue RUN.")
    name = short_name(args.config) if args.config else "continued"
    config = vidjax.load_config(spec, overrides)
    with cluster.joined():
        run = vidjax.train(config, args.workdir, name=name, split_like=args.split_like)
    document = {"run": str(run.path), "report": str(run.folder.report), **run.metrics}
    dataset = run.folder.read_dataset()
    document |= {"reading": dataset.reading, "unused": dataset.unused}
    return Result(document, printing.trained(document))


def build(args: Namespace) -> Result:
    start_jax()
    from vidjax.data.formats.records import check_available

    check_available()
    from vidjax.data import records
    from vidjax.training import checking

    plan = checking.check(vidjax.load_config(args.config, args.overrides))
    document = records.build(plan.config.data, args.out, args.overwrite, plan.listing)
    return Result(document, printing.built(document))


def prepare(args: Namespace) -> Result:
    start_jax()
    from vidjax.training import experiment

    prepared, failures = [], []
    for spec in args.configs:
        try:
            experiment.prepare(vidjax.load_config(spec))
            prepared.append(spec)
        except UserError as error:
            failures.append(f"{spec}: {error}")
    document = {"prepared": prepared, "cache": str(cache_lib.root())}
    text = f"Prepared {len(prepared)} of {len(args.configs)} configs in {cache_lib.root()}"
    return Result(document, text, failures)


def sweep(args: Namespace) -> Result:
    import jax

    # This process only plans and compares. The GPUs are for its trials.
    jax.config.update("jax_platforms", "cpu")
    plugins.load_from_environment()
    from vidjax.training.sweeps import runner

    document = runner.sweep(args.config, args.overrides, args.workdir, args.overwrite)
    failures = [
        f"Trial {t['trial']} failed: {t['error']}" for t in document["trials"] if t["error"]
    ]
    return Result(document, printing.swept(document), failures)


def evaluate(args: Namespace) -> Result:
    start_jax()
    document = vidjax.evaluate(
        args.runs,
        args.data,
        args.out,
        checkpoint=args.checkpoint,
        rename=args.rename,
        drop=args.drop,
        overwrite=args.overwrite,
    )
    if len(args.runs) > 1 and "side_by_side" not in document:
        document["average_of"] = args.runs
    return Result(document, printing.evaluated(document))


def compare(args: Namespace) -> Result:
    document = vidjax.compare(args.runs, args.out, data=args.data, overwrite=args.overwrite)
    return Result(document, printing.compared(document))


def predict(args: Namespace) -> Result:
    start_jax()
    from vidjax.runs import ensemble

    more_runs = list(itertools.takewhile(lambda name: Path(name, "run.json").exists(), args.files))
    if more_runs == args.files:
        raise UserError("Name videos, stills or folders of them after the runs.")
    ensembles = ensemble.load_ensembles([args.run, *more_runs])
    runs = [run for one in ensembles for run in one.runs]
    files: list[str] = []
    failures: list[object] = []
    for name in args.files[len(more_runs) :]:
        found = list(map(str, runs[0].clips_in(Path(name)))) if Path(name).is_dir() else [name]
        files += found
        failures += [] if found else [f"{name}: has no videos or stills"]
    if fabric.is_asked_for(args, runs):
        return fabric.predict(args, runs[0], files, failures)
    documents, errors = ensemble.predict(ensembles, files)
    text = "" if args.json else "\n".join(map(printing.prediction, documents))
    return Result(documents, text, [*failures, *errors])


def inspect(args: Namespace) -> Result:
    from vidjax.evaluation import inspection
    from vidjax.training import checking

    plan = checking.check(
        vidjax.load_config(args.config, args.overrides | {"data.path": args.path})
    )
    listing, size = plan.listing, plan.architecture.input_size
    inputs = [args.path, *(e.path for e in listing.examples), *(f.path for f in listing.ignored)]
    with outputs.claim_file(args.out, [".png"], inputs=inputs, overwrite=args.overwrite) as writer:
        document = inspection.inspect(
            plan.config.data, listing, size, writer.scratch(args.out.name)
        )
    document["contact_sheet"] = str(args.out)
    return Result(document, printing.inspected(document))


def _claim_simulation(args: Namespace) -> contextlib.AbstractContextManager[outputs.Writer]:
    from vidjax.video import encode

    return outputs.claim_file(
        args.out, encode.SUFFIXES, overwrite=args.overwrite, for_training=True
    )


def simulate(args: Namespace) -> Result:
    start_jax()
    if args.wild:
        return _simulate_wild(args)
    if args.fabric:
        _check_drawn(args, "--fabric")
        with _claim_simulation(args) as writer:
            return fabric.simulate(args, writer.scratch(args.out.name))
    from vidjax.cloth.paper.film import STEPS_PER_SECOND, Film
    from vidjax.cloth.paper.grid import Parameters

    cloth = Parameters(**_given(args, Parameters))
    film = Film(
        scene_name=args.scene, steps=getattr(args, "frames", Film.steps), **_given(args, Film)
    )
    with _claim_simulation(args) as writer:
        film.write(cloth, film.simulate([cloth])[0], writer.scratch(args.out.name))
    document = {
        "path": str(args.out),
        "scene": args.scene,
        "frames": film.frames,
        "duration": film.steps / STEPS_PER_SECOND,
    }
    return Result(document | dataclasses.asdict(cloth), f"Wrote {args.out}")


def _check_drawn(args: Namespace, flag: str) -> None:
    for name in ("mass", "damping", "time_step", "iterations", "frames"):
        if name in args:
            raise UserError(f"{flag} draws that from --seed: leave out --{name.replace('_', '-')}.")


def _simulate_wild(args: Namespace) -> Result:
    from vidjax.cloth.wild import shoot, takes

    _check_drawn(args, "--wild")
    take = takes.chosen(getattr(args, "seed", 0), args.scene, args.stiffness)
    one = shoot.Shoot(getattr(args, "mesh", 16), getattr(args, "size", 224), takes.DURATION)
    with _claim_simulation(args) as writer:
        one.write(take, one.simulate([take])[0], writer.scratch(args.out.name))
    document = {"path": str(args.out), "label": take.label, **dataclasses.asdict(take)}
    return Result(document, f"Wrote {args.out}")


def annotate(args: Namespace) -> Result:
    start_jax()
    from vidjax.apps import annotate

    flags = (
        "step",
        "window",
        "threshold",
        "truth",
        "background",
        "columns",
        "categories",
        "spacing",
        "overwrite",
    )
    given = {flag: getattr(args, flag) for flag in flags if flag in args}
    document = annotate.annotate(args.runs, args.video, args.out, **given)
    return Result(document, printing.segmented(document))


def explain(args: Namespace) -> Result:
    start_jax()
    from vidjax.apps import explain

    document = explain.explain(
        vidjax.load_run(args.run), args.video, args.out, args.label, args.overwrite
    )
    return Result(document, printing.explained(document))


def summarize(args: Namespace) -> Result:
    start_jax()
    from vidjax.apps import summarize

    document = summarize.summarize(
        vidjax.load_run(args.run),
        args.video,
        args.out,
        args.classes,
        args.sequence,
        args.length,
        args.overwrite,
    )
    return Result(document, printing.segmented(document))


def garments(args: Namespace) -> Result:
    from vidjax.config import loading

    config = loading.load(args.config, args.overrides, kind="garment")
    start_jax()
    from vidjax.apps.garments.find import find_garments

    document = find_garments(
        args.videos, args.out, config, truth=args.truth, boxes=args.json, overwrite=args.overwrite
    )
    return Result(document, printing.garments(document))


def features(args: Namespace) -> Result:
    start_jax()
    import numpy as np

    inputs = [args.video, args.weights]
    with outputs.claim_file(args.out, [".npz"], inputs=inputs, overwrite=args.overwrite) as writer:
        embed = vidjax.load_backbone(args.backbone, args.weights)
        clip = vidjax.read_video(
            args.video,
            args.num_frames,
            embed.input_size,
            stride=args.stride,
            interpolation=embed.interpolation,
        )
        values, numbers = embed.numbered(clip.frames)
        with writer.scratch(args.out.name).open("wb") as file:
            np.savez(file, features=values, times=clip.times[numbers])
    document = {"path": str(args.out), "frames": values.shape[0], "features": values.shape[1]}
    return Result(
        document, f"Wrote {args.out}: {values.shape[0]} frames of {values.shape[1]} features"
    )


def download(args: Namespace) -> Result:
    from vidjax.apps.garments import detector
    from vidjax.models import text, weights

    copies = {name: f"{name}.safetensors" for name in args.backbones}
    files, failures = {}, []
    with contextlib.ExitStack() as claims:
        # Each file is claimed by itself, so that fetching one backbone removes no other.
        writers = {
            name: claims.enter_context(
                outputs.claim(args.out, f"download {name}", [copy], overwrite=args.overwrite)
            )
            for name, copy in copies.items()
            if args.out is not None
        }
        for name, copy in copies.items():
            try:
                files[name] = detector.download() if name == "detr" else weights.download(name)
                if text.knows_words(name):
                    text.load(name).fetch()
            except UserError as error:
                failures.append(error)
                continue
            if name in writers:
                writers[name].reserve(inputs=[files[name]])
                shutil.copyfile(files[name], writers[name].scratch(copy))
                files[name] = args.out / copy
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
