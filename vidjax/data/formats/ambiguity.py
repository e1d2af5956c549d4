"""The error for data that can be read in more than one way."""

import shlex
import textwrap
from collections.abc import Mapping

from vidjax.base.errors import UserError, bullets

_WIDTH = 200  # characters, of a row in a message


class AmbiguousError(UserError):
    """Shows a row, and each reading that fits it with the setting that picks that reading."""

    @classmethod
    def of(cls, problem: str, row: str, settings: Mapping[str, str]) -> "AmbiguousError":
        """`settings` has for each reading a key with its value, such as "data.task=tags"."""
        choices = [
            f"{reading}: {shlex.quote(f'--config.{setting}')}"
            for reading, setting in settings.items()
        ]
        shown = textwrap.shorten(row, _WIDTH, placeholder=" ...")
        return cls(f"{problem}\n  {shown}\nSay which is meant:{bullets(choices, 60)}")


def columns(*entries: tuple[str, str]) -> str:
    """Returns the setting that gives these meanings to these columns."""
    return "data.columns=" + ",".join(
        f"{role or 'ignore'}={name.replace(',', '')}" for role, name in entries
    )
