"""A data set that is given from Python, as a list of examples."""

import collections
import dataclasses
import math
import os
from collections.abc import Iterable

from ml_collections import ConfigDict

from vidjax.base.errors import UserError, check_number, check_type
from vidjax.data.builder import VideoBuilder
from vidjax.data.examples import SPLIT_WORDS, Example, Listing, check_labels


def builder_of(examples: Iterable[Example]) -> type[VideoBuilder]:
    """Returns a builder that lists these examples."""
    given = checked(examples)

    class Given(VideoBuilder):
        @classmethod
        def list_examples(cls, data: ConfigDict) -> Listing:
            if data.path:
                raise UserError("Give either data.path or examples, not both.")
            return Listing(given, grouped_by="the examples' own groups")

    return Given


def checked(examples: Iterable[Example]) -> list[Example]:
    """Returns the examples with absolute paths and an id each, or names what is wrong with one."""
    check_type("examples", examples, Iterable)
    found = list(map(_completed, examples))
    if not found:
        raise UserError("There are no examples.")
    name, count = collections.Counter(example.id for example in found).most_common(1)[0]
    if count > 1:
        raise UserError(f"{count} examples have the id {name!r}. Each needs its own.")
    check_labels({label for example in found for label in example.labels}, "The list of examples")
    return found


def _completed(example: Example) -> Example:
    check_type("An example", example, Example)
    check_type("An example's path", example.path, str)
    for field in ("id", "label", "group", "split"):
        check_type(f"The {field} of {example.path}", getattr(example, field), str)
    check_number(f"The start of {example.path}", example.start, 0)
    check_number(f"The end of {example.path}", example.end, example.start)
    check_number(f"The value of {example.path}", example.value, -math.inf)
    check_type(f"The tags of {example.path}", example.tags, tuple, type(None))
    for tag in example.tags or ():
        check_type(f"A tag of {example.path}", tag, str)
    if not example.path or not example.is_labelled:
        raise UserError(
            f"Each example needs a path and a label, or else tags or a value, unlike {example}."
        )
    if example.split and example.split.casefold() not in SPLIT_WORDS:
        raise UserError(f"{example.path}: the split is {example.split!r}, not train, val or test.")
    name = example.path
    if (example.start, example.end) != (0, None):
        name += f"@{example.start}-{'' if example.end is None else example.end}"
    return dataclasses.replace(
        example,
        id=example.id or name,
        path=os.path.abspath(os.path.expanduser(example.path)),
        split=SPLIT_WORDS.get(example.split.casefold(), ""),
    )
