"""From labels as they were read to targets: renamed, merged or dropped, then as tags or numbers."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence

from vidjax.base.errors import UserError, bullets
from vidjax.data import numbers
from vidjax.data.examples import Example, Listing, check_labels, find_class, normalize_label

_FEW_CLASSES = 10  # So many numbers, with several examples each, pass for the names of classes.
_SEVERAL = 3


def renamed(
    listing: Listing, task: str, rename: Sequence[str], drop: Sequence[str], strict: bool = False
) -> Listing:
    """Applies `data.rename` and `data.drop`. If `strict`, each must name a class of the data."""
    listing = _with_tags(listing) if task == "tags" else listing
    if not (rename or drop):
        return listing
    _refuse_for_bands(listing, "data.rename" if rename else "data.drop")
    classes = listing.classes
    if strict:
        rules = list(map(parse_rule, rename))
        for old, _ in rules:
            find_class(old, classes, "data.rename")
        for name in drop:
            find_class(str(name), classes + [new for _, new in rules], "data.drop")
    return relabelled(listing, new_names(classes, rename, drop))


def new_names(classes: Sequence[str], rename: Sequence[str], drop: Sequence[str]) -> dict[str, str]:
    """Returns the new name of each class that is kept. Every rule acts on the original names."""
    rules: dict[str, str] = {}
    for old, new in map(parse_rule, rename):
        if rules.setdefault(normalize_label(old), new) != new:
            raise UserError(f"data.rename gives {old!r} two new names.")
    # A class that others are merged into keeps its own spelling.
    spellings = {normalize_label(c): c for c in classes if normalize_label(c) not in rules}
    dropped = {normalize_label(str(name)) for name in drop}
    names = {}
    for old in classes:
        new = rules.get(normalize_label(old), old)
        if dropped.isdisjoint([normalize_label(old), normalize_label(new)]):
            names[old] = spellings.setdefault(normalize_label(new), new)
    return names


def parse_rule(rule: str) -> tuple[str, str]:
    """Returns the old and the new name in a rule such as "jog=run"."""
    old, _, new = (part.strip() for part in str(rule).rpartition("="))
    if not (old and new):
        raise UserError(
            f"data.rename takes rules such as jog=run,sprint=run, not {rule!r}. "
            "To leave a class out, name it in data.drop."
        )
    return old, new


def of_classes(listing: Listing, classes: Sequence[str]) -> Listing:
    """Applies `data.classes`: returns only these classes or tags, or all if none is named."""
    if not classes:
        return listing
    _refuse_for_bands(listing, "data.classes")
    known = listing.classes
    for name in classes:
        if name not in known:
            raise UserError(f"data.classes names {name!r}, but the data has:{bullets(known)}")
    return relabelled(listing, {name: name for name in classes})


def _refuse_for_bands(listing: Listing, key: str) -> None:
    if any(example.is_plain_number for example in listing.examples):
        raise UserError(f"{key} cannot be used: this data has numbers, and no classes.")
    if any(example.value is not None for example in listing.examples):
        raise UserError(f"{key} cannot be used: these classes are the bands of one scale.")


def _relabel(example: Example, names: Mapping[str, str]) -> Example | None:
    """A tag that has no new name is removed. An example whose class has none gives None."""
    if example.tags is not None:
        return dataclasses.replace(
            example, tags=tuple(names[t] for t in example.tags if t in names)
        )
    if example.label and example.label not in names:
        return None
    return dataclasses.replace(example, label=names.get(example.label, ""))


def relabelled(listing: Listing, names: Mapping[str, str]) -> Listing:
    """Returns the listing under the new `names` of its classes, without those that have none."""
    examples: dict[tuple[object, ...], Example] = {}
    for example in filter(None, (_relabel(example, names) for example in listing.examples)):
        # Two labels of one stretch may have become the same.
        span = example.path, example.start, example.end
        place = span if example.is_stretch else example.id
        examples.setdefault((place, example.label, example.split), example)
    if not examples:
        raise UserError("No example is left: every class of the data has been dropped.")
    order = dict.fromkeys(names[name] for name in listing.class_order if name in names)
    return dataclasses.replace(listing, examples=list(examples.values()), class_order=tuple(order))


def for_task(listing: Listing, task: str) -> Listing:
    """Gives the examples the targets that `data.task` asks for. With "", the data decides."""
    if not task:
        task = _implied_task(listing)
        if task == "class" and not (listing.generated or listing.class_order):
            _refuse_numbers_as_classes(listing)
            _refuse_tags_as_classes(listing)
    if task == "tags":
        return _with_tags(listing)
    if task == "number":
        return _with_numbers(listing)
    return _with_classes(listing) if task == "class" else listing


def _implied_task(listing: Listing) -> str:
    if listing.task != "class":
        return listing.task
    if any(example.tags is not None for example in listing.examples):
        return "tags"
    has_only_values = all(e.value is not None and not e.label for e in listing.examples)
    return "number" if listing.examples and has_only_values else "class"


def split_tags(label: str) -> tuple[str, ...]:
    """Returns the tags in a text such as "a; b"."""
    return tuple(filter(None, map(str.strip, label.split(";"))))


def _with_tags(listing: Listing) -> Listing:
    examples = [
        e if e.tags is not None else dataclasses.replace(e, tags=split_tags(e.label), value=None)
        for e in listing.examples
    ]
    listing = dataclasses.replace(listing, examples=examples, task="tags", task_settings={})
    check_labels(listing.classes, "The data")
    return listing


def _with_classes(listing: Listing) -> Listing:
    for example in listing.examples:
        if len(example.labels) != 1:
            raise UserError(
                f"data.task=class needs one label for each example, but {example.name} has "
                f"{len(example.labels) or 'none'}. Leave data.task out, or set it to tags."
            )
    if listing.task != "tags" and all(example.tags is None for example in listing.examples):
        return listing
    examples = [dataclasses.replace(example, tags=None) for example in listing.examples]
    return dataclasses.replace(listing, examples=examples, task="class")


def _with_numbers(listing: Listing) -> Listing:
    if "low" in listing.task_settings:  # Its builder gives a scale, and the classes are its bands.
        return listing
    values, unit = numbers.read({e.label: e.name for e in listing.examples if e.value is None})
    examples = [
        dataclasses.replace(
            e, label="", tags=None, value=values[e.label] if e.value is None else float(e.value)
        )
        for e in listing.examples
    ]
    settings = {"unit": unit} | listing.task_settings
    return dataclasses.replace(
        listing, examples=examples, class_order=(), task="number", task_settings=settings
    )


def _refuse_numbers_as_classes(listing: Listing) -> None:
    counts = collections.Counter(example.label for example in listing.examples)
    is_sparse = len(listing.examples) < 2 * len(counts)
    if len(counts) <= (_SEVERAL if is_sparse else _FEW_CLASSES):
        return
    if not numbers.are_mostly_numbers(counts) or _are_class_numbers(counts):
        return
    numeric = list(filter(numbers.is_number, counts))
    raise UserError(
        f"The labels of {len(listing.examples)} examples are {len(numeric)} different numbers, "
        f"such as {numeric[0]} and {numeric[-1]}. To estimate them, pass "
        "--config.data.task=number. If each is the name of a class, pass --config.data.task=class."
    )


def _are_class_numbers(counts: Mapping[str, int]) -> bool:
    """Class numbers count from 0 or 1 with few gaps, and each has several examples."""
    if not all(label.isdecimal() for label in counts) or min(counts.values()) < _SEVERAL:
        return False
    ids = sorted(map(int, counts))
    return ids[0] <= 1 and len(ids) >= 0.9 * ids[-1]


def _refuse_tags_as_classes(listing: Listing) -> None:
    """Raises if a label such as "a; b" is made of parts that other labels have too."""
    parts = {label: split_tags(label) for label in listing.classes}
    uses = collections.Counter(tag for tags in parts.values() for tag in set(tags))
    for label, tags in parts.items():
        if len(tags) > 1 and any(uses[tag] > 1 for tag in tags):
            raise UserError(
                f"The label {label!r} looks like {len(tags)} tags. If it is, pass "
                "--config.data.task=tags. If it names one class, pass --config.data.task=class."
            )
