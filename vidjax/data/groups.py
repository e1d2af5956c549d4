"""Finding groups, such as people or takes, in the names of files."""

import dataclasses
import re
from pathlib import Path

from vidjax.base.errors import UserError
from vidjax.data.examples import Listing, composed

# UCF101 numbers its groups within each class. Elsewhere, g07 may be one person in many classes.
_AUTO_GROUP = re.compile(r"^(v_.+_g\d+)_c\d+|_(g\d+)(?:_|$)", re.IGNORECASE)


def with_groups(listing: Listing, pattern: str, strict: bool = True) -> Listing:
    """Gives examples that have no group the one that `pattern` finds in their file's name."""
    if not pattern:
        return listing
    regex = _AUTO_GROUP if pattern == "auto" else re.compile(pattern)
    examples = []
    for example in listing.examples:
        match = regex.search(composed(Path(example.path).stem))
        if strict and not match and not example.group and pattern != "auto":
            raise UserError(
                f"data.group_pattern {pattern!r} does not match the name of {example.path}."
            )
        group = (match[match.lastindex or 0]).casefold() if match else ""
        examples.append(dataclasses.replace(example, group=example.group or group))
    return dataclasses.replace(listing, examples=examples)
