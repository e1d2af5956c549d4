"""Where each tensor of a checkpoint goes in a network, and how PyTorch lays it out."""

import dataclasses
import functools
from typing import Any, cast

import numpy as np
from flax import nnx

from vidjax.models.backbones import Backbone, BackboneSpec
from vidjax.models.backbones.spec import Tensors, abstract

_LEAF_NAMES = {
    "kernel": "weight",
    "scale": "weight",
    "embedding": "weight",
    "bias": "bias",
    "mean": "running_mean",
    "var": "running_var",
}
# A kernel's axes, by its rank.
_FROM_PYTORCH = {5: (2, 3, 4, 1, 0), 4: (2, 3, 1, 0), 3: (2, 1, 0), 2: (1, 0)}


def shapes(spec: BackboneSpec) -> dict[str, tuple[int, ...]]:
    """Returns the shape of each tensor that a checkpoint must hold."""
    return {name: slot.pytorch_shape for name, slot in _skeleton(spec)[1].items()}


def filled(spec: BackboneSpec, tensors: Tensors) -> Any:
    """Returns the network with these tensors in it, still in host memory."""
    graph, slots = _skeleton(spec)
    state = [
        (slot.path, slot.variable.replace(tensors[name].transpose(slot.axes)))
        for name, slot in slots.items()
    ]
    return nnx.merge(graph, nnx.from_flat_state(state))


def tensors_of(spec: BackboneSpec, network: nnx.Module) -> Tensors:
    """Returns a network's arrays as a checkpoint holds them."""
    variables = dict(nnx.to_flat_state(nnx.state(network)))
    return {
        name: np.asarray(variables[slot.path].get_value()).transpose(np.argsort(slot.axes)).copy()
        for name, slot in _skeleton(spec)[1].items()
    }


@dataclasses.dataclass(frozen=True)
class _Slot:
    path: tuple[str | int, ...]
    variable: nnx.Variable

    @property
    def axes(self) -> tuple[int, ...]:
        rank = len(self.variable.shape)
        return _FROM_PYTORCH[rank] if self.path[-1] == "kernel" else tuple(range(rank))

    def pytorch_name(self, spec: BackboneSpec) -> str:
        layer, leaf = spec.layer_name(self.path[:-1]), str(self.path[-1])
        return f"{layer}.{_LEAF_NAMES.get(leaf, leaf)}"

    @property
    def pytorch_shape(self) -> tuple[int, ...]:
        return tuple(self.variable.shape[axis] for axis in np.argsort(self.axes))


@functools.cache
def _skeleton(spec: BackboneSpec) -> tuple[nnx.GraphDef[Backbone], dict[str, _Slot]]:
    """Returns a backbone's structure and its empty variables, by their names in a checkpoint."""
    graph, state = nnx.split(abstract(spec))
    slots = [_Slot(cast(Any, path), variable) for path, variable in nnx.to_flat_state(state)]
    return graph, {slot.pytorch_name(spec): slot for slot in slots}
