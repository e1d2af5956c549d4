"""Films a simulated swatch with one of Blender's renderers."""

import math
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from mathutils import Vector

from benchmarks.fabric.inside.simulate import add_grid


def render(motion: str, setup: dict, look: dict, cameras: list, folder: str) -> int:
    """Writes a picture of each frame to `folder`, which holds the textures, and counts them.

    `motion` is a .npy file of vertices, and `cameras` has a place and a target for each frame.
    """
    positions = np.load(motion)
    scene = bpy.context.scene
    set_renderer(look)
    add_light(look)
    add_props(setup, look, Path(folder))
    cloth = add_grid(positions[0])
    add_texture_coordinates(cloth.data, positions.shape[1])
    paint(cloth, Path(folder, "cloth.png"))

    bpy.ops.object.camera_add()
    scene.camera = camera = bpy.context.object
    camera.data.sensor_fit = "HORIZONTAL"
    camera.data.angle = look["field_of_view"]
    camera.data.clip_start = 0.02
    for frame, (vertices, (place, target)) in enumerate(zip(positions, cameras, strict=True)):
        cloth.data.vertices.foreach_set("co", vertices.ravel())
        cloth.data.update()
        camera.location = place
        camera.rotation_euler = (Vector(target) - Vector(place)).to_track_quat("-Z", "Y").to_euler()
        scene.render.filepath = f"{folder}/{frame:04d}.bmp"
        bpy.ops.render.render(write_still=True)
    return len(positions)


def set_renderer(look: dict) -> None:
    scene = bpy.context.scene
    scene.render.engine = look["engine"]
    scene.render.resolution_x, scene.render.resolution_y = look["pixels"]
    scene.render.image_settings.file_format = "BMP"
    scene.render.use_persistent_data = True
    scene.render.use_compositing = scene.render.use_sequencer = False
    scene.view_settings.view_transform = "Standard"
    if look["engine"] == "CYCLES":
        scene.cycles.samples = look["samples"]
        scene.cycles.max_bounces = 0
        scene.cycles.use_denoising = scene.cycles.use_adaptive_sampling = False
    else:
        scene.view_settings.exposure = look["sun_strength"] / 2.5
        scene.display.render_aa = "FXAA"
        scene.display.shading.color_type = "TEXTURE"
        scene.display.shading.show_shadows = look["shadows"]
        scene.display.shading.show_specular_highlight = False
        scene.display.light_direction = look["sun"]


def add_light(look: dict) -> None:
    bpy.context.scene.world = world = bpy.data.worlds.new("World")
    world.color = [look["ambient"]] * 3
    world.cycles.sampling_method = "NONE"
    bpy.ops.object.light_add(type="SUN")
    sun = bpy.context.object
    sun.rotation_euler = Vector(look["sun"]).to_track_quat("Z", "Y").to_euler()
    sun.data.energy = look["sun_strength"]
    sun.data.color = look["sun_colour"]
    sun.data.cycles.cast_shadow = look["shadows"]


def add_props(setup: dict, look: dict, folder: Path) -> None:
    """Adds the ball and its stand or the curtain's rod, the floor, and a wall."""
    size, floor = look["size"], setup["floor"]
    if "radius" in setup:
        radius = setup["radius"]
        bpy.ops.mesh.primitive_uv_sphere_add(radius=radius, location=(0, 0, -radius))
        paint(bpy.context.object, folder / "prop.png")
        if floor is not None and floor < -2 * radius:
            length = -radius - floor
            middle = (0, 0, floor + length / 2)
            bpy.ops.mesh.primitive_cylinder_add(radius=radius / 5, depth=length, location=middle)
            paint(bpy.context.object, folder / "prop.png")
    elif look["rod"]:
        level = (0, math.pi / 2, 0)
        bpy.ops.mesh.primitive_cylinder_add(radius=size / 80, depth=1.4 * size, rotation=level)
        paint(bpy.context.object, folder / "prop.png")

    if floor is not None:
        bpy.ops.mesh.primitive_plane_add(size=14 * size, location=(0, 0, floor))
        paint(bpy.context.object, folder / "floor.png")
    # The wall faces the camera. It casts no shadow, and lets the sky's light through.
    azimuth = look["azimuth"]
    place = (-2.5 * size * math.sin(azimuth), 2.5 * size * math.cos(azimuth), -size)
    turn = (math.pi / 2, 0, azimuth)
    bpy.ops.mesh.primitive_plane_add(size=40 * size, location=place, rotation=turn)
    wall = bpy.context.object
    wall.visible_shadow = wall.visible_diffuse = wall.display.show_shadows = False
    for corner in wall.data.uv_layers[0].data:
        corner.uv *= 4
    paint(wall, folder / "wall.png")


def add_texture_coordinates(mesh: Any, side: int) -> None:
    layer = mesh.uv_layers.new()
    for corner in mesh.loops:
        row, column = divmod(corner.vertex_index, side)
        layer.data[corner.index].uv = (column / (side - 1), row / (side - 1))


def paint(thing: Any, texture: Path) -> None:
    material = bpy.data.materials.new("Paint")
    material.use_nodes = True
    nodes, links = material.node_tree.nodes, material.node_tree.links
    diffuse = nodes.new("ShaderNodeBsdfDiffuse")
    nodes.active = image = nodes.new("ShaderNodeTexImage")
    image.image = bpy.data.images.load(str(texture))
    links.new(image.outputs["Color"], diffuse.inputs["Color"])
    links.new(diffuse.outputs[0], nodes["Material Output"].inputs["Surface"])
    thing.data.materials.append(material)
    for polygon in thing.data.polygons:
        polygon.use_smooth = len(polygon.vertices) <= 4
