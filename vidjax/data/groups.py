"""Finding groups, such as people or takes, in the names of files, and saying which are in use."""

import collections
import dataclasses
import re
import textwrap
from collections.abc import Sequence

from vidjax.base.errors import UserError
from vidjax.data.examples import SPLIT_WORDS, Example, Listing, composed, natural
from vidjax.video import files

BY_FIRST_PART = "the first part of the file names"
# The groups that vidjax makes of examples that look alike have names of this form.
_BY_CONTENT = re.compile(r"like [0-9a-f]{12}")

# UCF101 numbers its groups within each class. Elsewhere, g07 may be one person in many classes.
_NUMBERED_GROUP = re.compile(r"^(v_.+_g\d+)_c\d+|_(g\d+)(?:_|$)", re.IGNORECASE)
_DATE = r"(?:19|20)\d\d[-_.]?(?:0[1-9]|1[0-2])[-_.]?[0-3]\d"
_NUMBERED_SOURCE = r"(?:sub|subj|subject|person|patient|participant|actor|session|site)[-_ ]?\d+"
_FIRST_PART = re.compile(rf"({_DATE}|{_NUMBERED_SOURCE}|[^-_. ]+)[-_. ]+[^-_. ]")
# A number, alone or after one of these words, may count the files of each class or name a source.
_COUNTER = re.compile(r"(?:v|vid|video|movie|take|rec|recording)?\d+")
# What cameras and tools call their files, whoever is in them.
_COMMON_WORDS = """aug capture chunk clip copy cut dji dsc dscf dscn example file flip frame gopr
image img mov movie mvi orig original output part photo pic picture piece pxl rec recording sample
screen screenshot seg segment shot take trim untitled v vid video vlcsnap whatsapp win""".split()
_LEAST_GROUPS, _LEAST_RECURRING, _LARGEST_GROUP = 3, 1 / 2, 2 / 3
_WIDTH = 60  # characters, of the names of groups in a message


def with_groups(listing: Listing, pattern: str, strict: bool = True) -> Listing:
    """Gives examples that have no group the one that `pattern` finds in their file's name."""
    if not pattern:
        return listing
    if pattern != "auto":
        names = [_captured(re.compile(pattern), example) for example in listing.examples]
        for example, name in zip(listing.examples, names, strict=True):
            if strict and not name and not example.group:
                raise UserError(
                    f"data.group_pattern {pattern!r} does not match the name of {example.path}."
                )
        return _filled(listing, names, f"the pattern {pattern} in the file names")
    if all(example.group for example in listing.examples):
        return listing
    names = [_captured(_NUMBERED_GROUP, example) for example in listing.examples]
    listing = _filled(listing, names, "numbers such as _g08 in the file names")
    if _first_parts_are_groups([example for example in listing.examples if not example.group]):
        return _filled(listing, list(map(first_part, listing.examples)), BY_FIRST_PART)
    return listing


def _stem(example: Example) -> str:
    return composed(files.stem(example.path))


def _captured(regex: re.Pattern[str], example: Example) -> str:
    match = regex.search(_stem(example))
    return match[match.lastindex or 0].casefold() if match else ""


def _filled(listing: Listing, names: Sequence[str], source: str) -> Listing:
    """Returns the listing with these groups for the examples that have none."""
    examples = [
        dataclasses.replace(example, group=name) if name and not example.group else example
        for example, name in zip(listing.examples, names, strict=True)
    ]
    if examples == listing.examples:
        return listing
    grouped_by = f"{listing.grouped_by} and {source}" if listing.grouped_by else source
    return dataclasses.replace(listing, examples=examples, grouped_by=grouped_by)


def first_part(example: Example) -> str:
    """Returns the start of a file's name, unless it names the class, the split or nothing."""
    match = _FIRST_PART.match(_stem(example).casefold())
    if not match:
        return ""
    part = match[1]
    word = part.rstrip("0123456789")
    class_words = re.split(r"[\W_]+", example.label.casefold())
    names_class = not {part, word}.isdisjoint(filter(None, class_words))
    names_nothing = word in SPLIT_WORDS or (word in _COMMON_WORDS and not _COUNTER.fullmatch(part))
    return "" if names_class or names_nothing else part


def _first_parts_are_groups(examples: Sequence[Example]) -> bool:
    """Returns whether most names start with one of several parts that recur across classes."""
    labels = collections.defaultdict(list)
    for example in examples:
        labels[first_part(example)].append(example.label)
    labels.pop("", None)
    # One source often has one number throughout, as a patient has an age.
    are_numbers = all(example.is_plain_number for example in examples)
    sizes = [
        len(own)
        for part, own in labels.items()
        if (len(own) > 1 if are_numbers else _recurs(part, own))
    ]
    return (
        len(sizes) >= _LEAST_GROUPS
        and sum(sizes) >= _LEAST_RECURRING * len(examples)
        and max(sizes) <= _LARGEST_GROUP * len(examples)
    )


def _recurs(part: str, labels: Sequence[str]) -> bool:
    classes = len(set(labels))
    if _COUNTER.fullmatch(part) and not re.fullmatch(_DATE, part):
        # A number that only counts the files of each class comes once in each.
        return 1 < classes < len(labels)
    return classes > 1


def by_content(examples: Sequence[Example]) -> str:
    """Returns a name for the group of some examples that look alike."""
    return f"like {min(example.content for example in examples)[:12]}"


def is_given(group: str) -> bool:
    """Returns whether a group comes from the data, and not from comparing pictures."""
    return bool(group) and not _BY_CONTENT.fullmatch(group)


def describe(examples: Sequence[Example], grouped_by: str) -> str:
    """Returns sentences that say which groups the examples have, and where those came from."""
    given = sorted({e.group for e in examples if is_given(e.group)}, key=natural)
    alike = [e.group for e in examples if e.group and not is_given(e.group)]
    if given:
        shown = textwrap.shorten(", ".join(given[:_WIDTH]), _WIDTH, placeholder=" ...")
        source = grouped_by or "the data"
        sentences = [f"Groups come from {source} ({len(given)}: {shown})."]
    else:
        sentences = ["The data gives no groups."]
    if alike:
        count = len(set(alike))
        kept_in = "one group" if count == 1 else f"{count} groups"
        sentences.append(f"{len(alike)} examples that look related are kept in {kept_in}.")
    return " ".join(sentences)
