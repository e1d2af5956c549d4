"""What each video of fabric draws from the seed."""

import dataclasses
import random

from vidjax.base.registry import look_up
from vidjax.cloth.fabric import materials, setups

STUDIO = 0  # as a look: gingham in a plain room, filmed without flaws
_BALLS = 0.85  # their share of the swatches


@dataclasses.dataclass(frozen=True)
class Take:
    """One video. Takes of the same material and setup show one simulation."""

    name: str
    material: materials.Material
    setup: setups.Setup
    azimuth: float  # of the camera, in degrees
    elevation: float
    distance: float  # at 1, the motion just fills the picture
    look: int = STUDIO  # the seed of its lens, light, colours and flaws

    @property
    def scene(self) -> str:
        return type(self.setup).__name__.lower()

    def dice(self, purpose: str) -> random.Random:
        return random.Random(f"{self.look} {purpose}")


def draw(seed: int, split: str, number: int, scene: str | None = None, views: int = 1) -> Take:
    """Returns a split's video of that number. Every `views` in a row show one simulation."""
    swatch = random.Random(f"fabric {seed} {split} swatch {number // views}")
    usual_scene = "ball" if swatch.random() < _BALLS else "curtain"
    bending_length = materials.draw_bending_length(swatch)
    material = materials.draw(bending_length, swatch)
    setup = look_up(setups.SETUPS, scene or usual_scene, "scene").draw(swatch)

    name = f"seed{seed}-{split}-{number:06d}"
    view, is_ball = random.Random(f"fabric {name}"), isinstance(setup, setups.Ball)
    return Take(
        name,
        material,
        setup,
        azimuth=view.uniform(-180, 180) if is_ball else view.uniform(-65, 65),
        elevation=view.uniform(3, 50) if is_ball else view.uniform(-5, 35),
        distance=view.uniform(0.85, 1.6),
        look=1 + view.getrandbits(48),
    )
