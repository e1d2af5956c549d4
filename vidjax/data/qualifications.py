"""What a reader must know beside a score."""

from collections.abc import Sequence

from vidjax.data import groups
from vidjax.data.examples import Dataset, Example


def are_independent(dataset: Dataset, examples: Sequence[Example]) -> bool:
    """Returns whether the groups of these examples are known, and so may be called independent."""
    if dataset.leaky:
        return False
    return dataset.generated or all(groups.is_given(example.group) for example in examples)


def qualifications(dataset: Dataset, examples: Sequence[Example]) -> list[str]:
    """Returns the sentences that qualify a score on some of a data set's examples."""
    sentences = []
    if dataset.leaky:
        sentences.append("This split is leaky: test videos have twins in training.")
    elif not are_independent(dataset, examples):
        sentences.append(_assumption(examples))

    same_scene = set(dataset.same_scene).intersection(example.id for example in examples)
    if same_scene:
        sentences.append(
            f"{len(same_scene)} of the {len(examples)} scored examples look much like training "
            "examples, as those of one fixed camera do, so the score says little about other "
            "places."
        )

    unscored = _missing_classes(dataset, examples)
    if unscored:
        kind = "test" if all(example.split == "test" for example in examples) else "scored"
        sentences.append(f"There is no {kind} example of {unscored}, which the score leaves out.")
    validation = dataset.split("validation")
    unvalidated = _missing_classes(dataset, validation)
    if validation and unvalidated and list(examples) != validation:
        sentences.append(
            f"There is no validation example of {unvalidated}, so the model was chosen and "
            "calibrated without any."
        )
    return sentences


def _assumption(examples: Sequence[Example]) -> str:
    ungrouped = sum(not groups.is_given(example.group) for example in examples)
    noun = "stills" if all(example.is_still for example in examples) else "clips"
    lack = "The data gives no groups"
    if ungrouped < len(examples):
        lack += f" for {ungrouped} of the {len(examples)} scored examples"
    return (
        f"{lack}, so the score assumes unrelated {noun}. It is too high if one person, place or "
        "session is on both sides of the split."
    )


def _missing_classes(dataset: Dataset, examples: Sequence[Example]) -> str:
    present = {label for example in examples for label in example.labels}
    return ", ".join(name for name in dataset.classes if name not in present)
