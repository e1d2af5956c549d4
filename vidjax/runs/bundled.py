"""The runs that come with vidjax, which are opened by name."""

import logging
import os
from pathlib import Path

from vidjax.base import ownership, package

log = logging.getLogger(__name__)

FOLDERS = {"fabric": package.FOLDER / "cloth/fabric/run"}


def locate(run: str | Path) -> str | Path:
    """Returns the folder that a RUN argument means.

    A bare name means the bundled run, unless the working folder has a run of that name. A folder
    of that name that is no run, such as one of videos, makes no difference.
    """
    name = os.fspath(run) if isinstance(run, os.PathLike) else run
    if not isinstance(name, str) or name not in FOLDERS:
        return run
    if ownership.is_run(Path(name)):
        log.warning("Using your run ./%s. The bundled run of that name is %s", name, FOLDERS[name])
        return run
    return FOLDERS[name]
