"""The camera, the light and the room of a take, and the flaws of a phone's video."""

import functools
import random
from typing import Any

import cv2
import jax
import numpy as np
from jaxtyping import Float, UInt8

from vidjax.cloth import camera, renderer, textures
from vidjax.cloth.camera import Camera
from vidjax.cloth.dice import colour, log_uniform, pick
from vidjax.cloth.fabric import setups
from vidjax.cloth.fabric.takes import STUDIO, Take
from vidjax.cloth.simulator import Motion

Frames = UInt8[np.ndarray, "frames size size 4"]
Picture = Float[np.ndarray, "3 size size"]

_FAMILIES = ("plain", "plain", "plain", "clouds", "checks", *textures.FAMILIES)
_PATTERN_SIZE = 48
_UP = np.array([0.0, 1, 0])


def backdrop(take: Take, motion: Motion, size: int) -> renderer.Backdrop:
    """Sets up the camera so that it sees the whole motion, and all that stands still."""
    view, dice = view_of(take, motion), take.dice("room")
    radius = take.setup.radius if isinstance(take.setup, setups.Ball) else 0.0
    if take.look == STUDIO:
        return renderer.studio(view, take.azimuth, radius, size)
    ray = np.asarray(camera.rays(view, size))
    wall, distance = _painted(size, dice), np.full((size, size), np.inf)
    if isinstance(take.setup, setups.Curtain) and dice.random() < 0.3:
        distance = _to_plane(view.eye[2], ray[2], motion[:, 2].min() - dice.uniform(0.02, 0.5))
    if motion[:, 1].min() < take.setup.floor + 0.02 or dice.random() < 0.7:
        to_floor = _to_plane(view.eye[1], ray[1], take.setup.floor)
        is_floor = to_floor < np.minimum(distance, log_uniform(dice, 3, 40))
        wall = np.where(is_floor, _painted(size, dice), wall)
        distance = np.where(is_floor, to_floor, distance)
    if dice.random() < 0.5:
        # The ball's stand, or the curtain's rod.
        ends = [0 * _UP, take.setup.floor * _UP] if radius else [[-0.7, 0, 0], [0.7, 0, 0]]
        width = dice.uniform(0.02, 0.04 + radius / 2)
        is_rod = _line(view, np.transpose(ends), width, size)
        wall = np.where(is_rod, np.reshape(colour(dice), (3, 1, 1)), wall)
        distance = np.where(is_rod, np.linalg.norm(view.eye), distance)
    ball = renderer.Ball(np.zeros(3), radius, np.array(_tint(dice)))
    return renderer.stage(view, _look(take, view, motion, size), wall, ball, distance)


def view_of(take: Take, motion: Motion) -> Camera:
    dice, points = take.dice("lens"), motion[::2, :, ::4].swapaxes(0, 1).reshape(3, -1)
    if take.look == STUDIO:
        return _seeing(points, take.azimuth, take.elevation, camera.FOCAL_LENGTH, take.distance)
    view = _seeing(points, take.azimuth, take.elevation, dice.uniform(1.7, 4.5), take.distance)
    right, down, forward = view.axes
    roll = np.radians(dice.uniform(-6, 6)) * (dice.random() < 0.4)
    cos, sin = np.cos(roll), np.sin(roll)
    slack = 0.4 * max(take.distance - 1, 0.1)
    eye = view.eye + slack * (dice.uniform(-1, 1) * right + dice.uniform(-1, 1) * down)
    eye[1] = max(eye[1], take.setup.floor + 0.1)
    rolled = np.array([cos * right + sin * down, cos * down - sin * right, forward], np.float32)
    return view._replace(eye=eye, axes=rolled)


def with_flaws(take: Take, motion: Motion, times: np.ndarray, frames: Frames) -> Frames:
    """Adds the hands that let go, a soft lens, a trembling camera and a changing exposure."""
    dice, size = take.dice("flaws"), frames.shape[1]
    frames = np.array(frames)
    if dice.random() < 0.2:
        _draw_hands(take, motion, times, frames)
    softness = dice.uniform(0.3, 0.9) * size / 128
    shake = dice.uniform(0, 0.6) * size / 128 * (dice.random() < 0.25)
    drift = dice.uniform(-0.08, 0.08) * (dice.random() < 0.2)
    for frame, time in zip(frames, times, strict=True):
        cv2.GaussianBlur(frame, (3, 3), softness, dst=frame)
        if shake:
            shift = np.array([[1, 0, dice.gauss(0, shake)], [0, 1, dice.gauss(0, shake)]])
            frame[:] = cv2.warpAffine(frame, shift, (size, size), borderMode=cv2.BORDER_REPLICATE)
        if drift:
            cv2.convertScaleAbs(frame, frame, 1 + drift * min(time / 5, 1))
    return frames


def with_grain(take: Take, clip: UInt8[np.ndarray, "..."]) -> UInt8[np.ndarray, "..."]:
    dice = take.dice("grain")
    start = dice.randrange(len(_grain()) - clip.size)
    grain = _grain()[start : start + clip.size].reshape(clip.shape)
    return np.clip(clip + 4 * dice.random() ** 2 * grain + 0.5, 0, 255).astype(np.uint8)


@functools.cache
def _grain() -> Float[np.ndarray, " values"]:
    return np.random.RandomState(0).standard_normal(1 << 20).astype(np.float32)


