"""Measuring Blender's cloth: Peirce's cantilever test, and a free fall that checks its clock."""

import dataclasses
import math

import numpy as np
from jaxtyping import Float

from benchmarks.fabric.launch import Job
from vidjax.cloth.blender import GRAVITY, ClothSettings, air_damping

Motion = Float[np.ndarray, "frames rows columns 3"]

LEAST_OVERHANG = 7  # quads


def with_air(settings: ClothSettings, rate: float) -> ClothSettings:
    """Returns the same cloth in air that takes `rate` of its speed a second."""
    air = air_damping(rate, settings.cloth["mass"])
    return dataclasses.replace(settings, cloth=settings.cloth | {"air_damping": air})


def free_fall_job(settings: ClothSettings) -> Job:
    return "free_fall", {"settings": with_air(settings, 0).to_json(), "frames": 8}


def acceleration(motion: Motion, fps: int) -> float:
    """Returns the downward acceleration of a free fall, in m/s²."""
    times = np.arange(len(motion)) / fps
    heights = motion[..., 2].mean(axis=(1, 2))
    return float(-2 * np.polyfit(times, heights, 2)[0])


@dataclasses.dataclass(frozen=True)
class Cantilever:
    """A strip that overhangs a clamp by about two bending lengths, and so droops by about 41.5°.

    In a coarse mesh of soft cloth, that is only a quad or two. Such a strip is made longer, and
    gravity weaker to match: a bending length varies as gravity to the power of -1/3.
    """

    settings: ClothSettings
    width: int = 2  # quads

    @property
    def overhang(self) -> int:
        return max(LEAST_OVERHANG, self._full_gravity_overhang)

    @property
    def magnification(self) -> float:
        """How many times longer the weakened gravity makes the bending length."""
        if self._full_gravity_overhang >= LEAST_OVERHANG:
            return 1.0
        return self.overhang * self.settings.spacing / (2 * self.settings.bending_length)

    @property
    def _full_gravity_overhang(self) -> int:
        return round(2 * self.settings.bending_length / self.settings.spacing)

    def job(self) -> Job:
        gravity = GRAVITY / self.magnification**3
        # Near-critical damping settles the strip soonest, and does not move its resting place.
        rate = 2.2 * math.sqrt(gravity / (self.overhang * self.settings.spacing))
        frames = math.ceil(20 / rate * self.settings.fps) + 2
        damped = with_air(self.settings, rate).to_json()
        damped["scene"]["gravity"] = [0, 0, -gravity]
        strip = {"overhang": self.overhang, "width": self.width, "frames": frames}
        return "cantilever", {"settings": damped, **strip}

    def ruler_reading(self, motion: Motion) -> float:
        """Returns the bending length, with the strip's mesh taken as it looks."""
        profile = self._settled_profile(motion)
        return self._peirce(self.overhang, profile[-1] - profile[1])

    def sheet_reading(self, motion: Motion) -> float:
        """Returns the bending length inside a sheet, which does not depend on the strip's shape.

        A vertex carries the mass, and an edge the bending, of half a quad to either side. So the
        strip that the mesh stands for starts half a quad inside the clamp and ends half a quad
        beyond the tip, and it is a quad wider in weight than in stiffness.
        """
        profile = self._settled_profile(motion)
        root = (profile[0] + profile[1]) / 2
        tip = profile[-1] + (profile[-1] - profile[-2]) / 2
        extra_weight = (self.width + 1) / self.width
        return self._peirce(self.overhang + 1, tip - root) * extra_weight ** (1 / 3)

    def _peirce(self, quads: int, chord: Float[np.ndarray, " 2"]) -> float:
        overhang = quads * self.settings.spacing
        droop = math.atan2(-chord[1], chord[0])
        length = overhang * (math.cos(droop / 2) / (8 * math.tan(droop))) ** (1 / 3)
        return length / self.magnification

    def _settled_profile(self, motion: Motion) -> Float[np.ndarray, "rows 2"]:
        """Returns the strip's last outline from the side, and raises unless it is at rest."""
        late = motion[-len(motion) // 8 - 1 :]
        if not np.ptp(late, axis=0).max() < 0.005 * self.overhang * self.settings.spacing:
            raise RuntimeError("The cantilever did not come to rest.")
        return motion[-1].mean(axis=1)[:, 1:]
