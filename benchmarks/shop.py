"""Shop footage with exact truth: simulated garments laid into real CCTV, and then spoilt."""

import colorsys
import dataclasses
import functools
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import UInt8
from PIL import Image

from benchmarks import things
from vidjax.apps.garments import geometry
from vidjax.apps.garments.geometry import Mask
from vidjax.base import storage
from vidjax.cloth import camera, mesh, renderer, textures
from vidjax.cloth.wild import shoot, takes
from vidjax.video import read_video, write_video
from vidjax.video.footage import Footage, Picture

WIDTH, HEIGHT, RATE, SECONDS = 944, 576, 25, 24
KINDS = ("plain", "striped", "patterned")
CLUTTER = ("bag", "box", "other")
TEST_SEEDS = range(102, 111)
LEAST_VISIBLE = 0.25  # of a garment, for it to have a true box
_SPRITE, _MESH, _FIRST = 192, 16, 3.5

Sprites = UInt8[np.ndarray, "frames size size 4"]  # The fourth byte is 0 on the cloth.


def room(data: Path, dice: random.Random) -> Iterator[tuple[Picture, Mask]]:
    """Yields frames from a random start, each with a mask of its people."""
    path = data / "one-by-one-person-detection.mp4"
    footage, empty = Footage(path), read_video(path, 1, stride=1).frames[0]
    moments = dice.uniform(0, footage.duration - SECONDS) + np.arange(SECONDS * RATE) / RATE
    for frame, repeats in footage.at(moments):
        pixels = frame.rgb(None)
        gain = np.median((empty[::8, ::8] + 1.0) / (pixels[::8, ::8] + 1.0), axis=(0, 1))
        changed = np.abs(pixels * np.float32(gain) - empty).max(axis=2) > 45
        changed = geometry.morphed(
            geometry.morphed(changed, cv2.MORPH_OPEN, 5), cv2.MORPH_CLOSE, 21
        )
        people = functools.reduce(np.logical_or, geometry.parts(changed, 2000), changed & False)
        yield from [_fitted(pixels, people)] * repeats


def shop_front(data: Path, dice: random.Random) -> Iterator[tuple[Picture, Mask]]:
    """The same from the 460 frames, played forth and back."""
    first = dice.randrange(400)
    for step in range(SECONDS * RATE):
        number = 459 - abs(459 - (first + step) % 918)
        pixels = Image.open(data / f"shop-front/input/in{number:06d}.jpg")
        mask = Image.open(data / f"shop-front/groundtruth/gt{number:06d}.png").convert("L")
        yield _fitted(np.asarray(pixels), np.asarray(mask) == 255)


def _fitted(pixels: Picture, people: Mask) -> tuple[Picture, Mask]:
    size = WIDTH, HEIGHT
    return cv2.resize(pixels, size), cv2.resize(people.view(np.uint8), size).view(bool)


@dataclasses.dataclass(frozen=True)
class Thing:
    """Comes in from an edge, flapping if it is cloth, lies still, and leaves by an edge."""

    kind: str
    sprites: Sprites
    times: list[float]  # when it sets off, lands, is lifted, and is gone
    centres: list[tuple[float, float]]

    @classmethod
    def garment(cls, kind: str, place: tuple[float, float], dice: random.Random) -> "Thing":
        def edge() -> tuple[float, float]:
            left, right = (-130, place[1]), (WIDTH + 130, place[1])
            return dice.choice([left if place[0] < WIDTH / 2 else right, (place[0], HEIGHT + 130)])

        times = _times(dice)
        return cls(kind, _sprites(kind, dice), times, [edge(), place, place, edge()])

    @classmethod
    def clutter(
        cls, kind: str, place: tuple[float, float], office: Path, test: bool, dice: random.Random
    ) -> "Thing":
        if kind == "box":
            sprite = things.box(dice)
        else:
            classes = things.BAGS if kind == "bag" else things.OTHERS
            sprite = things.photographed(office, classes, test, dice)
        edge = (place[0], -130 if place[1] < HEIGHT / 2 else HEIGHT + 130)
        sprites = things.resized(sprite, dice.randrange(90, 130))[None]
        return cls(kind, sprites, _times(dice), [edge, place, place, edge])

    def at(self, time: float) -> tuple[Picture, Mask, float]:
        """Returns its pixels in the whole frame, their mask, and how many there would be."""
        flapped = min(time - self.times[1], 0) + max(time - self.times[2], 0)
        sprite = self.sprites[-1 - min(int(abs(flapped) * RATE), len(self.sprites) - 1)]
        x, y = (np.interp(time, self.times, axis) for axis in zip(*self.centres, strict=True))
        shift = np.array(
            [[1, 0, round(x - len(sprite) / 2)], [0, 1, round(y - len(sprite) / 2)]], float
        )
        moved = cv2.warpAffine(
            sprite, shift, (WIDTH, HEIGHT), flags=cv2.INTER_NEAREST, borderValue=(255,) * 4
        )
        return (
            cv2.cvtColor(moved, cv2.COLOR_RGBA2RGB),
            moved[..., 3] == 0,
            np.sum(sprite[..., 3] == 0),
        )


def _times(dice: random.Random) -> list[float]:
    spans = [(_FIRST, 8), (1, 2), (6, 14), (1, 2)]
    return np.cumsum([dice.uniform(*span) for span in spans]).tolist()


