"""Finding a backbone's weights, and putting every tensor in its place."""

import dataclasses
import functools
import hashlib
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import huggingface_hub
import ml_dtypes  # noqa: F401  (teaches NumPy, and so safetensors, to read bfloat16)
import numpy as np
import safetensors.numpy
from flax import nnx

from vidjax.base import storage
from vidjax.base.errors import UserError, bullets
from vidjax.base.registry import look_up
from vidjax.data.examples import SPLITS, Dataset
from vidjax.models.backbones import BACKBONES, Backbone, BackboneSpec
from vidjax.models.backbones.spec import Tensors

FILE_IN_RUN = "backbone.safetensors"
_USED_SPLITS = SPLITS[:2]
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


@dataclasses.dataclass(frozen=True)
class Weights:
    """All the tensors of one backbone, checked against its architecture."""

    backbone: str
    spec: BackboneSpec
    source: str  # a hub repository, a file, "random" or "none"
    tensors: Tensors
    # The fingerprints of the examples that fine-tuning has used, by split. They travel in the file.
    used: Mapping[str, frozenset[str]] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def digest(self) -> str:
        content = hashlib.sha256()
        for name in sorted(self.tensors):
            content.update(name.encode())
            content.update(self.tensors[name].data)
        return content.hexdigest()

    def build(self) -> Backbone:
        """Returns the backbone with these weights in it, still in host memory."""
        return _filled(self.spec, self.tensors)

    def updated(self, tuned: Backbone, dataset: Dataset | None) -> "Weights":
        """Returns the weights of a backbone that began with these and trained on `dataset`."""
        variables = dict(nnx.to_flat_state(nnx.state(tuned)))
        tensors = {}
        for name, slot in _skeleton(self.spec)[1].items():
            value = np.asarray(variables[slot.path].get_value())
            tensors[name] = value.transpose(np.argsort(slot.axes)).copy()
        used = dict(self.used)
        for split in _USED_SPLITS:
            new = [example.fingerprints for example in dataset.split(split)] if dataset else []
            used[split] = used.get(split, frozenset()).union(*new)
        return dataclasses.replace(self, tensors=tensors, used=used)

    def held_out_from(self, split: str) -> frozenset[str]:
        """Returns the fingerprints that no example of a split may have, on these weights."""
        earlier = _USED_SPLITS[: SPLITS.index(split)]
        return frozenset().union(*(self.used.get(name, ()) for name in earlier))

    def check_unseen(self, dataset: Dataset) -> None:
        """Raises if these weights were fitted to examples that a run on them would score."""
        barred = {split: self.held_out_from(split) for split in SPLITS}
        leaked = [e for e in dataset.examples if e.fingerprints & barred[e.split]]
        if leaked:
            names = [f"{example.id} ({example.split})" for example in leaked]
            raise UserError(
                f"The weights {self.source} were fine-tuned on examples that this run holds "
                "out, or on others of their groups, which would inflate its score. Give both runs "
                f"the same data.seed, data.split and data.fold.{bullets(names, 5)}"
            )

    def save(self, path: Path) -> None:
        notes = {f"vidjax.{split}": " ".join(sorted(used)) for split, used in self.used.items()}
        with storage.atomic(path) as scratch:
            scratch.write_bytes(safetensors.numpy.save(self.tensors, notes or None))


def resolve(
    backbone: str, source: str | Path = "imagenet", spec: BackboneSpec | None = None
) -> Weights:
    """Returns the weights from "imagenet", "random", a file or a run.

    `spec` is the backbone with its settings, if those are not the defaults.
    """
    spec = spec or look_up(BACKBONES, backbone, "backbone")
    if source == "random":
        tensors = {name: random_tensor(name, shape) for name, shape in shapes(spec).items()}
        return Weights(backbone, spec, "random", tensors)
    if source == "imagenet":
        return _read(download(backbone), backbone, spec, str(spec.repo))
    path = Path(source).expanduser()
    return _read(path / FILE_IN_RUN if path.is_dir() else path, backbone, spec, str(source))


def load(name: str, spec: BackboneSpec, path: Path) -> Any:
    """Returns a network that is no backbone, with the weights of a file."""
    if not path.is_file():
        raise UserError(f"{path}, which should hold the {name} weights, is not a file.")
    return _filled(spec, _read(path, name, spec, str(path)).tensors)


