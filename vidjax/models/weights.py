"""Finding a backbone's weights, and putting every tensor in its place."""

import dataclasses
import functools
import hashlib
import zlib
from pathlib import Path
from typing import Any, cast

import huggingface_hub
import ml_dtypes  # noqa: F401  (teaches NumPy, and so safetensors, to read bfloat16)
import numpy as np
import safetensors
from flax import nnx

from vidjax.errors import UserError, bullets
from vidjax.models.backbones import BACKBONES, Backbone, BackboneSpec, timm_names
from vidjax.registry import look_up

Tensors = dict[str, np.ndarray]  # named and laid out as in PyTorch

_LEAF_NAMES = {
    "kernel": "weight",
    "scale": "weight",
    "bias": "bias",
    "mean": "running_mean",
    "var": "running_var",
}
_FROM_PYTORCH = {4: (2, 3, 1, 0), 2: (1, 0)}  # a kernel's axes, by its rank


@dataclasses.dataclass(frozen=True)
class Weights:
    """All the tensors of one backbone, checked against its architecture."""

    backbone: str
    source: str  # a hub repository, a file or "random"
    tensors: Tensors

    @functools.cached_property
    def digest(self) -> str:
        content = hashlib.sha256()
        for name in sorted(self.tensors):
            content.update(name.encode())
            content.update(self.tensors[name].data)
        return content.hexdigest()

    def build(self) -> Backbone:
        """Returns the backbone with these weights in it, still in host memory."""
        graph, slots = _skeleton(BACKBONES[self.backbone])
        state = [
            (slot.path, slot.variable.replace(self.tensors[name].transpose(slot.axes)))
            for name, slot in slots.items()
        ]
        return nnx.merge(graph, nnx.from_flat_state(state))


# For a model that reads the frames themselves.
NONE = Weights("none", "none", {})


def resolve(backbone: str, weights: str | Path = "imagenet") -> Weights:
    """Returns the weights that `model.weights` names: "imagenet", "random" or a file."""
    if backbone == NONE.backbone:
        return NONE
    spec = look_up(BACKBONES, backbone, "backbone")
    shapes = {name: slot.pytorch_shape for name, slot in _skeleton(spec)[1].items()}
    if weights == "random":
        return Weights(backbone, "random", {n: random_tensor(n, s) for n, s in shapes.items()})
    if weights == "imagenet":
        return Weights(backbone, str(spec.repo), _read(download(backbone), backbone, shapes))
    return Weights(backbone, str(weights), _read(Path(weights).expanduser(), backbone, shapes))


def outline(backbone: str) -> Backbone:
    """Returns a backbone with shapes in place of values."""
    return _outline(look_up(BACKBONES, backbone, "backbone"))


def download(backbone: str) -> Path:
    """Returns the file with a backbone's ImageNet weights, fetching it the first time."""
    repo = look_up(BACKBONES, backbone, "backbone").repo
    problem = f"{backbone} has no ImageNet weights."
    if repo is not None:
        if isinstance(
            held := huggingface_hub.try_to_load_from_cache(repo, "model.safetensors"), str
        ):
            return Path(held)
        try:
            # A download retries for minutes when the network is down. This request asks once.
            url = huggingface_hub.hf_hub_url(repo, "model.safetensors")
            huggingface_hub.get_hf_file_metadata(url, timeout=5)
            return Path(huggingface_hub.hf_hub_download(repo, "model.safetensors"))
        except Exception as error:  # The hub passes on errors of its HTTP client, which varies.
            problem = (
                f"Cannot download the {backbone} weights, model.safetensors of "
                f"https://huggingface.co/{repo} ({str(error).strip().partition(chr(10))[0]})."
            )
    others = ", ".join(name for name in BACKBONES if name != backbone)
    raise UserError(
        f"{problem}\n"
        "  To supply the file:       --config.model.weights=PATH/model.safetensors\n"
        f"  To use another backbone:  --config.model.backbone=NAME  ({others})\n"
        "  To run untrained:         --config.model.weights=random"
    )


def random_tensor(name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Returns values that keep activations in range, the same in every NumPy release."""
    noise = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)
    if len(shape) > 1:
        values = noise * np.sqrt(6 / np.prod(shape[1:]))
    elif name.endswith("running_var"):
        values = 2 + noise / 2
    else:
        values = noise / 10 + name.endswith("weight")
    return values.astype(np.float32)


def _read(path: Path, backbone: str, shapes: dict[str, tuple[int, ...]]) -> Tensors:
    if not path.is_file():
        raise UserError(f"model.weights is imagenet, random or a file, but {path} is not a file.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            found = {
                name: tuple(file.get_slice(name).get_shape())
                for name in file.keys()  # noqa: SIM118  (not a dict)
                if name in shapes or not _is_unused(name)
            }
            if found == shapes:
                return {
                    name: file.get_tensor(name).astype(np.float32, copy=False) for name in found
                }
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is not a whole safetensors file ({error}).") from error
    faults = [
        f"{name}: found {found.get(name, 'nothing')}, expected {shapes.get(name, 'nothing')}"
        for name in sorted(found | shapes)
        if found.get(name) != shapes.get(name)
    ]
    raise UserError(f"{path} does not hold {backbone} weights:{bullets(faults, 5)}")


def _is_unused(name: str) -> bool:
    return name.startswith(timm_names.UNUSED) or name.endswith(".num_batches_tracked")


@dataclasses.dataclass(frozen=True)
class _Slot:
    path: tuple[str | int, ...]
    variable: nnx.Variable

    @property
    def axes(self) -> tuple[int, ...]:
        rank = len(self.variable.shape)
        return _FROM_PYTORCH[rank] if self.path[-1] == "kernel" else tuple(range(rank))

    @property
    def pytorch_name(self) -> str:
        return _LEAF_NAMES.get(name := str(self.path[-1]), name)

    @property
    def pytorch_shape(self) -> tuple[int, ...]:
        return tuple(self.variable.shape[axis] for axis in np.argsort(self.axes))


@functools.cache
def _outline(spec: BackboneSpec) -> Backbone:
    return nnx.eval_shape(lambda: spec.build(nnx.Rngs(0)))


@functools.cache
def _skeleton(spec: BackboneSpec) -> tuple[nnx.GraphDef[Backbone], dict[str, _Slot]]:
    """Returns a backbone's structure and its empty variables, by their names in a checkpoint."""
    graph, state = nnx.split(_outline(spec))
    slots = [_Slot(cast(Any, path), variable) for path, variable in nnx.to_flat_state(state)]
    return graph, {f"{spec.layer_name(slot.path[:-1])}.{slot.pytorch_name}": slot for slot in slots}
