"""A digest of a plugin's code, which belongs to the identity of a run and of its features."""

import dataclasses
import functools
import inspect
import sysconfig
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from vidjax.base import cache

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def digest(plugin: Any) -> str:
    """Returns a name that changes with the code of a class or function; "" for vidjax's own.

    It covers the user's functions, classes, modules and constants that the code refers to. So the
    rest of its file can change, as can lines that hold only a comment.
    """
    while isinstance(plugin, functools.partial) and _package(plugin.func) == "vidjax":
        plugin = plugin.func
    package = _package(getattr(plugin, "func", plugin))
    if package == "vidjax":
        return ""
    return cache.key(list(_Walk(package).describe(plugin)))


def _package(definition: Any) -> str:
    is_module = isinstance(definition, ModuleType)
    module = definition.__name__ if is_module else getattr(definition, "__module__", None)
    return (module or "").partition(".")[0]


@dataclasses.dataclass
class _Walk:
    package: str  # the plugin's own, which is followed even if it is installed
    seen: set[int] = dataclasses.field(default_factory=set)

    def describe(self, value: Any) -> Iterator[str]:
        """Yields text for a value, and for all that it refers to."""
        if isinstance(value, bool | int | float | str | bytes | None):
            yield repr(value)
        elif isinstance(value, list | tuple):
            for item in value:
                yield from self.describe(item)
        elif isinstance(value, dict):
            yield from self.describe(list(value.items()))
        elif isinstance(value, functools.partial):
            yield from self.describe([value.func, value.args, value.keywords])
        elif isinstance(value, property):
            yield from self.describe(value.fget)
        elif isinstance(value, type | FunctionType | ModuleType):
            yield from self._definition(value)
        elif hasattr(value, "__wrapped__"):  # a static method, or a function under jax.jit
            yield from self.describe(value.__wrapped__)
        elif hasattr(value, "__array__"):
            yield repr(np.asarray(value).tolist())
        elif dataclasses.is_dataclass(value):
            yield from self.describe([type(value), vars(value)])

    def _definition(self, definition: type | FunctionType | ModuleType) -> Iterator[str]:
        if id(definition) in self.seen or not self._is_users(definition):
            return
        self.seen.add(id(definition))
        if isinstance(definition, type):
            yield from self.describe([definition.__bases__, _members(definition)])
            return
        yield _source(definition)
        if isinstance(definition, FunctionType):
            scope = definition.__globals__
            used = [scope[name] for name in _names(definition.__code__) if name in scope]
            enclosed = [cell.cell_contents for cell in definition.__closure__ or ()]
            yield from self.describe([used, enclosed, definition.__defaults__])

    def _is_users(self, definition: Any) -> bool:
        package = _package(definition)
        if package in (self.package, "vidjax"):
            return package == self.package
        file = getattr(inspect.getmodule(definition), "__file__", None)
        return file is not None and not file.startswith(_INSTALLED)


def _members(kind: type) -> dict[str, Any]:
    """Returns what the author wrote in a class, without what Python or Flax has added."""

    def is_written(name: str, member: Any) -> bool:
        if name.startswith("__"):
            return isinstance(member, FunctionType) and not dataclasses.is_dataclass(kind)
        return not name.startswith(("_pytree", "_abc"))

    return {name: member for name, member in vars(kind).items() if is_written(name, member)}


def _names(code: CodeType) -> list[str]:
    inner = [name for part in code.co_consts if isinstance(part, CodeType) for name in _names(part)]
    return sorted({*code.co_names, *inner})


def _source(definition: FunctionType | ModuleType) -> str:
    try:
        lines = inspect.getsource(definition).splitlines()
    except (OSError, TypeError):  # It was typed at a prompt, so only its bytecode is left.
        code = getattr(definition, "__code__", None)
        if code is None:
            return ""
        constants = [part for part in code.co_consts if not isinstance(part, CodeType)]
        return repr([code.co_code, code.co_names, constants])
    return "\n".join(line.rstrip() for line in lines if line.strip()[:1] not in ("", "#"))
