"""Telling the user how long a run will take, from the pace of its own work on this hardware."""

import dataclasses
import logging
import math
import os
from collections.abc import Sequence

import jax

from vidjax.data.examples import Dataset, Example, most_frames
from vidjax.features.extractor import Extractor
from vidjax.runs import novelty
from vidjax.training import rehearsal
from vidjax.training.rehearsal import Pace
from vidjax.training.setup import Setup

log = logging.getLogger(__name__)

_HOURS = 2 * 3600
# A shorter run has only its progress bars, since much of it goes on compiling and on the report.
SHORTEST = 180
# Two CPU cores train on so many values in well under a minute, which does not repay a rehearsal.
_FEW_FEATURES, _FEW_PIXELS, _FEW_STEPS = 1e9, 5e7, 3000
_FEW_FRAMES = 5000  # of 224 pixels a side, on which no backbone spends hours


@dataclasses.dataclass
class Estimate:
    """It is announced once, when the first clips have shown how long one takes to prepare."""

    setup: Setup
    train: int  # These three count examples.
    validation: int
    test: int
    to_prepare: int  # clips
    pace: Pace
    is_announced: bool = False

    @classmethod
    def of(cls, setup: Setup, dataset: Dataset, to_prepare: int) -> "Estimate":
        train, validation, test = map(dataset.split, ("train", "validation", "test"))
        pace = _pace(setup, train[0], len(train), _frames(setup, dataset.examples))
        return cls(setup, len(train), len(validation), len(test), to_prepare, pace)

    def announce(self, seconds_a_clip: float) -> None:
        if self.is_announced:
            return
        self.is_announced = True
        stages = self.stages(seconds_a_clip)
        total = sum(stages.values())
        if total >= SHORTEST:
            log.info("Estimate for this hardware: %s.", self.in_words(stages))
            _warn_of_hours(total)

    def stages(self, seconds_a_clip: float) -> dict[str, float]:
        """Returns the seconds of each stage, if preparing a clip takes so long."""
        config, pace = self.setup.config, self.pace
        epoch = pace.epoch + self.validation * pace.forward
        return {
            "to prepare the clips": self.to_prepare * seconds_a_clip / jax.process_count(),
            "to train": pace.start + config.train.epochs * epoch,
            "to score": self._scoring(seconds_a_clip),
        }

    def in_words(self, stages: dict[str, float]) -> str:
        total, train = sum(stages.values()), self.setup.config.train
        text = f"about {duration(total)}"
        if train.patience:
            text += f" if training takes all {train.epochs} epochs"
        large = [f"{duration(s)} {stage}" for stage, s in stages.items() if s >= total / 10]
        return f"{text} ({', '.join(large)})"

    def _scoring(self, seconds_a_clip: float) -> float:
        """Returns the seconds of calibrating, of the test, and of the linear probe."""
        config, forward = self.setup.config, self.pace.forward
        views = config.test.clips * config.test.crops
        scored = min(self.train, novelty.MOST_CLIPS) + self.validation + self.test
        if not config.model.finetune_from:
            # Training has prepared the clips of a single view, and none of several.
            return scored * views * (forward + (seconds_a_clip if views > 1 else 0))
        # The tuned backbone reads the videos anew, and for the probe so does the pretrained one.
        probed = self.train + self.validation + self.test
        return (scored * views + probed) * (seconds_a_clip + forward)


def warn_before_generating(setup: Setup) -> None:
    """Says so at once if hours of work will follow the simulation of a run's videos."""
    config, examples = setup.config, setup.plan.listing.examples
    is_generated = setup.plan.listing.generated and not config.data.path
    if not is_generated or all(os.path.exists(example.path) for example in examples):
        return
    training_share = (1 - config.data.test_fraction) * (1 - config.data.validation_fraction)
    train = sum(e.split == "train" for e in examples) or round(len(examples) * training_share)
    clips, frames = len(examples) + config.augment.views * train, _frames(setup, examples)
    seconds_a_clip = 0.0
    if clips * frames * (setup.spec.input_size / 224) ** 2 > _FEW_FRAMES:
        seconds_a_clip = frames / Extractor(setup.spec).frames_per_second()
    pace = _pace(setup.for_training_on(examples), examples[0], train, frames, minutes=100)
    held_out = len(examples) - train
    validation = round(train * config.data.validation_fraction)
    estimate = Estimate(setup, train, validation, held_out - validation, clips, pace)
    stages = estimate.stages(seconds_a_clip)
    if sum(stages.values()) > _HOURS:
        log.info("After the simulation, this hardware needs %s.", estimate.in_words(stages))
        _warn_of_hours(sum(stages.values()))


def _frames(setup: Setup, examples: Sequence[Example]) -> int:
    return most_frames(examples, setup.config.data.num_frames)


def _pace(setup: Setup, example: Example, clips: int, frames: int, minutes: int = 1) -> Pace:
    """Rehearses training only if it could take so many minutes."""
    train = setup.config.train
    values = train.epochs * clips * setup.spec.feature_spec(frames).values.size
    steps = train.epochs * math.ceil(clips / train.batch_size)
    few_values = _FEW_PIXELS if setup.spec.architecture.trained_stages else _FEW_FEATURES
    if max(values / few_values, steps / _FEW_STEPS) < minutes:
        return Pace()
    return rehearsal.measure(setup, example, clips, frames)


def _warn_of_hours(seconds: float) -> None:
    if seconds > _HOURS:
        log.warning(
            "That is hours. The preset :small (--config NAME:small) is sized for two CPU cores. "
            "Ctrl-C loses nothing: the same command goes on from where it stopped."
        )


def duration(seconds: float) -> str:
    for unit, length in [("days", 86400), ("hours", 3600), ("minutes", 60)]:
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{max(seconds, 2):.0f} seconds"
