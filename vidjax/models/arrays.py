"""A module as a flat dictionary of arrays, which is what optimizers and checkpoints work on.

Flat dictionaries also pass through `jax.jit` faster: walking a nested state takes milliseconds.
"""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import jax
from flax import nnx

Module = TypeVar("Module", bound=nnx.Module)
Arrays = dict[str, Any]  # by names such as "head-classify-kernel"

BACKBONE = "backbone-"  # how the names of a VideoModel's backbone begin


@dataclasses.dataclass(frozen=True, eq=False)
class Skeleton(Generic[Module]):
    """A module without its arrays."""

    graph: nnx.GraphDef[Module]
    structure: Any
    names: tuple[str, ...]

    def fill(self, arrays: Mapping[str, Any]) -> Module:
        leaves = [arrays[name] for name in self.names]
        return nnx.merge(self.graph, jax.tree.unflatten(self.structure, leaves))


def split(module: Module) -> tuple[Skeleton[Module], Arrays]:
    graph, state = nnx.split(module)
    arrays = flatten(state)
    return Skeleton(graph, jax.tree.structure(state), tuple(arrays)), arrays


def replaced(module: Module, changes: Mapping[str, Any]) -> Module:
    """Returns a copy of a module with some of its arrays changed."""
    skeleton, arrays = split(module)
    return skeleton.fill(arrays | dict(changes))


def flatten(tree: Any) -> Arrays:
    """Returns the arrays of any tree, each named after its path."""
    return {
        jax.tree_util.keystr(path, simple=True, separator="-").removesuffix("-value"): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def name_of(path: Iterable[Any]) -> str:
    return "-".join(map(str, path))


def parameter_names(module: nnx.Module, parts: Sequence[Any]) -> set[str]:
    """Returns the names, within `module`, of the parameters of some of its parts."""
    inside = {id(node) for _, node in nnx.iter_graph(list(parts))}
    return {
        name_of(path)
        for path, node in nnx.iter_graph(module)
        if isinstance(node, nnx.Param) and id(node) in inside
    }
