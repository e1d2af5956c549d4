"""Settings that make Blender's cloth bend as a given fabric does.

Blender's numbers have no stated units, and their effect depends on the mesh. The relations here
were measured in Blender 3.4, and `python -m benchmarks.fabric settings` checks them there.
"""

import dataclasses
import math
import string
from typing import Any

import numpy as np

from vidjax.base.errors import check_number

GRAVITY = 9.81  # m/s²
# Blender's solver scales gravity by 0.001, so its unit of time is this many seconds.
TIME_UNIT = math.sqrt(0.001)
# The bending stiffness in Blender's units is this, times the setting, times the spacing squared.
# It is fitted to cantilever tests, read with Peirce's formula.
HINGE_FACTOR = 0.055
# The drag on a vertex is this, times the setting, times its velocity.
DRAG_FACTOR = 0.01

# A strip of mesh has a whole vertex's mass on its rim, and a whole hinge at the clamp. So a ruler
# reads it as softer than the inside of a sheet is: by about 15%, with this many edges to a bending
# length. The margin shares that gap, so that both are near the wanted length.
EDGES_PER_BENDING_LENGTH = 6
RIM_MARGIN = 1.08

TYPICAL_WEIGHT = 0.15  # kg/m²
THREAD_STRAIN = 0.005  # of a swatch that hangs from one edge
SHEAR_OVER_TENSION = 0.005
SPRING_DAMPING_TIME = 0.002  # s
AIR_DRAG = 0.5  # N·s/m³: that of a flat plate at 0.7 m/s
LEAST_QUALITY = 120
LEAST_RESOLUTION = 30


@dataclasses.dataclass(frozen=True)
class ClothSettings:
    """A square of cloth in Blender. Lengths are in metres, and the weight is in kg/m².

    `cloth` and `collision` hold attributes of a cloth modifier's `settings` and
    `collision_settings`, under Blender's own names.
    """

    bending_length: float
    weight: float
    size: float
    resolution: int
    fps: int
    cloth: dict[str, Any]
    collision: dict[str, Any]

    @property
    def spacing(self) -> float:
        return self.size / self.resolution

    def to_json(self) -> dict[str, Any]:
        """Returns all that is needed to make the cloth, with the units in the names."""
        return {
            "blender_version": "3.4",
            "how_to_use": (
                "Give a grid of square quads, mesh.spacing_m apart, a cloth modifier, and copy "
                "`cloth` to its settings and `collision` to its collision_settings. A piece of any "
                "shape bends alike at that spacing, and at no other. One unit is a metre, the "
                "object's scale is 1, and `mass` is per vertex. `time_scale` makes a frame last "
                "1 / scene.fps seconds."
            ),
            "bending_length_m": self.bending_length,
            "weight_kg_per_m2": self.weight,
            "mesh": {
                "size_m": self.size,
                "spacing_m": self.spacing,
                "quads_per_side": self.resolution,
                "vertices_per_side": self.resolution + 1,
            },
            "scene": {"fps": self.fps, "gravity": [0.0, 0.0, -GRAVITY]},
            "cloth": dict(self.cloth),
            "collision": dict(self.collision),
        }


def cloth_settings(
    bending_length: float,
    size: float = 0.3,
    weight: float | None = None,
    resolution: int | None = None,
    fps: int = 30,
) -> ClothSettings:
    """Returns the settings for a square of woven fabric.

    Args:
        bending_length: in metres.
        size: the square's side, in metres.
        weight: in kg/m², or None for a typical one. It changes only how much the air brakes.
        resolution: quads along a side. By default, enough to resolve the fabric's folds.
        fps: the scene's frame rate.
    """
    check_number("The bending length in metres", bending_length, 0.001, 0.5)
    check_number("The size in metres", size, 0.01, 10)
    check_number("The weight in kg/m²", weight, 0.001, 10)
    check_number("The resolution", resolution, 2, whole=True)
    check_number("The frame rate", fps, 1, whole=True)
    # NumPy's numbers would not print as plain ones in the script.
    bending_length, size = float(bending_length), float(size)
    weight = TYPICAL_WEIGHT if weight is None else float(weight)
    if resolution is None:
        resolution = round(EDGES_PER_BENDING_LENGTH * size / bending_length)
        resolution = max(resolution, LEAST_RESOLUTION)

    spacing = size / resolution
    mass = weight * spacing**2
    vertex_weight = mass * GRAVITY * TIME_UNIT**2
    length = RIM_MARGIN * bending_length
    bending = vertex_weight * length**3 / (HINGE_FACTOR * spacing**4)
    # A spring's force is its setting times its strain.
    tension = resolution * vertex_weight / THREAD_STRAIN
    shear = SHEAR_OVER_TENSION * tension
    damping_per_stiffness = SPRING_DAMPING_TIME / TIME_UNIT / spacing

    time_scale = 1 / (fps * TIME_UNIT)
    least_quality = max(LEAST_QUALITY, stable_quality(length, spacing, fps))

    cloth = {
        "quality": punctual_quality(least_quality, time_scale),
        "time_scale": time_scale,
        "mass": mass,
        "air_damping": air_damping(AIR_DRAG / weight, mass),
        "bending_model": "ANGULAR",
        "tension_stiffness": tension,
        "compression_stiffness": tension,
        "shear_stiffness": shear,
        "bending_stiffness": bending,
        "tension_damping": damping_per_stiffness * tension,
        "compression_damping": damping_per_stiffness * tension,
        "shear_damping": damping_per_stiffness * shear,
        # Blender integrates this explicitly, so enough of it to matter would be unstable.
        "bending_damping": 0.0,
    }
    gap = max(0.001, spacing / 4)  # Blender allows no less than a millimetre.
    collision = {
        "collision_quality": 1,
        "distance_min": gap,
        # In a finer mesh, neighbouring faces would be near enough to push each other apart.
        "use_self_collision": gap < spacing / 3,
        "self_distance_min": gap,
    }
    return ClothSettings(bending_length, weight, size, resolution, fps, cloth, collision)


