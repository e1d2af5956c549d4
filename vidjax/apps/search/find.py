"""Searching videos, and writing down what was found."""

import dataclasses
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from vidjax.apps.search import page, ranking
from vidjax.apps.search.index import Index
from vidjax.apps.zeroshot import making
from vidjax.apps.zeroshot.classes import in_words
from vidjax.base import outputs, progress, storage
from vidjax.base.errors import UnreadableFileError, UserError, bullets, check_number, check_type
from vidjax.data.examples import Example, LeftOut, normalize_label
from vidjax.models import text as text_lib
from vidjax.runs.loading import load_run
from vidjax.runs.run import Run
from vidjax.video import files

log = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]
Query = Float[np.ndarray, " width"]

FILES = {"page": "search.html", "table": "moments.csv"}
MAX_MOMENTS = 1000

_COLUMNS = ("path", "start", "end", "time", "score")
_LEAST_WINDOW = 0.1  # seconds


@progress.keeping_root_logger()
def search(
    run: Run | str | Path,
    path: PathLike | Sequence[PathLike],
    out: PathLike | None = None,
    *,
    text: str | None = None,
    like: PathLike | Example | None = None,
    top: int = 10,
    window: float | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Finds the moments that are most like a description or an example.

    Args:
        run: A Run or its folder.
        path: A video or a folder of them, or a list of those.
        out: A folder for the page and the table. Without it, nothing is written.
        text: What to look for, in words.
        like: Or else an example: a video, a still, or an Example with a `start` and an `end`.
        top: How many moments to give at most.
        window: The seconds of video that the model sees at once. By default the run decides.
        overwrite: Also replace files in `out` that vidjax did not write, or that were changed.

    Returns:
        The `moments`, best first, each with its `path`, `start`, `end`, `score` and the `time` at
        which it is best. Also the `backbone` that judged them, how many `videos` and `seconds`
        were searched, the files that were `left_out`, and the `files` that were written.
    """
    if (text is None) == (like is None):
        raise UserError("Say what to look for, with either --text WORDS or --like VIDEO.")
    check_type("text", text, str, type(None))
    check_type("like", like, str, os.PathLike, Example, type(None))
    check_type("out", out, str, os.PathLike, type(None))
    check_type("top", top, int)
    check_number("--top", top, 1, MAX_MOMENTS, whole=True)
    check_number("--window", window, _LEAST_WINDOW, 3600)
    example = (
        Example(path=os.path.expanduser(like)) if isinstance(like, str | os.PathLike) else like
    )
    run = load_run(run)
    videos = _videos(run, path)
    if out is None:
        return _search(run, videos, text, example, top, window) | {"files": {}}

    inputs = [*videos, Path(example.path)] if example else videos
    names = FILES.values()
    with outputs.claim(Path(out), "search", names, inputs=inputs, overwrite=overwrite) as writer:
        found = _search(run, videos, text, example, top, window)
        rows = [[moment[column] for column in _COLUMNS] for moment in found["moments"]]
        html = page.render(found, text, example, writer.folder)
        written = {
            "page": writer.write(FILES["page"], storage.write_text, html),
            "table": writer.write(FILES["table"], storage.write_csv, [_COLUMNS, *rows]),
        }
    return found | {"files": {kind: str(file) for kind, file in written.items()}}


def _videos(run: Run, path: PathLike | Sequence[PathLike]) -> list[Path]:
    found: dict[Path, Path] = {}  # by the real path, so that a link adds no second copy
    for name in path if isinstance(path, list | tuple) else [path]:
        check_type("path", name, str, os.PathLike)
        place = Path(name).expanduser()  # type: ignore[arg-type]
        if not place.exists():
            raise UserError(f"{place} does not exist.")
        clips = run.clips_in(place) if place.is_dir() else [place]
        for clip in clips:
            if not files.is_still(clip):
                found.setdefault(clip.resolve(), clip)
    if not found:
        raise UserError(f"There is no video to search in {path}.")
    return list(found.values())


def _search(
    run: Run,
    videos: Sequence[Path],
    text: str | None,
    example: Example | None,
    top: int,
    window: float | None,
) -> dict[str, Any]:
    if example is not None:
        query = _unit(run.embed(example))
    else:
        assert text is not None
        run, query = _in_words(run, text)

    index = Index(run, window and float(window))
    searched, windows, scores, left_out = [], [], [], []
    for video in progress.bar(videos, "Searching", "video"):
        try:
            own_windows, embeddings = index.read(video)
        except UnreadableFileError as error:
            left_out.append(LeftOut(str(video), error.cause))
            continue
        searched.append(video)
        windows.append(own_windows)
        scores.append(_unit(embeddings) @ query)
    if not searched:
        raise UserError(f"No video could be read:{bullets(left_out)}")

    moments = [
        {
            "path": str(searched[moment.video]),
            "start": moment.start,
            "end": moment.end,
            "time": round(sum(moment.peak) / 2, 3),
            "score": round(moment.score, 6),
        }
        for moment in ranking.best_moments(windows, scores, top)
    ]
    return {
        "moments": moments,
        "backbone": run.spec.weights.backbone,
        "videos": len(searched),
        "seconds": round(sum(float(own.spans[-1, 1]) for own in windows), 3),
        "left_out": list(map(dataclasses.asdict, left_out)),
    }


def _in_words(run: Run, text: str) -> tuple[Run, Query]:
    """Returns a run whose embeddings lie in one space with sentences, and the text in it."""
    if not any(letter.isalnum() for letter in text):
        raise UserError(f"--text needs words, not {text!r}.")
    classes = run.folder.read_words()
    if not classes:
        trained, run = run, making.default_embedder(run.folder)
        backbone = run.spec.weights.backbone
        log.info("%s was not made from words, so %s reads the text.", trained.path, backbone)
    descriptions = {normalize_label(name): own for name, own in classes.items()}
    sentences = descriptions.get(normalize_label(text), [in_words(text)])
    making.check_script(sentences, run.spec.weights)
    matcher = text_lib.load(run.spec.weights.backbone, run.spec.weights)
    return run, _unit(matcher.embed_text(sentences).mean(axis=0))


def _unit(vectors: Float[np.ndarray, "... width"]) -> Float[np.ndarray, "... width"]:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
