"""The command `watch`, which prints a line for each window as soon as it is labelled."""

import contextlib
import json
import logging
from argparse import Namespace
from collections.abc import Generator
from typing import Any

import vidjax
from vidjax.cli.running import Result, start_jax

log = logging.getLogger(__name__)

_FLAGS = ("step", "window", "threshold", "classes", "categories", "spacing", "give_up", "overwrite")


def watch(args: Namespace) -> Result:
    start_jax()
    given = {flag: getattr(args, flag) for flag in _FLAGS if flag in args}
    found = vidjax.watch(args.run, args.source, args.out, **given)

    def lines() -> Generator[str, None, None]:
        dropped = 0
        try:
            with contextlib.closing(found):
                for line in found:
                    newly_dropped, dropped = line["dropped"] - dropped, line["dropped"]
                    yield json.dumps(line) if args.json else _text(line, newly_dropped)
        finally:
            if dropped:
                log.warning("Dropped %d frames to keep up.", dropped)

    return Result(None, "", lines=lines())


def _text(line: dict[str, Any], newly_dropped: int) -> str:
    from vidjax.evaluation.timelines.timeline import clock

    probabilities = line["probabilities"]
    answer = ", ".join(
        f"{label} {probabilities[label]:.0%}" if label in probabilities else label
        for label in line.get("tags") or [line["label"] or "no tag"]
    )
    notes = [f"cue: {cue['category']}" for cue in line.get("cues", [])]
    if newly_dropped:
        notes.append(f"{newly_dropped} frames dropped")
    return "  ".join([f"{clock(line['time']):>7}", answer, *(f"({note})" for note in notes)])
