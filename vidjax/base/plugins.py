"""Loading Python files by name: configs, builders, and users' backbones and heads."""

import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType

from vidjax.base import cache
from vidjax.base.errors import UserError


def bundled(folder: str) -> dict[str, Path]:
    """Returns the files of `configs` or `data_builders`, which a wheel has inside the package."""
    package = Path(__file__).parents[1]
    home = package / folder if (package / folder).is_dir() else package.parent / folder
    return {file.stem: file for file in sorted(home.glob("[a-z]*.py"))}


def locate(name: str, folder: str) -> Path:
    """Returns the bundled file of that name, or else the file at that path."""
    files = bundled(folder)
    if name in files:
        return files[name]
    if (path := Path(name).expanduser()).is_file() and path.suffix == ".py":
        return path.absolute()
    raise UserError(f"{name} is neither a Python file nor one of the {folder}: {', '.join(files)}.")


def load(path: Path) -> ModuleType:
    """Runs a Python file, once for each version of it, and returns it as a module."""
    name = f"vidjax_plugin_{cache.key(str(path.absolute()), path.read_bytes().hex())}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            # Not the import system's loader, whose bytecode cache misses an edit within a second.
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def load_from_environment() -> None:
    """Runs the files named in $VIDJAX_PLUGINS, which register backbones and heads."""
    for name in filter(None, os.environ.get("VIDJAX_PLUGINS", "").split(os.pathsep)):
        if not (name.endswith(".py") and os.path.isfile(name)):
            raise UserError(f"VIDJAX_PLUGINS names {name}, which is not a Python file.")
        load(Path(name))
