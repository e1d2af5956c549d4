"""`vidjax explain`: where and when a run looked."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import matplotlib
import numpy as np
from jaxtyping import Float
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from PIL import Image, ImageDraw

from vidjax.apps import gradcam
from vidjax.base import outputs
from vidjax.base.errors import UserError
from vidjax.data.examples import find_class
from vidjax.evaluation import pages
from vidjax.runs.run import Run
from vidjax.video import Clip, draw, sample, write_video
from vidjax.video.footage import Picture

FILES = {"video": "explain.mp4", "picture": "explain.png"}
SIZE, STRIP, PICTURED = 448, 96, 8
_RATE, _LEAST_SECONDS = 10, 6

Weights = Float[np.ndarray, " frames"]


def explain(
    run: Run, video: Path, out: Path, label: str | None = None, overwrite: bool = False
) -> dict[str, Any]:
    """Writes FILES in `out`, and returns each sampled frame's weight and hottest point."""
    if not jax.tree.leaves(run.model.backbone):
        raise UserError(f"{run.folder.path} has no network whose feature maps could be explained.")
    run.check_reads_files("be explained")
    label = label and find_class(label, run.task.explainable, "--label")
    with outputs.claim(
        out, "explain", FILES.values(), inputs=[video], overwrite=overwrite
    ) as writer:
        prediction = run.predict(video)
        label = label or run.task.to_explain(prediction)
        heat = gradcam.heat(run, run.sampler.read(video, run.spec.input_size), label)
        weights, clip = heat.sum(axis=(1, 2)), run.sampler.read(video, SIZE)

        seen = run.sampler.framing.box(*clip.source_size)

        probability = prediction["probabilities"].get(label)  # A number has none.
        title = f"{label}: {prediction['label'] if probability is None else f'{probability:.0%}'}"
        strengths = heat / (heat.max() or 1)
        tinted = [_tinted(*pair) for pair in zip(clip.frames, strengths, strict=True)]
        writer.write(FILES["video"], write_video, _film(tinted, clip, weights, title), _RATE)
        writer.write(FILES["picture"], pages.save_figure, _sheet(tinted, clip, weights, title))
    return {
        "label": label,
        "probability": probability,
        "predicted": prediction["label"],
        "frames": [
            {"time": float(time), "weight": float(cells.sum()), "box": _hottest(cells, seen)}
            for time, cells in zip(clip.times, heat, strict=True)
        ],
        "files": {kind: str(writer.folder / name) for kind, name in FILES.items()},
    }


def _hottest(cells: Float[np.ndarray, "height width"], seen: Sequence[int]) -> list[float] | None:
    """Returns the cell with the most evidence, in the upright video's pixels.

    `seen` is the left, top, width and height of the part that the cells cover.
    """
    if not cells.any():
        return None
    place = np.unravel_index(cells.argmax(), cells.shape)[::-1]
    cell_size = np.array(seen[2:]) / cells.shape[::-1]
    corner = np.array(seen[:2]) + np.array(place) * cell_size
    return np.append(corner, corner + cell_size).round(1).tolist()


def _tinted(frame: Picture, cells: Float[np.ndarray, "height width"]) -> Picture:
    smooth = Image.fromarray(np.float32(cells)).resize((SIZE, SIZE), Image.Resampling.BICUBIC)
    strength = np.asarray(smooth).clip(0, 1)
    colours = matplotlib.colormaps["autumn"](strength, bytes=True)[..., :3]
    # Grey beneath, so that all colour is evidence.
    grey, share = frame.mean(axis=2, keepdims=True), 0.7 * strength[..., None]
    return (grey * (1 - share) + colours * share).astype(np.uint8)


def _film(tinted: Sequence[Picture], clip: Clip, weights: Weights, title: str) -> Iterator[Picture]:
    """Yields each frame beside its evidence, above a bar for every frame's weight."""
    slot, face = 2 * SIZE / len(weights), draw.font(16)
    for now, (frame, heated) in enumerate(zip(clip.frames, tinted, strict=True)):
        strip = Image.new("RGB", (2 * SIZE, STRIP))
        pen = ImageDraw.Draw(strip)
        draw.write(pen, (8, 16), " ".join(title.split()), 16)
        facts = f"{clip.times[now]:.2f} s, weight {weights[now]:.0%}"
        pen.text((2 * SIZE - 8, 16), facts, font=face, anchor="rm")
        for n, height in enumerate(weights / (weights.max() or 1)):
            box = ((n + 0.1) * slot, STRIP - 2 - 60 * height, (n + 0.9) * slot, STRIP)
            pen.rectangle(box, "#ffb000" if n == now else "#666666")
        picture = np.vstack([np.hstack([frame, heated]), np.asarray(strip)])
        yield from [picture] * math.ceil(_RATE * _LEAST_SECONDS / len(weights))


def _sheet(tinted: Sequence[Picture], clip: Clip, weights: Weights, title: str) -> Figure:
    shown = np.unique(sample.evenly(len(weights), PICTURED))
    figure = Figure(figsize=(max(1.8 * len(shown), 4), 6), layout="constrained")
    figure.suptitle(title, parse_math=False)
    grid = figure.add_gridspec(3, len(shown))
    for column, n in enumerate(shown):
        for row, picture in enumerate([clip.frames[n], tinted[n]]):
            axes = figure.add_subplot(grid[row, column])
            axes.imshow(picture)
            axes.set_axis_off()
            axes.set_title("" if row else f"{clip.times[n]:.2f} s", fontsize=10)
    axes = figure.add_subplot(grid[2, :])
    axes.stem(clip.times, weights, basefmt=" ")
    axes.set(xlabel="seconds", ylabel="share of the evidence", ylim=(0, None))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure
