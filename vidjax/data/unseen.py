"""Which of some new examples are fair to score a trained model on."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy

from vidjax.base import tensors
from vidjax.base.errors import UnreadableFileError, UserError, bullets
from vidjax.data import descriptors, groups, survey, twins
from vidjax.data.descriptors import Descriptor
from vidjax.data.examples import Dataset, Example, LeftOut

log = logging.getLogger(__name__)

_NAME = f"descriptors-{descriptors.VERSION}"


@dataclasses.dataclass(frozen=True)
class Seen:
    """What one trained model has learnt from."""

    dataset: Dataset
    near_duplicates: int  # as in its config
    descriptors: Mapping[str, Descriptor] = dataclasses.field(default_factory=dict)  # by content
    tuned_on: frozenset[str] = frozenset()  # fingerprints of what its backbone was fine-tuned on


def save_descriptors(path: Path, dataset: Dataset) -> None:
    """Stores what the training examples look like, for when their files are gone."""
    if not dataset.near_duplicates:
        return
    used = _used(dataset)
    names = "\n".join(example.content for example in used).encode()
    arrays = {_NAME: survey.describe(used), "contents": np.frombuffer(names, np.uint8)}
    tensors.write(path, arrays)


def load_descriptors(path: Path) -> dict[str, Descriptor]:
    """Returns the stored descriptors by content; none, if this release cannot use any there."""
    if not path.exists():
        return {}
    try:
        arrays = safetensors.numpy.load(path.read_bytes())
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is damaged. Restore it, or delete it to do without.") from error
    if _NAME not in arrays:
        return {}
    return dict(zip(arrays["contents"].tobytes().decode().split("\n"), arrays[_NAME], strict=True))


def unseen(
    examples: Sequence[Example],
    models: Sequence[Seen],
    classes: Sequence[str],
    left_out: Sequence[LeftOut] = (),
) -> Dataset:
    """Returns, as a data set's test split, the surveyed examples that no model has learnt from.

    Its `dropped` has the others with the reason, and then `left_out`.
    """
    reasons: dict[str, str] = {}
    same_scene: set[str] = set()
    for seen in models:
        examples = _grouped_as(seen.dataset, examples)
        reasons = _known_by_name(examples, seen) | reasons
        new = [example for example in examples if example.id not in reasons]
        related, alike = _known_by_content(new, seen)
        reasons |= related
        same_scene.update(alike)
    dropped = [LeftOut(e.name, reasons[e.id]) for e in examples if e.id in reasons] + list(left_out)
    fair = [dataclasses.replace(e, split="test") for e in examples if e.id not in reasons]
    if not fair:
        raise UserError(f"Nothing is left to score:{bullets(dropped)}")
    if dropped:
        log.warning("Left out:%s", bullets(dropped))
    return Dataset(list(classes), fair, [], dropped, same_scene=sorted(same_scene - set(reasons)))


def _used(dataset: Dataset) -> list[Example]:
    return [example for example in dataset.examples if example.split != "test"]


def _grouped_as(dataset: Dataset, examples: Sequence[Example]) -> list[Example]:
    """Reads groups from names if training did, since a few new names show no such pattern."""
    if groups.BY_FIRST_PART not in dataset.grouped_by:
        return list(examples)
    return [dataclasses.replace(e, group=e.group or groups.first_part(e)) for e in examples]


def _known_by_name(examples: Sequence[Example], seen: Seen) -> dict[str, str]:
    """Returns, by id, a reason for each example whose file or group the model has learnt from."""
    files = {example.digest: example for example in _used(seen.dataset)}
    used_groups = {example.group for example in _used(seen.dataset) if example.group}
    reasons = {}
    for example in examples:
        if example.digest in files:
            same = files[example.digest]
            reasons[example.id] = f"the run trained on it, as {same.id} in {same.split}"
        elif example.group in used_groups:
            reasons[example.id] = f"the run trained on its group, {example.group}"
        elif example.fingerprints & seen.tuned_on:
            reasons[example.id] = "the backbone was fine-tuned on it or its group"
    return reasons


def _known_by_content(examples: Sequence[Example], seen: Seen) -> tuple[dict[str, str], list[str]]:
    """Returns a reason for each relative of a training example, and the ids of mere look-alikes."""
    if not examples or not seen.near_duplicates or seen.dataset.generated:
        return {}, []
    used, described = _described(seen)
    related, alike = twins.among(
        examples, survey.describe(examples), used, described, seen.near_duplicates
    )
    # The run's own test split passed this check when it was made.
    tested = {example.content for example in seen.dataset.split("test")}
    reasons = {}
    for example in examples:
        if example.id in related and example.content not in tested:
            twin = related[example.id]
            kind = "still" if twin.is_still else "clip"
            reasons[example.id] = (
                f"the run trained on a nearly identical {kind}, {twin.id} in {twin.split}"
            )
    return reasons, alike


def _described(seen: Seen) -> tuple[list[Example], list[Descriptor]]:
    """Returns the training examples whose looks are stored, cached or can be read again."""
    used, described = [], []
    for example in _used(seen.dataset):
        descriptor = seen.descriptors.get(example.content)
        try:
            described.append(survey.describe([example])[0] if descriptor is None else descriptor)
        except UnreadableFileError:
            continue
        used.append(example)
    lost = len(_used(seen.dataset)) - len(used)
    if lost:
        log.warning(
            "%d of the run's training files have moved or changed, and the run has no record of "
            "their looks. Only exact copies of them can be left out.",
            lost,
        )
    return used, described
