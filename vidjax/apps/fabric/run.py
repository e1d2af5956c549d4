"""A run that takes a video as it was filmed, and answers in centimetres."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from vidjax.apps.fabric import estimates, resemblance
from vidjax.apps.fabric.estimates import Estimate
from vidjax.apps.fabric.filmed import Drop, Filmed
from vidjax.apps.fabric.refusals import Refusal
from vidjax.base import parallel
from vidjax.base.errors import UnreadableFileError, UserError
from vidjax.cloth.fabric import clips, materials
from vidjax.runs.run import Prediction, Run, Source, listed, path_of

_PIXELS = 256  # a side, of the surroundings from which a clip is cut
# In sides. Beyond these, the model cannot tell a fabric from one that is outside its range.
ANSWERED = 0.023, 0.16
# Softer swatches than this all drape much alike, so any real fabric may be behind such an estimate.
LIMP = 0.045


class Reading(NamedTuple):
    """What a video says of its fabric. Without an answer, it has no drop."""

    estimate: Estimate
    drop: Drop | None = None


class Candidate(NamedTuple):
    drop: Drop
    clip: clips.Clip
    motion: resemblance.Motion


class FabricRun(Run):
    """Any run of the `fabric` builder. Its model reads cut clips, and answers in sides."""

    def predict(
        self,
        source: Source | Sequence[Source],
        fps: float | None = None,
        *,
        size: float | None = None,
        weight: float | None = None,
    ) -> Any:
        """Returns the `estimate` of the bending length in cm; for a list, a list of predictions.

        Args:
            source: A video of a swatch that is let go, an Example for a stretch of one, or uint8
                RGB frames [T, H, W, 3].
            fps: The rate of such frames.
            size: The side of the square swatch, in metres.
            weight: The fabric's, in g/m². With it, there is also the `bending_stiffness` in N·m.
        """
        sources, found = listed(source), []
        for prediction in self.predict_each(sources, fps, size, weight):
            if isinstance(prediction, UnreadableFileError):
                raise prediction
            found.append(prediction)
        return found if sources is source else found[0]

    def predict_each(
        self, sources: Sequence[Source], fps: float | None, size: Any, weight: float | None
    ) -> Iterator[Prediction | UnreadableFileError]:
        """Yields each source's prediction in order, or why it cannot be read."""
        estimates.check_swatch(size, weight)
        for source, reading in zip(sources, self.readings(sources, fps, size), strict=True):
            if isinstance(reading, UnreadableFileError):
                yield reading
            else:
                yield prediction_of(source, reading, weight)

    def combine(
        self, predictions: Sequence[Prediction], weight: float | None = None
    ) -> dict[str, Any]:
        """Returns one `estimate` from the predictions for several videos of one fabric."""
        if not predictions:
            raise UserError("There are no videos to combine.")
        estimates.check_weight(weight)
        try:
            estimate = estimates.combine([one["estimate"] for one in predictions])
        except Refusal as refusal:
            estimate = estimates.refused(refusal)
        return estimates.described(estimate, weight) | {"videos": list(predictions)}

    def check_reads_files(self, job: str) -> None:
        raise UserError(
            f"A run of fabric cannot {job}, since it must be told the swatch's size. "
            "Use `vidjax predict` or `vidjax match`, with --size."
        )

    def readings(
        self, sources: Iterable[Source], fps: float | None, size: float
    ) -> Iterator[Reading | UnreadableFileError]:
        """Yields what each source says in order, or why it cannot be read."""

        def cut(source: Source) -> list[Candidate] | Refusal | UnreadableFileError:
            try:
                return candidates_in(Filmed(source, fps, size), size)
            except (Refusal, UnreadableFileError) as error:
                return error

        for found in parallel.thread_map(cut, sources):
            if isinstance(found, UnreadableFileError):
                yield found
            elif isinstance(found, Refusal):
                yield Reading(estimates.refused(found))
            else:
                yield self._likeliest(found, size)

    def _likeliest(self, candidates: Sequence[Candidate], size: float) -> Reading:
        """An arm that is lowered also falls and settles, so the model has its say on each."""
        answers = [one["estimate"] for one in super().predict([c.clip for c in candidates], fps=1)]
        evidence = [
            resemblance.evidence(candidate.motion, in_sides["novelty"])
            for candidate, in_sides in zip(candidates, answers, strict=True)
        ]
        best = int(np.argmax(evidence))
        try:
            resemblance.check(evidence[best])
            return Reading(in_centimetres(answers[best], size), candidates[best].drop)
        except Refusal as refusal:
            return Reading(estimates.refused(refusal))


def candidates_in(filmed: Filmed, size: float) -> list[Candidate]:
    cut = [(drop, clip_of(filmed, drop, size)) for drop in filmed.drops()]
    return [Candidate(drop, clip, resemblance.motion_of(clip, drop.unrest)) for drop, clip in cut]


def clip_of(filmed: Filmed, drop: Drop, size: float) -> clips.Clip:
    return clips.cut(filmed.frames(drop, clips.moments(size), _PIXELS))


def prediction_of(source: Source, reading: Reading, weight: float | None) -> Prediction:
    release = None if reading.drop is None else round(float(reading.drop.release), 3)
    described = estimates.described(reading.estimate, weight)
    return {"path": path_of(source), **described, "release": release}


def in_centimetres(in_sides: dict[str, Any], size: float) -> Estimate:
    """Returns the model's estimate for a swatch of that size, or raises a Refusal."""
    side = 100 * size
    softest, stiffest = ANSWERED
    if in_sides["value"] < softest:
        raise Refusal(
            "too_soft",
            f"The fabric seems softer than a swatch of {side:g} cm can show, which is a bending "
            f"length of {side * softest:.2g} cm. A smaller swatch shows softer fabric.",
        )
    if in_sides["value"] > stiffest:
        raise Refusal(
            "too_stiff",
            f"The fabric seems stiffer than a swatch of {side:g} cm can show, which is a bending "
            f"length of {side * stiffest:.2g} cm. A larger swatch shows stiffer fabric.",
        )
    low, high = in_sides["interval"]
    if in_sides["value"] < LIMP:
        low = min(low, materials.BENDING_LENGTHS[0] / size)
    return estimates.bending_length(side * in_sides["value"], (side * low, side * high))