def _sprites(kind: str, dice: random.Random) -> Sprites:
    take = takes.chosen(dice.randrange(10**6), "aerodynamic", 30 * 3 ** dice.uniform(1, 4))
    take = dataclasses.replace(take, frame_rate=RATE, solver=takes.Solver(1, 1))
    (motion,) = shoot.Shoot(_MESH, _SPRITE, 2).simulate([take])
    view = camera.framing(jnp.hstack(list(motion)), dice.uniform(-25, 25), 10)

    def render(family: str) -> Sprites:
        tones = [
            colorsys.hsv_to_rgb(dice.random(), dice.uniform(0.2, 1), dice.uniform(0.3, 1))
            for _ in "ab"
        ]
        pattern = jax.tree_util.Partial(textures.printed, textures.paint(family, 96, dice))
        look = renderer.Look(
            -camera.axes(dice.uniform(-50, 50), 40)[2], 0.5, np.array(tones), pattern
        )
        behind = renderer.stage(view, look, np.zeros((3, _SPRITE, _SPRITE)))
        behind = behind._replace(colour=behind.colour | np.uint32(255 << 24))
        return np.asarray(renderer.render(mesh.square(_MESH), motion, behind))

    sprites = render(
        {"plain": "plain", "striped": "stripes"}.get(kind)
        or dice.choice(["dots", "checks", "patchwork"])
    )
    if kind == "patterned":  # A second print over part of it makes four colours.
        second = textures.paint("clouds", _SPRITE, dice)[..., None] > 0.5
        sprites = np.where(second, render(dice.choice(["waves", "rings", "bricks"])), sprites)
    size = (dice.randrange(150, 250),) * 2
    return np.array([cv2.resize(one, size, interpolation=cv2.INTER_NEAREST) for one in sprites])


def _clutter(office: Path, seed: int) -> list[Thing]:
    """Returns a thing of each kind, for the gaps between the garments' columns."""
    dice = random.Random(f"clutter {seed}")  # Dice of their own leave the rest of the scene alone.
    places = [(WIDTH * x, HEIGHT * y) for x in (0.335, 0.665) for y in (0.14, 0.86)]
    return [
        Thing.clutter(kind, place, office, seed in TEST_SEEDS, dice)
        for kind, place in zip(CLUTTER, dice.sample(places, len(CLUTTER)), strict=True)
    ]


def make(data: Path, seed: int, folder: Path, office: Path | None = None) -> tuple[Path, Path]:
    """Writes an episode with one garment of each kind, and returns its video and its truth.

    With the folder of Office's pictures, the same episode also has a bag, a box and another thing.
    The truth lists their boxes apart, as `clutter`.
    """
    name = f"{seed}-clutter" if office else seed
    video, truth = folder / f"{name}.mp4", folder / f"{name}.json"
    if truth.exists():
        return video, truth
    dice = random.Random(seed)
    columns = dice.sample([0.17, 0.5, 0.83], 3)
    garments = [
        Thing.garment(
            kind, (WIDTH * (x + dice.uniform(-0.05, 0.05)), HEIGHT * dice.uniform(0.3, 0.75)), dice
        )
        for kind, x in zip(KINDS, columns, strict=True)
    ]
    clutter = _clutter(office, seed) if office else []
    annotations: list[dict[str, Any]] = []

    def frames() -> Iterator[Picture]:
        switch, step, sigma = dice.uniform(6, 20), dice.choice([0.75, 1.2]), dice.uniform(3, 8)
        grain = (
            np.random.default_rng(seed).normal(0, sigma, (2 * HEIGHT, WIDTH, 3)).astype(np.int16)
        )
        dropped = 0
        for number, (pixels, people) in enumerate(
            (shop_front if seed % 3 == 2 else room)(data, dice)
        ):
            if not dropped:  # A recorder that drops frames shows the last one again.
                pixels, boxes = _laid(pixels, people, garments + clutter, number / RATE)
                light = (step if number / RATE > switch else 1) * (1 + dice.uniform(-0.04, 0.04))
                top = dice.randrange(HEIGHT)
                shown = cv2.addWeighted(
                    pixels, light, grain[top : top + HEIGHT], 1, 0, dtype=cv2.CV_8U
                )
            dropped = max(dropped - 1, 0)
            if not dropped:
                drops, length = dice.random() < 0.02, dice.randint(1, 6)
                dropped = length if drops else 0
            annotations.extend(box | {"image_id": number} for box in boxes)
            yield shown

    write_video(video, frames(), RATE, compression=26)
    images = [{"id": number} for number in range(SECONDS * RATE)]
    of_garments = [one for one in annotations if one["kind"] in KINDS]
    of_clutter = [one for one in annotations if one["kind"] in CLUTTER]
    storage.write_json(truth, {"images": images, "annotations": of_garments, "clutter": of_clutter})
    return video, truth


def _laid(
    pixels: Picture, people: Mask, laid: list[Thing], time: float
) -> tuple[Picture, list[dict[str, Any]]]:
    """Returns the frame with the things behind its people, and the boxes of what shows."""
    pixels, hidden, boxes = pixels.copy(), people.copy(), []
    for thing in laid:
        if thing.times[0] < time < thing.times[3]:
            own, mask, whole = thing.at(time)
            cv2.copyTo(own, (visible := mask & ~hidden).view(np.uint8), pixels)
            hidden |= mask
            if np.count_nonzero(visible) >= LEAST_VISIBLE * whole:
                left, top, right, bottom = geometry.bounds(visible).tolist()
                boxes.append({"bbox": [left, top, right - left, bottom - top], "kind": thing.kind})
    return pixels, boxes
