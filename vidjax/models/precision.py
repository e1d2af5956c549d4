"""The number formats that a backbone computes in, and which of them the devices support."""

import contextlib
import functools
import logging
import re
from pathlib import Path

import jax

from vidjax.base.errors import UserError

log = logging.getLogger(__name__)

PRECISIONS = ("auto", "float32", "bfloat16")
_AMPERE = 8  # the first compute capability with bfloat16
_CPU_INFO = Path("/proc/cpuinfo")


def supports_bfloat16() -> bool:
    """Says whether every device can compute in it. A CPU can, though most emulate it."""
    return all(device.platform != "gpu" or _is_ampere_or_later(device) for device in jax.devices())


@functools.cache
def cpu_has_bfloat16() -> bool:
    """Says whether the CPU multiplies bfloat16 itself, as far as Linux tells."""
    return _CPU_INFO.exists() and b"avx512_bf16" in _CPU_INFO.read_bytes()


def fastest(suits_cpu: bool = False) -> str:
    """Returns what `auto` means for a pretrained backbone."""
    if jax.default_backend() == "cpu":
        return "bfloat16" if cpu_has_bfloat16() and suits_cpu else "float32"
    return "bfloat16" if supports_bfloat16() else "float32"


def check(asked: str, key: str) -> None:
    """Raises unless `asked` names a precision that the devices can compute in."""
    if asked not in PRECISIONS:
        raise UserError(f"{key} is one of {', '.join(PRECISIONS)}, not {asked!r}.")
    if asked == "bfloat16" and not supports_bfloat16():
        raise UserError(
            f"{key}=bfloat16 needs a GPU of the Ampere generation or later. Use auto or float32."
        )


def nearest_supported(recorded: str) -> str:
    """Returns the precision in which to compute the features of a run that recorded this one."""
    if recorded == "float32" or supports_bfloat16():
        return recorded
    log.warning(
        "This run was trained in bfloat16, which this GPU (%s) lacks. Its features are computed in "
        "float32 here, and differ a little.",
        jax.devices()[0].device_kind,
    )
    return "float32"


def products_in(dtype: str) -> contextlib.AbstractContextManager[None]:
    """Keeps a GPU from rounding the factors of float32 products to TF32's ten bits.

    It holds for what this thread traces within the block, and for the gradients of that.
    """
    if dtype == "float32":
        return jax.default_matmul_precision("float32")
    return contextlib.nullcontext()


def _is_ampere_or_later(device: jax.Device) -> bool:
    version = re.fullmatch(r"(\d+)\.\d+", getattr(device, "compute_capability", ""))
    return version is not None and int(version[1]) >= _AMPERE
