"""What a run records of how and where it was started."""

import contextlib
import datetime
import importlib.metadata
import platform
import shlex
import subprocess
import sys
from typing import Any

import jax

from vidjax.base import package, parallel, storage

PACKAGES = "jax jaxlib flax optax orbax-checkpoint grain av pillow numpy"


def describe() -> dict[str, Any]:
    versions = {name: importlib.metadata.version(name) for name in PACKAGES.split()}
    return {
        "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "command": shlex.join(sys.orig_argv),
        "git_commit": _commit(),
        "versions": {
            "python": platform.python_version(),
            "vidjax": package.__version__,
            **versions,
        },
        "hardware": hardware(),
    }


def hardware() -> dict[str, Any]:
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "cores": parallel.cores(),
        "devices": [device.device_kind for device in jax.devices()],
        "hosts": jax.process_count(),
    }


def _commit() -> str | None:
    """Returns the commit of a checkout, marked if it has changes, or of an install from git."""
    checkout = package.FOLDER.parent
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        if (checkout / ".git").exists():
            command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
            done = subprocess.run(command, cwd=checkout, capture_output=True, check=True)
            return done.stdout.decode().strip()
    origin = next(checkout.glob("vidjax-*.dist-info/direct_url.json"), None)
    return storage.read_json(origin).get("vcs_info", {}).get("commit_id") if origin else None
