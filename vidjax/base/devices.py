"""This machine's NVIDIA cards, and whether JAX can use them.

Only the standard library is needed here: a sweep asks without starting JAX, and the Makefile asks
before anything is installed.
"""

import importlib.util
import os
import re
import shutil
import subprocess
from typing import NamedTuple

from vidjax.base.errors import UserError

# The oldest driver and the oldest compute capability that each version of CUDA supports.
_OLDEST = {13: (580, 7.5), 12: (525, 5.2)}
_CARD_ROW = re.compile(r"^(.+), (\d+)\.[\d.]+, (\d+\.\d+)$", re.MULTILINE)


class Card(NamedTuple):
    name: str
    driver: int  # its major version
    compute_capability: float


def nvidia_cards() -> list[Card]:
    """Returns the cards that the driver lists, whatever CUDA_VISIBLE_DEVICES says."""
    rows = _CARD_ROW.findall(_query("name,driver_version,compute_cap"))
    return [Card(name, int(driver), float(capability)) for name, driver, capability in rows]


def visible_cards() -> list[str]:
    """Returns a name for each card that this process may use, which no other card has."""
    if _is_cpu_chosen():
        return []
    # A job's step may be shown only its own cards, which are then numbered from 0.
    uuids = _query("uuid").split()
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is None:
        return uuids
    by_number = {str(number): uuid for number, uuid in enumerate(uuids)}
    names = [name.strip() for name in chosen.split(",") if name.strip()]
    return [by_number.get(name, name) for name in names]


def cuda_extra() -> str:
    """Returns the extra of vidjax that suits the cards and their driver, or "" if none does."""
    versions = _usable_cuda_versions(nvidia_cards())
    return f"cuda{versions[0]}" if versions else ""


def check_gpu_support() -> None:
    """Raises if there is an NVIDIA card that JAX cannot use, unless the CPU was asked for."""
    if _is_cpu_chosen():
        return
    cards = nvidia_cards()
    versions = _usable_cuda_versions(cards)
    if not cards or any(_has_plugin(version) for version in versions):
        return
    if versions:
        problem = f"JAX has no CUDA plugin for it and its driver ({cards[0].driver})"
        remedy = f"In vidjax's checkout, run `pip install '.[cuda{versions[0]}]'`."
    else:
        driver, capability = _OLDEST[min(_OLDEST)]
        problem = f"it or its driver ({cards[0].driver}) is too old for JAX"
        remedy = f"That needs driver {driver} and compute capability {capability}, or later."
    raise UserError(
        f"This machine has a GPU ({cards[0].name}), but {problem}, so all work would run on the "
        f"CPU. {remedy} To use the CPU on purpose, set JAX_PLATFORMS=cpu."
    )


def _query(fields: str) -> str:
    if not shutil.which("nvidia-smi"):
        return ""
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    listed = subprocess.run(command, capture_output=True, text=True, check=False)
    return listed.stdout if listed.returncode == 0 else ""


def _is_cpu_chosen() -> bool:
    first_platform = os.environ.get("JAX_PLATFORMS", "").split(",")[0]
    return first_platform == "cpu" or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")


def _usable_cuda_versions(cards: list[Card]) -> list[int]:
    """Returns those that support all the cards, the newest first."""
    if not cards:
        return []
    return [
        version
        for version, (driver, capability) in _OLDEST.items()
        if all(card.driver >= driver and card.compute_capability >= capability for card in cards)
    ]


def _has_plugin(cuda_version: int) -> bool:
    return importlib.util.find_spec(f"jax_cuda{cuda_version}_plugin") is not None