def download(backbone: str) -> Path:
    """Returns the file with a backbone's ImageNet weights, fetching it the first time."""
    others = ", ".join(name for name, spec in BACKBONES.items() if spec.repo and name != backbone)
    return fetch(
        backbone,
        look_up(BACKBONES, backbone, "backbone").repo,
        "To supply the file:       --config.model.weights=PATH/model.safetensors\n"
        f"  To use another backbone:  --config.model.backbone=NAME  ({others})\n"
        "  To run untrained:         --config.model.weights=random",
    )


def fetch(name: str, repo: str | None, advice: str) -> Path:
    """Returns a hub repository's weights. `advice` says what to do if they cannot be had."""
    if repo is None:
        raise UserError(f"{name} has no ImageNet weights.\n  {advice}")
    cached = huggingface_hub.try_to_load_from_cache(repo, "model.safetensors")
    if isinstance(cached, str):
        return Path(cached)
    try:
        # A download retries for minutes when the network is down. This request asks once.
        url = huggingface_hub.hf_hub_url(repo, "model.safetensors")
        huggingface_hub.get_hf_file_metadata(url, timeout=5)
        return Path(huggingface_hub.hf_hub_download(repo, "model.safetensors"))
    except Exception as error:  # The hub passes on errors of its HTTP client, which varies.
        cause = str(error).strip().partition("\n")[0]
        raise UserError(
            f"Cannot download the {name} weights, model.safetensors of "
            f"https://huggingface.co/{repo} ({cause}).\n  {advice}"
        ) from error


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


def _read(path: Path, backbone: str, spec: BackboneSpec, source: str) -> Weights:
    if not path.is_file():
        raise UserError(
            "model.weights is imagenet, random, a file, or a finished run with a backbone, "
            f"but {path} is not a file."
        )
    expected = shapes(spec)
    try:
        with safetensors.safe_open(path, "numpy") as file:
            names = [name for name in file.keys() if name in expected or _is_used(name, spec)]  # noqa: SIM118
            tensors = {name: file.get_tensor(name).astype(np.float32, copy=False) for name in names}
            notes = file.metadata() or {}
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is not a whole safetensors file ({error}).") from error
    tensors = spec.convert(tensors)
    found = {name: tensor.shape for name, tensor in tensors.items()}
    _check_shapes(found, expected, f"{path} does not hold {backbone} weights")
    used = {
        split: frozenset(notes[f"vidjax.{split}"].split())
        for split in _USED_SPLITS
        if f"vidjax.{split}" in notes
    }
    return Weights(backbone, spec, source, tensors, used)


def _check_shapes(found: Mapping[str, Any], expected: Mapping[str, Any], problem: str) -> None:
    faults = [
        f"{name}: found {found.get(name, 'nothing')}, expected {expected.get(name, 'nothing')}"
        for name in sorted({*found, *expected})
        if found.get(name) != expected.get(name)
    ]
    if faults:
        raise UserError(f"{problem}:{bullets(faults, 5)}")


def shapes(spec: BackboneSpec) -> dict[str, tuple[int, ...]]:
    return {name: slot.pytorch_shape for name, slot in _skeleton(spec)[1].items()}


def _filled(spec: BackboneSpec, tensors: Tensors) -> Any:
    graph, slots = _skeleton(spec)
    state = [
        (slot.path, slot.variable.replace(tensors[name].transpose(slot.axes)))
        for name, slot in slots.items()
    ]
    return nnx.merge(graph, nnx.from_flat_state(state))


def _is_used(name: str, spec: BackboneSpec) -> bool:
    is_buffer = name.endswith((".num_batches_tracked", ".position_ids"))
    return not is_buffer and not name.startswith(spec.unused)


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
        name = str(self.path[-1])
        return _LEAF_NAMES.get(name, name)

    @property
    def pytorch_shape(self) -> tuple[int, ...]:
        return tuple(self.variable.shape[axis] for axis in np.argsort(self.axes))


@functools.cache
def abstract(spec: BackboneSpec) -> Backbone:
    """Returns a backbone with shapes in place of values."""
    return nnx.eval_shape(lambda: spec.create(nnx.Rngs(0)))


@functools.cache
def _skeleton(spec: BackboneSpec) -> tuple[nnx.GraphDef[Backbone], dict[str, _Slot]]:
    """Returns a backbone's structure and its empty variables, by their names in a checkpoint."""
    graph, state = nnx.split(abstract(spec))
    slots = [_Slot(cast(Any, path), variable) for path, variable in nnx.to_flat_state(state)]
    return graph, {f"{spec.layer_name(slot.path[:-1])}.{slot.pytorch_name}": slot for slot in slots}
