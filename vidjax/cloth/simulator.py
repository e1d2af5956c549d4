"""What every simulator is: takes go in, and their motion, frames and files come out."""

import abc
import collections
import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
from jaxtyping import Array, Float, UInt8

from vidjax.base import parallel
from vidjax.base.errors import UserError
from vidjax.cloth import production, renderer
from vidjax.cloth.mesh import square
from vidjax.cloth.scenes import Scene

MIN_SIDE, MAX_SIDE = 8, 128
MAX_SIZE = 2048

Take = TypeVar("Take", bound=Hashable)
Motion = Float[np.ndarray, "steps 3 particles"]


@dataclasses.dataclass(frozen=True)
class Simulator(abc.ABC, Generic[Take]):
    """What all the videos of a data set share. A take is what one of them has of its own.

    A subclass says which scene a take has, how its material is solved, what stands behind the
    cloth, and how the frames become a file.
    """

    mesh: int  # particles a side
    size: int  # pixels a side

    def __post_init__(self) -> None:
        if not MIN_SIDE <= self.mesh <= MAX_SIDE:
            raise UserError(
                f"The mesh has {MIN_SIDE} to {MAX_SIDE} particles a side, not {self.mesh}."
            )
        if not 16 <= self.size <= MAX_SIZE or self.size % 2:
            raise UserError(
                f"The picture size must be even, from 16 to {MAX_SIZE}, not {self.size}."
            )

    @abc.abstractmethod
    def scene(self, take: Take) -> Scene:
        """Returns how the take's cloth starts."""

    @abc.abstractmethod
    def solve(self, batch: Sequence[Take]) -> Sequence[Motion]:
        """Runs the solver on the takes' materials and scenes, all at once."""

    @abc.abstractmethod
    def backdrop(self, take: Take, motion: Motion) -> renderer.Backdrop:
        """Returns the camera, the cloth's look, and all that stands still."""

    @abc.abstractmethod
    def write(self, take: Take, motion: Motion, path: Path) -> None:
        """Writes the take's video, as its data set has it."""

    @property
    @abc.abstractmethod
    def cloths_at_once(self) -> int:
        """Returns how many cloths a batch has."""

    @property
    @abc.abstractmethod
    def frames_at_once(self) -> int:
        """Returns how many frames are drawn in one call."""

    def cloth_of(self, take: Take) -> Hashable:
        """Returns what decides the motion. Takes that agree in it are simulated only once."""
        return take

    def kind_of(self, take: Take) -> Hashable:
        """Returns what the takes of a batch must have in common."""
        return None

    def batches(self, takes: Sequence[Take]) -> list[list[Take]]:
        """Groups takes that can be simulated together, in their order."""
        kinds: dict[Hashable, dict[Hashable, list[Take]]] = collections.defaultdict(dict)
        for take in takes:
            kinds[self.kind_of(take)].setdefault(self.cloth_of(take), []).append(take)
        return [
            [take for views in cloths for take in views]
            for kind in kinds.values()
            for cloths in parallel.chunks(kind.values(), self.cloths_at_once)
        ]

    def simulate(self, batch: Sequence[Take]) -> list[Motion]:
        """Returns the motion of each take of a batch."""
        distinct = {self.cloth_of(take): take for take in batch}
        motions = dict(zip(distinct, self.solve(list(distinct.values())), strict=True))
        if not all(np.isfinite(motion).all() for motion in motions.values()):
            raise FloatingPointError(f"The simulation has diverged, in the batch of {batch[0]}.")
        return [motions[self.cloth_of(take)] for take in batch]

    def padded(self, takes: Sequence[Take]) -> list[Take]:
        """Returns whole batches, so that a short one needs no compiling of its own."""
        return [*takes, *[takes[-1]] * (-len(takes) % self.cloths_at_once)]

    def render(
        self, take: Take, motion: Motion, finish: Callable[[Array], Array] = lambda frames: frames
    ) -> Iterator[UInt8[np.ndarray, "..."]]:
        """Yields frames as red, green, blue and an unused byte, or what `finish` makes of them."""
        draw = functools.partial(
            renderer.render, square(self.mesh), behind=self.backdrop(take, motion)
        )
        shown, count = self.shown(motion), self.frames_at_once
        for start in range(0, len(shown), count):
            chunk = shown[start : start + count]
            # All chunks have one size, so that the renderer compiles once.
            frames = finish(draw(np.resize(chunk, (count, *chunk.shape[1:]))))
            yield from np.asarray(frames)[: len(chunk)]

    def shown(self, motion: Motion) -> Motion:
        """Returns the steps of a motion that are filmed."""
        return motion

    def produce(
        self, files: Mapping[Take, Path], batches: Sequence[list[Take]] | None = None
    ) -> None:
        """Writes the takes whose files are missing."""
        production.produce(batches or self.batches(list(files)), files, self.simulate, self.write)


def interpolated(motion: Motion, places: Float[np.ndarray, " frames"]) -> Motion:
    """Returns the particles at places between a motion's steps."""
    part, step = np.modf(places)
    before, after = (np.take(motion, step.astype(int) + n, axis=0, mode="clip") for n in (0, 1))
    return before + part.astype(np.float32)[:, None, None] * (after - before)
