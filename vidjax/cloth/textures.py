"""Families of two-tone patterns, for cloths and for backgrounds."""

import random
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Plane = Float[np.ndarray, "size size"]


def plain(u: Plane, v: Plane, dice: random.Random) -> Plane:
    return 0.5 + 0.03 * dice.random() * u


def stripes(u: Plane, v: Plane, dice: random.Random) -> Plane:
    return _edge(np.sin(2 * np.pi * u) - dice.uniform(-0.7, 0.7))


def checks(u: Plane, v: Plane, dice: random.Random) -> Plane:
    return (stripes(u, v, dice) + stripes(v, u, dice)) / 2


def clouds(u: Plane, v: Plane, dice: random.Random) -> Plane:
    ripples = (np.sin(dice.uniform(-7, 7) * u + dice.uniform(-7, 7) * v + n) for n in range(6))
    return 0.5 + 0.5 * np.tanh(dice.uniform(0.3, 2) * sum(ripples))


def boxes(u: Plane, v: Plane, dice: random.Random) -> Plane:
    tones = np.zeros_like(u)
    for _ in range(16):
        across, down = (np.abs(x - dice.uniform(x.min(), x.max())) for x in (u, v))
        tones[(across < dice.uniform(0.1, 1)) & (down < dice.uniform(0.1, 1))] = dice.random()
    return tones


def dots(u: Plane, v: Plane, dice: random.Random) -> Plane:
    return _edge(5 * (dice.uniform(0.2, 0.4) - np.hypot(u % 1 - 0.5, v % 1 - 0.5)))


def waves(u: Plane, v: Plane, dice: random.Random) -> Plane:
    return stripes(u + dice.uniform(0.15, 0.4) * np.sin(2 * np.pi * v), v, dice)


def rings(u: Plane, v: Plane, dice: random.Random) -> Plane:
    return stripes(np.hypot(u - dice.uniform(-1, 1), v - dice.uniform(-1, 1)), v, dice)


def patchwork(u: Plane, v: Plane, dice: random.Random) -> Plane:
    tones, nearest = np.zeros_like(u), np.full_like(u, np.inf)
    for _ in range(24):
        distance = np.hypot(*(x - dice.uniform(x.min(), x.max()) for x in (u, v)))
        tones[distance < nearest] = dice.random()
        nearest = np.minimum(distance, nearest)
    return tones


def bricks(u: Plane, v: Plane, dice: random.Random) -> Plane:
    joint = np.minimum(np.abs(v % 1 - 0.5), 2 * np.abs((u + np.floor(v + 0.5)) / 2 % 1 - 0.5))
    return _edge(6 * (joint - dice.uniform(0.08, 0.2)))


FAMILIES: dict[str, Callable[[Plane, Plane, random.Random], Plane]] = {
    family.__name__: family
    for family in (plain, stripes, checks, clouds, boxes, dots, waves, rings, patchwork, bricks)
}


def paint(family: str, size: int, dice: random.Random) -> Plane:
    """Returns tones from 0 to 1, at a random angle and with two to seven repeats across."""
    y, x = (np.indices((size, size), np.float32) / size - 0.5) * dice.uniform(2, 7)
    angle = dice.uniform(0, 2 * np.pi)
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    u, v = cos * x + sin * y + dice.random(), cos * y - sin * x + dice.random()
    return np.clip(FAMILIES[family](u, v, dice), 0, 1)


def printed(pattern: Float[Array, "size size"], u: Array, v: Array) -> Array:
    """Returns the tone at places on a cloth that has this pattern."""
    row, column = (jnp.clip(x * len(pattern), 0, len(pattern) - 1).astype(int) for x in (v, u))
    return jnp.take(pattern.ravel(), row * len(pattern) + column, mode="clip")


def _edge(signed: Plane) -> Plane:
    """Returns a step from 0 to 1, soft enough not to shimmer."""
    return np.clip(0.5 + 1.5 * signed, 0, 1)
