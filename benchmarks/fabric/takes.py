"""Drawing a material, a scene and a camera at random. Lengths are in metres, and +z is up."""

import dataclasses
import math
import zlib
from typing import Any

import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image

from benchmarks.fabric.measure import Motion, with_air
from vidjax.cloth import blender

BENDING_LENGTHS = (0.008, 0.038)
RESOLUTIONS = (26, 32)
QUALITY = 48
GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


def generator(*key: object) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(str(part).encode()) for part in key])


def log_between(limits: tuple[float, float], share: float) -> float:
    low, high = limits
    return low * (high / low) ** share


def draw_material(split: str, scene: str, number: int, size: float) -> blender.ClothSettings:
    """Returns a woven material. However many are drawn, they cover the range evenly."""
    share = (generator(split, scene).random() + number * GOLDEN_RATIO) % 1
    length = log_between(BENDING_LENGTHS, share)
    # Softer cloth has finer folds.
    resolution = int(np.clip(round(1.6 * size / length), *RESOLUTIONS))
    settings = blender.cloth_settings(length / blender.RIM_MARGIN, size, resolution=resolution)

    random = generator(split, scene, number, "material")
    cloth = dict(settings.cloth)
    least_quality = max(QUALITY, blender.stable_quality(length, settings.spacing, settings.fps))
    cloth["quality"] = blender.punctual_quality(least_quality, cloth["time_scale"])
    stiffer = log_between((0.6, 2), random.random())
    more_damped = log_between((0.1, 2), random.random())
    for spring in ("tension", "compression", "shear"):
        cloth[f"{spring}_stiffness"] *= stiffer
        cloth[f"{spring}_damping"] *= stiffer * more_damped
    # Only soft cloth folds far enough to touch itself.
    touches = length < size / 18 and bool(random.random() < 0.25)
    collision = settings.collision | {"use_collision": scene == "ball"}
    collision["use_self_collision"] = touches and scene == "ball"
    settings = dataclasses.replace(settings, cloth=cloth, collision=collision)
    return with_air(settings, log_between((0.7, 5), random.random()))


def draw_ball(random: np.random.Generator, size: float) -> dict[str, Any]:
    radius = size * random.uniform(0.13, 0.27)
    distance, bearing = radius * random.uniform(0, 0.3), random.uniform(0, math.tau)
    # The ball lies on the floor, stands above it, or has none in sight.
    floors = [-2 * radius, -size * random.uniform(0.8, 1.2), None]
    return {
        "radius": radius,
        "drop": size * random.uniform(0.04, 0.33),
        "offset": [distance * math.cos(bearing), distance * math.sin(bearing)],
        "turn": random.uniform(0, math.tau),
        "tilt": math.radians(random.uniform(0, 4)),
        "friction": random.uniform(0.3, 0.8),
        "floor": floors[random.choice(3, p=[0.25, 0.45, 0.3])],
    }


def draw_curtain(random: np.random.Generator, size: float) -> dict[str, Any]:
    """Returns a curtain, whose slope is from hanging. With 0 pins, its whole top edge is held."""
    pins = int(random.choice([0, 2, 2, 3, 4]))
    gathered = pins > 2 or (pins == 2 and random.random() < 0.6)
    return {
        "pins": pins,
        "gather": random.uniform(0.7, 0.95) if gathered else 1.0,
        "slope": math.radians(min(90, random.uniform(30, 110))),
        "floor": -size * random.uniform(1.15, 1.6) if random.random() < 0.5 else None,
    }


def draw_look(random: np.random.Generator, scene: str, size: float) -> dict[str, Any]:
    if scene == "ball":
        azimuth, elevation = random.uniform(-180, 180), random.uniform(10, 45)
    else:
        azimuth, elevation = random.uniform(-50, 50), random.uniform(0, 25)
    sun_azimuth = math.radians(azimuth + random.uniform(-80, 80))
    sun_elevation = math.radians(random.uniform(25, 75))
    return {
        "size": size,
        "engine": "CYCLES" if random.random() < 0.25 else "BLENDER_WORKBENCH",
        "samples": 4,
        "pixels": [128, 128],
        "azimuth": math.radians(azimuth),
        "elevation": math.radians(elevation),
        "field_of_view": math.radians(random.uniform(30, 55)),
        "fill": random.uniform(0.85, 1.1),
        "aim": random.uniform(-0.04, 0.04, 3).tolist(),
        "sun": direction(sun_azimuth, sun_elevation).tolist(),
        "sun_strength": random.uniform(1.5, 3.5),
        "sun_colour": random.uniform(0.85, 1, 3).tolist(),
        "ambient": random.uniform(0.15, 0.5),
        "shadows": bool(random.random() < 0.8),
        "rod": bool(random.random() < 0.5),
    }


def direction(azimuth: float, elevation: float) -> Float[np.ndarray, " 3"]:
    """Returns a unit vector, which is -y at zero azimuth and elevation."""
    level = math.cos(elevation)
    return np.array([level * math.sin(azimuth), -level * math.cos(azimuth), math.sin(elevation)])


def place_camera(motion: Motion, look: dict[str, Any]) -> Float[np.ndarray, "2 3"]:
    """Returns a place and a target, from which the whole motion takes `fill` of the frame."""
    points = motion.reshape(-1, 3)
    target = (points.min(axis=0) + points.max(axis=0)) / 2 + look["size"] * np.array(look["aim"])
    back = direction(look["azimuth"], look["elevation"])
    up = direction(look["azimuth"], look["elevation"] + math.pi / 2)
    across, above, nearer = np.stack([np.cross(up, back), up, back]) @ (points - target).T
    slope = look["fill"] * math.tan(look["field_of_view"] / 2)
    distance = (np.maximum(abs(across), abs(above)) / slope + nearer).max()
    return np.stack([target + distance * back, target])


def draw_textures(random: np.random.Generator) -> dict[str, UInt8[np.ndarray, "side side 3"]]:
    """Returns the cloth's, the props', the floor's and the wall's pictures."""
    cloth_colour = random.uniform(30, 240, 3)
    textures = {"cloth": draw_texture(random, cloth_colour, contrast=120)}
    for name in ("prop", "floor", "wall"):
        colour = cloth_colour
        # Nobody films a swatch against its own colour.
        while np.linalg.norm(colour - cloth_colour) < 70:
            colour = random.uniform(40, 220) + random.uniform(-35, 35, 3)
        textures[name] = draw_texture(random, colour, contrast=45)
    return textures


def draw_texture(
    random: np.random.Generator, colour: Float[np.ndarray, " 3"], contrast: float
) -> UInt8[np.ndarray, "side side 3"]:
    side, repeats = 256, int(random.integers(3, 14))
    stripes = np.tile(np.arange(side) * 2 * repeats // side % 2, (side, 1))
    noise = Image.fromarray(random.random((2 * repeats, 2 * repeats), np.float32))
    blotches = np.asarray(noise.resize((side, side), Image.Resampling.BICUBIC))
    patterns = [0 * stripes, stripes, stripes ^ stripes.T, (stripes + stripes.T) / 2, blotches]
    pattern = patterns[random.choice(5, p=[0.35, 0.15, 0.15, 0.1, 0.25])]
    change = contrast * (random.uniform(-0.7, 0.7) + random.uniform(-0.5, 0.5, 3))
    return np.clip(colour + pattern[..., None] * change, 0, 255).astype(np.uint8)