def _seeing(
    points: np.ndarray, azimuth: float, elevation: float, focal_length: float, distance: float
) -> Camera:
    """Returns a camera at a multiple of the distance from which the points fill its picture."""
    axes = camera.axes(azimuth, elevation)
    local = axes @ points
    middle = (local.min(axis=1) + local.max(axis=1)) / 2
    x, y, depth = local - middle[:, None]
    nearest = (focal_length * np.maximum(np.abs(x), np.abs(y)) - depth).max()
    return camera.aimed(axes.T @ middle, azimuth, elevation, distance * nearest, focal_length)


def _look(take: Take, view: Camera, motion: Motion, size: int) -> renderer.Look:
    dice = take.dice("light")
    azimuth, elevation = take.azimuth + dice.uniform(-130, 130), dice.uniform(20, 85)
    points = motion[::2, :, ::4].swapaxes(0, 1).reshape(3, -1)
    sun_view = _seeing(points, azimuth, elevation, 8.0, 1.15)
    # The sun, the sky, and a lamp beside the camera.
    directions = np.array([-sun_view.axes[2], _UP, -view.axes[2]])
    strengths = np.array([dice.uniform(0.2, 1), 0.5 * dice.random() ** 2, dice.random() ** 3])
    room = renderer.Room(
        lamps=directions * strengths[:, None] * dice.uniform(1, 1.3) / strengths.sum(),
        gamma=dice.uniform(1, 2.4),
        underside=min(dice.uniform(0.4, 1.4), 1.0),
        occlusion=max(dice.uniform(-0.3, 0.6), 0.0),
    )
    gaps = np.arange(size)[:, None] - np.arange(0, size, 2)
    blur = np.exp(-0.5 * (gaps / (log_uniform(dice, 1, 4) * size / 128)) ** 2)
    darkness = dice.uniform(0.1, 0.65) if dice.random() < 0.7 else 0.0
    first = np.array(_tint(dice))
    second = np.array(_tint(dice)) if dice.random() < 0.7 else first * dice.uniform(0.4, 0.9)
    pattern = textures.paint(pick(dice, _FAMILIES), _PATTERN_SIZE, dice)
    repeats = pick(dice, (1, 1, 2))
    pattern = np.tile(pattern, (2, 2)) if repeats == 2 else cv2.resize(pattern, None, fx=2, fy=2)
    return renderer.Look(
        light=directions[0],
        ambient=dice.uniform(0.05, 0.5),
        colours=np.array([first, second]),
        pattern=jax.tree_util.Partial(textures.printed, pattern.astype(np.float32)),
        room=room,
        sun=renderer.Sun(sun_view, darkness, blur / blur.sum(axis=1, keepdims=True)),
    )


def _tint(dice: random.Random) -> np.ndarray:
    """Returns a colour that is often pale or grey, as things in a room are."""
    vivid = np.array(colour(dice))
    return vivid if dice.random() < 0.6 else vivid + dice.random() * (vivid.max() - vivid)


def _painted(size: int, dice: random.Random) -> Picture:
    tones = cv2.resize(textures.paint(pick(dice, _FAMILIES), size // 2, dice), (size, size))
    first, second = (_tint(dice).astype(np.float32)[:, None, None] for _ in range(2))
    return first + dice.uniform(0.1, 1) * (second - first) * tones


def _to_plane(start: Any, ray: np.ndarray, level: float) -> np.ndarray:
    """Returns how far rays go, down one axis, until they reach that level."""
    return np.where((ray < 0) & (start > level), (level - start) / np.minimum(ray, -1e-9), np.inf)


def _line(view: Camera, ends: Float[np.ndarray, "3 2"], width: float, size: int) -> np.ndarray:
    """Returns the pixels that a rod of that width covers."""
    column, row, nearness = np.asarray(camera.project(view, ends, size))
    pixels = max(round(width * view.focal_length * size / 2 * abs(nearness[0])), 1)
    first, last = np.clip([column, row], -8 * size, 8 * size).T.round().astype(int).tolist()
    return cv2.line(np.zeros((size, size), np.uint8), first, last, (1,), pixels) > 0


def _grips(
    take: Take, start: Float[np.ndarray, "3 particles"], view: Camera
) -> Float[np.ndarray, "3 2"]:
    """Returns where a swatch is held, so that the arms do not come between it and the camera."""
    side = round(start.shape[1] ** 0.5)
    sheet, middle = start.reshape(3, side, side), side // 2
    if isinstance(take.setup, setups.Curtain):
        return sheet[:, -1, [0, -1]]
    pairs = sheet[:, middle, [0, -1]], sheet[:, [0, -1], middle]
    return max(pairs, key=lambda pair: np.ptp(view.axes[0] @ pair))


def _draw_hands(take: Take, motion: Motion, times: np.ndarray, frames: Frames) -> None:
    """Draws two arms that hold the swatch's hems, and draw back once they have let go."""
    dice, view, size = take.dice("hands"), view_of(take, motion), frames.shape[1]
    held = _grips(take, motion[0], view)
    skin = np.array([1, 0.76, 0.62, 0]) * dice.uniform(70, 245)
    for grip in held.T:
        outward = grip - held.mean(axis=1) + [dice.gauss(0, 0.2), dice.uniform(-0.1, 0.6), 0]
        outward /= np.linalg.norm(outward)
        speed, width = dice.uniform(0.1, 1), dice.uniform(0.12, 0.25)
        for frame, time in zip(frames, times, strict=True):
            hand = grip + outward * (0.05 + min(speed * time, 1.2))
            arm = _line(view, np.stack([hand, hand + outward], axis=1), width, size)
            frame[arm] = skin
