"""The commands for footage without labels: `zeroshot`, `search` and `keyframes`."""

import functools
from argparse import Namespace

import vidjax
from vidjax.base.errors import UserError
from vidjax.cli import printing
from vidjax.cli.running import Result, start_jax

_CLASSES_SHOWN = 30


def zeroshot(args: Namespace) -> Result:
    start_jax()
    run = vidjax.zeroshot(args.classes, args.workdir, config=args.config, overrides=args.overrides)
    words = run.folder.read_words()
    document = {"run": str(run.path), "backbone": run.spec.weights.backbone, "classes": run.classes}
    rows = [(name, " | ".join(words[name])) for name in run.classes]
    lines = [printing.table([("class", "read as"), *rows[:_CLASSES_SHOWN]])]
    if len(rows) > _CLASSES_SHOWN:
        lines.append(f"and {len(rows) - _CLASSES_SHOWN} more")
    return Result(document | {"words": words}, "\n".join([*lines, f"Run: {run.path}"]))


def search(args: Namespace) -> Result:
    start_jax()
    from vidjax.data.formats import times
    from vidjax.evaluation.timelines.timeline import clock

    like = args.like
    if args.between:
        if like is None:
            raise UserError("--between picks a part of the video of --like, so give that too.")
        start, end = (times.seconds(time, "--between") for time in args.between)
        like = vidjax.Example(path=like, start=start, end=end)
    found = vidjax.search(
        args.run,
        args.paths,
        args.out,
        text=args.text,
        like=like,
        top=args.top,
        window=args.window,
        overwrite=args.overwrite,
    )
    rows = [
        (f"{moment['score']:.3f}", clock(moment["start"]), clock(moment["end"]), moment["path"])
        for moment in found["moments"]
    ]
    listed = printing.table([("score", "start", "end", "video"), *rows])
    text = f"{listed}\nPage: {found['files']['page']}"
    return Result(found, text, ["{path}: {reason}".format(**file) for file in found["left_out"]])


def keyframes(args: Namespace) -> Result:
    from vidjax.apps import keyframes

    label, task = None, "Fill in"
    if args.run is not None:
        start_jax()
        from vidjax.apps import shot_labels

        run = vidjax.load_run(args.run)
        shot_labels.check(run)
        label, task = functools.partial(shot_labels.label, run), "Correct"
    document = keyframes.export(args.videos, args.out, args.overwrite, label)
    count = len(document["frames"])
    return Result(document, f"Wrote {count} key frames. {task} their labels in {document['table']}")
