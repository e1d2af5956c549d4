"""Telling from their names which pictures of a folder are its frames, and in what order."""

import collections
import os
import re
from collections.abc import Sequence

# What lies beside frames without being any: other signals of the same moments, and previews.
_SURELY_FLOW = re.compile(r"(.*[\W_])?flow[\W_]?[xyuv][\W_]?\d+")
_FLOW = re.compile(rf"{_SURELY_FLOW.pattern}|[xyuv]_\d+|.*\d_?[xy]")
_OTHER_SIGNAL = re.compile(
    r"(?<![a-z])((opt(ical)?)?flow|depth|disp(arity)?|masks?|seg|labels?|gt|thumb(nail)?s?|preview)(?![a-z])"
)
_NUMBER = re.compile(r"\d+")
_SECONDS = re.compile(r"\D*(\d+\.\d+)\D*")


def series(names: Sequence[str]) -> list[list[str]]:
    """Returns the runs of pictures whose names differ only in their numbers, longest first.

    Runs of optical flow, depth, masks and thumbnails count only where there is no other. A folder
    of frames has one run, and a folder of pictures that are mostly not numbered has none.
    """
    by_pattern = collections.defaultdict(list)
    for name in names:
        if _NUMBER.search(stem := _stem(name)):
            by_pattern[_NUMBER.sub("0", stem)].append(name)
    longest = max(map(len, by_pattern.values()), default=0)
    runs = {pattern: run for pattern, run in by_pattern.items() if len(run) >= min(longest, 2)}
    if 2 * sum(map(len, runs.values())) < len(names) or (longest == 1 and len(runs) > 1):
        return []
    plain = [run for pattern, run in runs.items() if not _is_other_signal(pattern)]
    apart = [part for run in plain or runs.values() for part in _by_suffix_if_doubled(run)]
    return sorted(apart, key=len, reverse=True)


def in_order(names: Sequence[str]) -> list[str]:
    """Sorts by the numbers in the names, so that 2 comes before 10, and 0.25 before 0.5."""
    decimals = [_SECONDS.fullmatch(_stem(name)) for name in names]
    seconds = {float(m[1]): name for m, name in zip(decimals, names, strict=True) if m}
    if len(seconds) == len(names):  # Where 1.1 and 1.10 both occur, they are counts.
        return [seconds[time] for time in sorted(seconds)]
    return sorted(names, key=_by_numbers)


def is_flow(name: str) -> bool:
    """Returns whether a picture is named as the tools that compute optical flow name theirs."""
    stem = _stem(name)
    return bool(_SURELY_FLOW.fullmatch(stem))


def _is_other_signal(pattern: str) -> bool:
    return bool(_FLOW.fullmatch(pattern) or _OTHER_SIGNAL.search(pattern))


def _by_suffix_if_doubled(run: list[str]) -> list[list[str]]:
    """Makes two runs of 1.jpg, 1.png, 2.jpg and 2.png, which show each moment twice."""
    if len(set(map(_stem, run))) == len(run):
        return [run]
    by_suffix = collections.defaultdict(list)
    for name in run:
        by_suffix[os.path.splitext(name)[1]].append(name)
    return list(by_suffix.values())


def _stem(name: str) -> str:
    return name.rpartition(".")[0].casefold()


def _by_numbers(name: str) -> tuple[list[str], str]:
    return [part.rjust(30, "0") if part.isdecimal() else part for part in _parts(name)], name


def _parts(name: str) -> list[str]:
    return re.split(r"(\d+)", _stem(name))