def stable_quality(bending_length: float, spacing: float, fps: int) -> int:
    """Returns the steps a frame that Blender's explicit bending forces need, with room to spare."""
    fastest_frequency = 8 * math.sqrt(GRAVITY * bending_length**3) / spacing**2
    return math.ceil(0.8 * fastest_frequency / fps)


def punctual_quality(least: int, time_scale: float) -> int:
    """Returns the first quality, from `least` on, at which a frame lasts as long as it should.

    Blender adds up its steps in float32, and takes one more when they fall just short of a frame.
    """
    frame = np.float32(time_scale)
    for quality in range(least, 2 * least):
        step = np.float32(1 / quality) * frame
        if np.full(quality, step).cumsum()[-1] >= frame:
            return quality
    return least


def air_damping(rate: float, mass: float) -> float:
    """Returns the setting that slows vertices of this mass by `rate` of their speed a second."""
    return rate * TIME_UNIT * mass / DRAG_FACTOR


_SCRIPT = string.Template('''\
"""Adds a swatch of fabric above a ball to a Blender scene. Press Play to drop it.

Run this in Blender's Scripting tab, or as: blender --python THIS_FILE
The bending length is $length cm. It holds for any piece with quads of $spacing mm.
"""

import bpy

SIZE = $size  # metres
QUADS_PER_SIDE = $resolution
FPS = $fps
CLOTH = $cloth
COLLISION = $collision

scene = bpy.context.scene
scene.render.fps = FPS
scene.render.fps_base = 1
scene.use_gravity = True
scene.gravity = (0, 0, -$gravity)

# Above the cube of a new scene, which would hide them.
top = 1.5
radius = SIZE / 5
bpy.ops.mesh.primitive_ico_sphere_add(subdivisions=4, radius=radius, location=(0, 0, top - radius))
ball = bpy.context.object
ball.name = "Ball"
ball.modifiers.new("Collision", "COLLISION")
ball.collision.thickness_outer = 0.001
ball.collision.cloth_friction = 50
bpy.ops.object.shade_smooth()

bpy.ops.mesh.primitive_grid_add(
    x_subdivisions=QUADS_PER_SIDE,
    y_subdivisions=QUADS_PER_SIDE,
    size=SIZE,
    location=(0, 0, top + SIZE / 10),
)
swatch = bpy.context.object
swatch.name = "Swatch"
bpy.ops.object.shade_smooth()
modifier = swatch.modifiers.new("Cloth", "CLOTH")
for name, value in CLOTH.items():
    setattr(modifier.settings, name, value)
for name, value in COLLISION.items():
    setattr(modifier.collision_settings, name, value)
''')


def script(settings: ClothSettings) -> str:
    """Returns a Python file for Blender, which makes the swatch and a ball to drop it on."""
    return _SCRIPT.substitute(
        length=f"{100 * settings.bending_length:.2f}",
        spacing=f"{1000 * settings.spacing:.2f}",
        size=settings.size,
        resolution=settings.resolution,
        fps=settings.fps,
        gravity=GRAVITY,
        cloth=_literal(settings.cloth),
        collision=_literal(settings.collision),
    )


def _literal(values: dict[str, Any]) -> str:
    lines = [f"    {name!r}: {value!r},\n" for name, value in values.items()]
    return "{\n" + "".join(lines) + "}"
