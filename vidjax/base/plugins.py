"""Loading Python files by name: configs, builders, and users' backbones and heads."""

import importlib.util
import linecache
import os
import sys
from pathlib import Path
from types import ModuleType

from vidjax.base import cache, package, storage
from vidjax.base.errors import UserError


def bundled(folder: str) -> dict[str, Path]:
    """Returns the files of `configs` or `data_builders`, which a wheel has inside the package."""
    in_wheel = package.FOLDER / folder
    home = in_wheel if in_wheel.is_dir() else package.FOLDER.parent / folder
    return {file.stem: file for file in sorted(home.glob("[a-z]*.py"))}


def locate(name: str, folder: str) -> Path:
    """Returns the bundled file of that name, or else the file at that path."""
    files = bundled(folder)
    if name in files:
        return files[name]
    path = Path(name).expanduser()
    if path.is_file() and path.suffix == ".py":
        return path.absolute()
    raise UserError(f"{name} is neither a Python file nor one of the {folder}: {', '.join(files)}.")


def load(path: Path) -> ModuleType:
    """Runs a Python file, once for each version of it, and returns it as a module."""
    name = f"vidjax_plugin_{cache.key(str(path.absolute()), path.read_bytes().hex())}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        linecache.checkcache(str(path))  # A plugin's digest is of the source that it was run from.
        try:
            # Not the import system's loader, whose bytecode cache misses an edit within a second.
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def trust(path: Path) -> None:
    """Notes in the cache that this user has run a file, as it is now."""
    storage.write_text(_note_of_trust(path), "")


def trusted_copy(path: Path) -> Path | None:
    """Returns the file that a run names, if the user and not just that run vouches for it.

    That is a plugin of the same name in $VIDJAX_PLUGINS, or a file that `trust` has noted.
    """
    for plugin in _from_environment():
        if plugin.name == path.name:
            return plugin
    return path if path.is_file() and _note_of_trust(path).exists() else None


def _note_of_trust(path: Path) -> Path:
    return cache.root() / "trusted" / cache.key(cache.file_digest(path))


def load_from_environment() -> None:
    """Runs the files named in $VIDJAX_PLUGINS, which register backbones, heads and tasks."""
    for path in _from_environment():
        if not (path.suffix == ".py" and path.is_file()):
            raise UserError(f"VIDJAX_PLUGINS names {path}, which is not a Python file.")
        load(path)


def _from_environment() -> list[Path]:
    return [Path(name) for name in os.environ.get("VIDJAX_PLUGINS", "").split(os.pathsep) if name]
