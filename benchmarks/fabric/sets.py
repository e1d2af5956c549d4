"""Making a set of videos. What its folder already holds is kept, so a set can be extended."""

import csv
import json
import math
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
from PIL import Image

from benchmarks.fabric import measure, takes
from benchmarks.fabric.launch import Runner
from benchmarks.fabric.measure import Motion
from vidjax.base import storage
from vidjax.cloth import blender
from vidjax.video import write_video

TABLE = "truth.csv"
SIZE, FPS, FRAMES = 0.3, 30, 48
# Two of every three simulations are of the ball.
SCENES = ("ball", "curtain", "ball")

# The split `phone` is untrimmed, upright and shaky, and has swatches of several sizes.
PHONE_SIZES = (0.4, 0.3, 0.3)
PHONE_PIXELS = [216, 384]
PHONE_FRAMES = 66


def make(run: Runner, folder: Path, split: str, simulations: int, cameras: dict[str, int]) -> None:
    """Makes the first simulations of a split, whose name seeds it, and films each."""
    known = read_table(folder) if (folder / TABLE).exists() else []
    rows = {row["path"]: row for row in known}
    for index in range(simulations):
        scene = SCENES[index % len(SCENES)]
        number = sum(SCENES[earlier % len(SCENES)] == scene for earlier in range(index))
        size = PHONE_SIZES[index % len(PHONE_SIZES)] if split == "phone" else SIZE
        name = f"{split}-{scene}-{number:03d}"
        record, motion = simulation(run, folder / "simulations" / name, split, scene, number, size)
        if scene == "ball" and slid_off(motion, record["setup"]):
            print(f"{name}: left out, as it slid off the ball", file=sys.stderr)
            continue
        for camera in range(cameras[scene]):
            path = Path(scene, f"{name}-{camera}.mp4")
            random = takes.generator(name, camera)
            look = takes.draw_look(random, scene, size)
            lead_in = int(random.integers(20, 50)) if split == "phone" else 0
            if not (folder / path).exists():
                film(run, folder / path, motion, record["setup"], look, lead_in, random)
            rows[path.as_posix()] = {
                "path": path.as_posix(),
                "scene": scene,
                "size": size,
                "bending_length_cm": round(100 * record["bending_length"], 3),
                "simulation": name,
                "release_s": round(lead_in / FPS, 3),
            }
        write_table(folder, list(rows.values()))
        print(f"{name}: {100 * record['bending_length']:.2f} cm", file=sys.stderr)


def simulation(
    run: Runner, stem: Path, split: str, scene: str, number: int, size: float
) -> tuple[dict[str, Any], Motion]:
    """Returns the record and the motion of a swatch, from the files at `stem` if they exist."""
    record_file, motion_file = stem.with_suffix(".json"), stem.with_suffix(".npz")
    if record_file.exists():
        return json.loads(record_file.read_text()), np.load(motion_file)["positions"]

    settings = takes.draw_material(split, scene, number, size)
    random = takes.generator(split, scene, number, "setup")
    if scene == "ball":
        setup = takes.draw_ball(random, size)
    else:
        thick_air = blender.air_damping(40, settings.cloth["mass"])
        setup = takes.draw_curtain(random, size) | {"thick_air": thick_air}
    frames = PHONE_FRAMES if split == "phone" else FRAMES
    swatch = scene, {"settings": settings.to_json(), "setup": setup, "frames": frames}
    cantilever = measure.Cantilever(settings)
    fall, strip, motion = map(run, [measure.free_fall_job(settings), cantilever.job(), swatch])

    acceleration = measure.acceleration(fall, settings.fps)
    if not math.isclose(acceleration, blender.GRAVITY, rel_tol=0.01):
        raise RuntimeError(f"{stem.name} falls at {acceleration:.2f} m/s².")
    record = {
        "bending_length": cantilever.sheet_reading(strip),
        "free_fall": acceleration,
        "thread_strain": thread_strain(motion, settings.spacing),
        "setup": setup,
        "settings": settings.to_json(),
    }
    stem.parent.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(motion_file, positions=motion)
    record_file.write_text(json.dumps(record, indent=2))
    return record, motion


def thread_strain(motion: Motion, spacing: float) -> float:
    """Returns the mean stretch of the warp or the weft in the last frame, whichever is more."""
    along = [np.linalg.norm(np.diff(motion[-1], axis=axis), axis=-1).mean() for axis in (0, 1)]
    return float(np.max(along) / spacing - 1)


def slid_off(motion: Motion, setup: dict[str, Any]) -> bool:
    """Says whether the ball's top is bare at the end. A person would film such a drop again."""
    return bool(np.linalg.norm(motion[-1], axis=-1).min() > setup["radius"] / 2)


def film(
    run: Runner,
    path: Path,
    motion: Motion,
    setup: dict[str, Any],
    look: dict[str, Any],
    lead_in: int,
    random: np.random.Generator,
) -> None:
    """Renders a video. One with a lead-in of still frames is filmed as with a hand-held phone."""
    motion = np.concatenate([motion[:1].repeat(lead_in, axis=0), motion])
    cameras = np.tile(takes.place_camera(motion, look), (len(motion), 1, 1))
    if lead_in:
        look = look | {"pixels": PHONE_PIXELS, "engine": "BLENDER_WORKBENCH"}
        cameras += shake(random, len(motion), look["size"])
    with tempfile.TemporaryDirectory() as scratch:
        for name, texture in takes.draw_textures(random).items():
            Image.fromarray(texture).save(Path(scratch, f"{name}.png"))
        np.save(motion_file := f"{scratch}/motion.npy", motion)
        scene = {"motion": motion_file, "setup": setup, "look": look, "cameras": cameras.tolist()}
        run(("render", scene | {"folder": scratch}))
        pictures = sorted(Path(scratch).glob("*.bmp"))
        write_video(path, (np.asarray(Image.open(file).convert("RGB")) for file in pictures), FPS)


def shake(random: np.random.Generator, frames: int, size: float) -> Float[np.ndarray, "frames 2 3"]:
    """Returns a hand's sway of a camera's place and target: a sum of waves, from 0.3 to 5 Hz."""
    frequencies = np.geomspace(0.3, 5, 6)
    times = np.arange(frames)[:, None, None, None] / FPS
    phases = random.uniform(0, math.tau, (2, 3, len(frequencies)))
    waves = np.sin(math.tau * frequencies * times + phases) / frequencies
    return 0.004 * size * waves.sum(axis=-1)


def read_table(folder: Path) -> list[dict[str, Any]]:
    with (folder / TABLE).open(newline="") as file:
        return list(csv.DictReader(file))


def write_table(folder: Path, rows: list[dict[str, Any]]) -> None:
    with storage.atomic(folder / TABLE) as scratch, scratch.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
