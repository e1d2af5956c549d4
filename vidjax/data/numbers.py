"""Reading a column of numbers as people and spreadsheets write them."""

import collections
import math
import re
from collections.abc import Collection, Mapping

from vidjax.base.errors import UserError

_WITH_UNIT = re.compile(
    r"(?P<sign>[-+]?)(?P<currency>[$€£¥₹]?) ?(?P<number>[-+]?[\d.,' ]*\d\.?(?:[eE][-+]?\d+)?)"
    r" ?(?P<unit>(?:[^\d\s.,:;+/-][^\d\s]*[23]?)?)"
)
_MOST = 0.8
_PLAIN_SIGNS = str.maketrans(
    "\N{MINUS SIGN}\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}\uff0d\uff0e\uff0c", "--'-.,"
)


def is_number(text: str) -> bool:
    """Returns whether a text is a number in any of the usual ways of writing one."""
    return _match(text) is not None


def are_mostly_numbers(texts: Collection[str]) -> bool:
    """Returns whether most are numbers in one unit, unlike 1_walk and 2_run. A few may be "n/a"."""
    units = collections.Counter(_unit(match) for match in map(_match, texts) if match)
    return max(units.values(), default=0) >= _MOST * len(texts)


def read(cells: Mapping[str, str]) -> tuple[dict[str, float], str]:
    """Returns the number that each text stands for, and the unit that they share, if any.

    `cells` has the distinct texts of a column, each with where it stands. The column as a whole
    decides between decimal points and decimal commas.
    """
    digits: dict[str, str] = {}
    units: dict[str, str] = {}  # each with a text that has it
    for text, where in cells.items():
        match = _match(text)
        if not match:
            raise UserError(
                f"{where}: the label {text!r} is not a number, which data.task=number needs. "
                "If the numbers are in another column, pass --config.data.columns=label=NAME."
            )
        digits[text] = _digits(match)
        units.setdefault(_unit(match), text)
    if len(units) > 1:
        first, second, *_ = units.values()
        raise UserError(
            f"{cells[second]}: the labels {first!r} and {second!r} are not in one unit. "
            "Write all the numbers alike."
        )
    with_points = {text: _parse(number, ".", ",") for text, number in digits.items()}
    with_commas = {text: _parse(number, ",", ".") for text, number in digits.items()}
    return _one_reading(with_points, with_commas, cells), next(iter(units), "")


def _match(text: str) -> re.Match[str] | None:
    plain = " ".join(text.translate(_PLAIN_SIGNS).split()).lstrip("'")
    match = _WITH_UNIT.fullmatch(re.sub(r"^\((.+)\)$", r"-\1", plain))  # Accountants write (5).
    if match and any(math.isfinite(_parse(_digits(match), *marks)) for marks in (".,", ",.")):
        return match
    return None


def _unit(match: re.Match[str]) -> str:
    return match["currency"] + match["unit"]


def _digits(match: re.Match[str]) -> str:
    return match["sign"] + match["number"]


def _parse(text: str, decimal: str, thousands: str) -> float:
    """Returns NaN for a text that is no number with these marks."""
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands}' ]\d{{2,3}})*[{thousands}' ]\d{{3}}"
    if not re.fullmatch(rf"[-+]?(?:\d*|{grouped})(?:[{decimal}]\d*)?(?:[eE][-+]?\d+)?", text):
        return math.nan
    number = float(re.sub(rf"[{thousands}' ]", "", text).replace(decimal, "."))
    return number if math.isfinite(number) else math.nan


def _one_reading(
    with_points: dict[str, float], with_commas: dict[str, float], cells: Mapping[str, str]
) -> dict[str, float]:
    needs_comma = [text for text, number in with_points.items() if math.isnan(number)]
    needs_point = [text for text, number in with_commas.items() if math.isnan(number)]
    if needs_comma and needs_point:
        raise UserError(
            f"{cells[needs_comma[0]]}: the label {needs_comma[0]!r} has a decimal comma, but "
            f"{needs_point[0]!r} has a decimal point. Write all the numbers alike."
        )
    if needs_comma or needs_point:
        return with_commas if needs_comma else with_points

    unclear = [text for text in cells if with_points[text] != with_commas[text]]
    if not unclear:
        return with_points
    # A point is a decimal point, unless 1.250 stands beside whole numbers such as 980.
    largest_clear = max((abs(with_points[text]) for text in cells.keys() - unclear), default=0)
    is_dwarfed = largest_clear > 10 * min(abs(with_points[text]) for text in unclear)
    text = next((text for text in unclear if "," in text), unclear[0])
    if "," in text or is_dwarfed:
        raise UserError(
            f"{cells[text]}: the label {text!r} could be {with_points[text]:g} or "
            f"{with_commas[text]:g}. Write the numbers with a decimal point and no mark for "
            "thousands, or give one of them a fourth decimal."
        )
    return with_points
