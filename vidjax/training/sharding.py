"""Where arrays lie. Each device takes its share of a batch, and holds the model or a part of it."""

import math
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

T = TypeVar("T")

# With "data" every device holds the whole model. With "fsdp" the devices share it out.
STRATEGIES = ("data", "fsdp")
_AXIS = "devices"


def _sharding(*axes: str | None) -> NamedSharding:
    devices = sorted(jax.devices(), key=lambda device: device.process_index)
    return NamedSharding(Mesh(np.array(devices), [_AXIS]), PartitionSpec(*axes))


def of_state(tree: Any, strategy: str) -> Any:
    """Returns where each of a tree's arrays, or shapes, belongs."""

    def of_array(array: Any) -> NamedSharding:
        shape, devices = np.shape(array), jax.device_count()
        divisible = [axis for axis, size in enumerate(shape) if size % devices == 0]
        if strategy == "data" or not divisible:
            return _sharding()
        longest = max(divisible, key=shape.__getitem__)
        return _sharding(*[None] * longest, _AXIS)

    return jax.tree.map(of_array, tree)


def place(tree: Any, strategy: str = "data") -> Any:
    """Puts arrays that every host has on the devices. Each device is sent only its own part."""

    def place_array(array: Any, sharding: NamedSharding) -> jax.Array:
        # A copy, since a step overwrites the memory of the state that it is given.
        return jax.make_array_from_callback(
            np.shape(array), sharding, lambda index: np.array(np.asarray(array)[index])
        )

    return jax.tree.map(place_array, tree, of_state(tree, strategy))


def to_host(tree: T) -> T:
    """Returns whole arrays in host memory, one after another. Every host must call it."""

    def fetch(array: jax.Array) -> np.ndarray:
        if array.is_fully_addressable or array.is_fully_replicated:
            return np.asarray(array)
        return multihost_utils.process_allgather(array, tiled=True)

    return jax.tree.map(fetch, tree)


def local_rows(batch_size: int) -> range:
    """Returns this host's rows of a batch, once it is padded to divide among the devices."""
    rows = math.ceil(batch_size / jax.device_count()) * jax.local_device_count()
    return range(jax.process_index() * rows, (jax.process_index() + 1) * rows)


def split_rows(tree: T) -> T:
    """Returns the whole batch, spread over all devices, from this host's rows of it."""
    sharding = _sharding(_AXIS)
    return jax.tree.map(lambda rows: jax.make_array_from_process_local_data(sharding, rows), tree)


def replicate(tree: T) -> T:
    """Gives every device the whole of arrays that are only read."""
    sharding = _sharding()
    return jax.tree.map(lambda x: jax.make_array_from_process_local_data(sharding, x), tree)
