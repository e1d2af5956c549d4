"""Data parallelism: every device holds the model and takes its share of each batch."""

from typing import TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

T = TypeVar("T")


def _sharding(*axes: str) -> NamedSharding:
    devices = sorted(jax.devices(), key=lambda device: device.process_index)
    return NamedSharding(Mesh(np.array(devices), ["batch"]), PartitionSpec(*axes))


def local_rows(batch_size: int) -> range:
    """Returns this host's rows of a batch, once it is padded to divide among the devices."""
    rows = -(-batch_size // jax.device_count()) * jax.local_device_count()
    return range(jax.process_index() * rows, (jax.process_index() + 1) * rows)


def replicate(tree: T) -> T:
    return _place(tree, _sharding())


def split_rows(tree: T) -> T:
    """Returns the whole batch, spread over all devices, from this host's rows of it."""
    return _place(tree, _sharding("batch"))


def _place(tree: T, sharding: NamedSharding) -> T:
    return jax.tree.map(
        lambda x: jax.make_array_from_process_local_data(sharding, np.asarray(x)), tree
    )
