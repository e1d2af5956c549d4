"""Cloth simulations. `settings` is a `ClothSettings.to_json()`, lengths are metres, and +z is up.

Each returns the vertices in every frame, as float32 [frames, rows, columns, 3].
"""

import math
from typing import Any

import bpy
import numpy as np

# Frames before a curtain is let go, in which its pins are drawn together.
GATHERING_FRAMES = 8


def lattice(rows: int, columns: int, spacing: float) -> np.ndarray:
    """Returns level points [rows, columns, 3] round the origin, with y rising from row to row."""
    x, y = np.meshgrid(np.arange(columns), np.arange(rows))
    points = spacing * np.stack([x, y, np.zeros_like(x)], axis=-1)
    return points - points.mean(axis=(0, 1))


def add_grid(points: np.ndarray) -> Any:
    """Adds an object of quads that join points [rows, columns, 3]."""
    index = np.arange(points.size // 3).reshape(points.shape[:2])
    quads = np.stack([index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]], axis=-1)
    mesh = bpy.data.meshes.new("Grid")
    mesh.from_pydata(points.reshape(-1, 3).tolist(), [], quads.reshape(-1, 4).tolist())
    grid = bpy.data.objects.new("Grid", mesh)
    bpy.context.scene.collection.objects.link(grid)
    return grid


def add_cloth(points: np.ndarray, settings: dict, pinned: np.ndarray | None = None) -> Any:
    bpy.context.scene.render.fps = settings["scene"]["fps"]
    bpy.context.scene.gravity = settings["scene"]["gravity"]
    cloth = add_grid(points)
    modifier = cloth.modifiers.new("Cloth", "CLOTH")
    for name, value in settings["cloth"].items():
        setattr(modifier.settings, name, value)
    for name, value in settings["collision"].items():
        setattr(modifier.collision_settings, name, value)
    if pinned is not None:
        cloth.vertex_groups.new(name="Pins").add(np.flatnonzero(pinned).tolist(), 1, "REPLACE")
        modifier.settings.vertex_group_mass = "Pins"
    return cloth


def make_collider(friction: float) -> None:
    """Makes the newest object one that cloth collides with."""
    collider = bpy.context.object
    collider.modifiers.new("Collision", "COLLISION")
    collider.collision.thickness_outer = 0.001
    collider.collision.cloth_friction = 100 * friction


def play(cloth: Any, shape: tuple[int, ...], frames: int) -> np.ndarray:
    positions = np.empty((frames, math.prod(shape)), np.float32)
    for frame in range(frames):
        bpy.context.scene.frame_set(frame + 1)
        moved = cloth.evaluated_get(bpy.context.evaluated_depsgraph_get())
        moved.data.vertices.foreach_get("co", positions[frame])
    return positions.reshape(frames, *shape)


def free_fall(settings: dict, frames: int) -> np.ndarray:
    points = lattice(2, 2, settings["mesh"]["spacing_m"])
    return play(add_cloth(points, settings), points.shape, frames)


def cantilever(settings: dict, overhang: int, width: int, frames: int) -> np.ndarray:
    """A strip whose first two rows are clamped. Its overhang and width are counted in quads."""
    points = lattice(overhang + 2, width + 1, settings["mesh"]["spacing_m"])
    pinned = np.zeros(points.shape[:2], bool)
    pinned[:2] = True
    return play(add_cloth(points, settings, pinned), points.shape, frames)


def ball(settings: dict, setup: dict, frames: int) -> np.ndarray:
    """A swatch that falls on a ball, whose top is the origin."""
    radius = setup["radius"]
    bpy.ops.mesh.primitive_ico_sphere_add(subdivisions=3, radius=radius, location=(0, 0, -radius))
    make_collider(setup["friction"])
    out_of_reach = -0.78 * settings["mesh"]["size_m"]
    if setup["floor"] is not None and setup["floor"] > out_of_reach:
        bpy.ops.mesh.primitive_plane_add(size=2, location=(0, 0, setup["floor"]))
        make_collider(setup["friction"])

    side = settings["mesh"]["vertices_per_side"]
    points = lattice(side, side, settings["mesh"]["spacing_m"])
    points = points @ rotation(setup["tilt"], 1, 2) @ rotation(setup["turn"], 0, 1)
    points += (*setup["offset"], setup["drop"])
    return play(add_cloth(points, settings), points.shape, frames)


def curtain(settings: dict, setup: dict, frames: int) -> np.ndarray:
    """A swatch pinned along the x axis, which is held out towards -y and let go."""
    side, size = settings["mesh"]["vertices_per_side"], settings["mesh"]["size_m"]
    points = lattice(side, side, settings["mesh"]["spacing_m"])
    points[..., 1] -= size / 2
    pins = setup["pins"] or side
    pinned = np.zeros((side, side), bool)
    pinned[-1, np.linspace(0, side - 1, pins).round().astype(int)] = True
    if setup["pins"]:
        # A perfectly flat sheet would have no side to buckle to.
        phase = np.linspace(0, math.pi * (pins - 1), side)
        points[..., 2] -= size / 1000 * np.sin(phase)
    points = points @ rotation(math.pi / 2 - setup["slope"], 1, 2)
    cloth = add_cloth(points, settings, pinned)

    # Blender takes the first frame's shape as the one at rest, so the swatch starts flat, and is
    # gathered without gravity and in thick air.
    cloth.shape_key_add()
    gathered = cloth.shape_key_add()
    gathered.data.foreach_set("co", (points * (setup["gather"], 1, 1)).ravel())
    animate(gathered, "value", {1: 0, GATHERING_FRAMES - 2: 1})
    modifier = cloth.modifiers["Cloth"].settings
    held, free = GATHERING_FRAMES + 1, GATHERING_FRAMES + 2
    animate(modifier.effector_weights, "gravity", {held: 0, free: 1})
    animate(modifier, "air_damping", {held: setup["thick_air"], free: modifier.air_damping})
    return play(cloth, points.shape, GATHERING_FRAMES + frames)[GATHERING_FRAMES:]


def script(text: str, frames: int) -> np.ndarray:
    """Runs the script that vidjax writes for users. Positions are relative to the ball's centre."""
    exec(text, {})
    swatch = bpy.data.objects["Swatch"]
    side = math.isqrt(len(swatch.data.vertices))
    shift = np.array(swatch.location - bpy.data.objects["Ball"].location)
    return play(swatch, (side, side, 3), frames) + shift


def animate(owner: Any, name: str, values: dict[int, float]) -> None:
    for frame, value in values.items():
        setattr(owner, name, value)
        owner.keyframe_insert(name, frame=frame)


def rotation(angle: float, first: int, second: int) -> np.ndarray:
    """Returns the matrix that turns row vectors from one axis towards another."""
    matrix = np.eye(3)
    matrix[first, first] = matrix[second, second] = math.cos(angle)
    matrix[first, second], matrix[second, first] = math.sin(angle), -math.sin(angle)
    return matrix
