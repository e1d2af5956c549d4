"""Where arrays lie. Each device takes its share of a batch, and holds the model or a part of it."""

import dataclasses
import math
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

T = TypeVar("T")

# With "data" every device holds the whole model. With "fsdp" the devices share it out.
STRATEGIES = ("data", "fsdp")
# About a millisecond of a card's work in each step. With less, it mostly waits for the others.
OPERATIONS_A_DEVICE = 5e10
_AXIS = "devices"


def _all_devices() -> tuple[jax.Device, ...]:
    return tuple(sorted(jax.devices(), key=lambda device: device.process_index))


@dataclasses.dataclass(frozen=True)
class Layout:
    """The devices that train a model: all of them, or some of the leading host's."""

    strategy: str = "data"
    devices: tuple[jax.Device, ...] = dataclasses.field(default_factory=_all_devices)

    @classmethod
    def kept_busy_by(cls, operations: float) -> "Layout":
        """Returns a layout over as many devices as a step of so many operations has work for."""
        devices = _all_devices()
        count = max(int(operations / OPERATIONS_A_DEVICE), 1)
        if count < len(devices):
            devices = tuple(device for device in devices[:count] if device.process_index == 0)
        return cls("data", devices)

    @property
    def local_devices(self) -> list[jax.Device]:
        return [device for device in self.devices if device.process_index == jax.process_index()]

    @property
    def spans_hosts(self) -> bool:
        return self.devices[0].process_index != self.devices[-1].process_index

    def of_state(self, tree: Any) -> Any:
        """Returns where each of a tree's arrays, or shapes, belongs."""

        def of_array(array: Any) -> NamedSharding:
            shape = np.shape(array)
            divisible = [axis for axis, size in enumerate(shape) if size % len(self.devices) == 0]
            if self.strategy == "data" or not divisible:
                return self._sharding()
            longest = max(divisible, key=shape.__getitem__)
            return self._sharding(*[None] * longest, _AXIS)

        return jax.tree.map(of_array, tree)

    def place_state(self, tree: Any) -> Any:
        return jax.tree.map(place, tree, self.of_state(tree))

    def local_rows(self, batch_size: int) -> range:
        """Returns this host's rows of a batch, once it is padded to divide among the devices."""
        rows_a_device = math.ceil(batch_size / len(self.devices))
        first = self.devices.index(self.local_devices[0])
        return range(first * rows_a_device, (first + len(self.local_devices)) * rows_a_device)

    def split_rows(self, tree: T) -> T:
        """Returns the whole batch, spread over the devices, from this host's rows of it."""
        sharding, local_count = self._sharding(_AXIS), len(self.local_devices)

        def spread(rows: np.ndarray) -> jax.Array:
            shape = (len(rows) // local_count * len(self.devices), *rows.shape[1:])
            return _from_local_data(sharding, rows, shape)

        return jax.tree.map(spread, tree)

    def replicate(self, tree: T) -> T:
        """Gives every device the whole of arrays that are only read."""
        return jax.tree.map(lambda x: _from_local_data(self.replicated, x, x.shape), tree)

    @property
    def replicated(self) -> NamedSharding:
        return self._sharding()

    def _sharding(self, *axes: str | None) -> NamedSharding:
        return NamedSharding(Mesh(np.array(self.devices), [_AXIS]), PartitionSpec(*axes))


def _from_local_data(sharding: NamedSharding, data: np.ndarray, shape: tuple[int, ...]) -> Any:
    if sharding.is_fully_addressable:
        return jax.device_put(data, sharding)
    return jax.make_array_from_process_local_data(sharding, data, shape)


def place(array: Any, sharding: jax.sharding.Sharding) -> jax.Array:
    """Puts an array that every host has on the devices. Each device is sent only its own part."""
    # A copy, since a step overwrites the memory of the state that it is given.
    return jax.make_array_from_callback(
        np.shape(array), sharding, lambda index: np.array(np.asarray(array)[index])
    )


def to_host(tree: T) -> T:
    """Returns whole arrays in host memory, in turn. Every host that has a part must call it."""

    def fetch(array: jax.Array) -> np.ndarray:
        if array.is_fully_addressable or array.is_fully_replicated:
            return np.asarray(array)
        return multihost_utils.process_allgather(array, tiled=True)

    return jax.tree.map(fetch, tree)
