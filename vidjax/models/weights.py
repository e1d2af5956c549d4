"""Reading a backbone's weights from wherever `model.weights` says, and saving them."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from vidjax.base import cache
from vidjax.base import tensors as tensors_lib
from vidjax.base.errors import UserError, bullets
from vidjax.base.registry import look_up
from vidjax.data.examples import SPLITS, Dataset
from vidjax.models import layout, pretrained
from vidjax.models.backbones import BACKBONES, Backbone, BackboneSpec
from vidjax.models.backbones.spec import Tensors
from vidjax.models.pretrained import Checkpoint

FILE_IN_RUN = "backbone.safetensors"
_USED_SPLITS = SPLITS[:2]
_KEYWORDS = ("imagenet", "random")


@dataclasses.dataclass(frozen=True)
class Weights:
    """All the tensors of one backbone, checked against its architecture."""

    backbone: str
    spec: BackboneSpec
    source: str  # a hub repository, a path, "random" or "none"
    tensors: Tensors
    # The fingerprints of the examples that fine-tuning has used, by split. They travel in the file.
    used: Mapping[str, frozenset[str]] = dataclasses.field(default_factory=dict)
    origin: Checkpoint | None = None  # that they were first read from, which travels too
    # The `cache.state_of` the files that the tensors were read from, if that is sure.
    file_state: str | None = None

    @functools.cached_property
    def digest(self) -> str:
        if self.file_state is None:
            return self._hashed()
        name = cache.key("tensors", self.file_state, sorted(self.tensors))
        return cache.remembered_digest(name, self._hashed)

    def _hashed(self) -> str:
        content = hashlib.sha256()
        for name in sorted(self.tensors):
            content.update(name.encode())
            content.update(self.tensors[name].data)
        return content.hexdigest()

    def build(self) -> Backbone:
        """Returns the backbone with these weights in it, still in host memory."""
        return layout.filled(self.spec, self.tensors)

    @property
    def is_tuned(self) -> bool:
        return bool(self.used)

    @property
    def revision(self) -> str | None:
        """Returns the commit on the hub that these weights began as, if they came from there."""
        return self.origin.revision if self.origin else None

    def updated(self, tuned: Backbone, dataset: Dataset | None) -> "Weights":
        """Returns the weights of a backbone that began with these and trained on `dataset`."""
        used = dict(self.used)
        for split in _USED_SPLITS:
            new = [example.fingerprints for example in dataset.split(split)] if dataset else []
            used[split] = used.get(split, frozenset()).union(*new)
        tensors = layout.tensors_of(self.spec, tuned)
        return dataclasses.replace(self, tensors=tensors, used=used, file_state=None)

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
        if self.spec.config:
            notes["vidjax.config"] = self.spec.config
        if self.origin:
            notes["vidjax.origin"] = json.dumps(dataclasses.asdict(self.origin))
        tensors_lib.write(path, self.tensors, notes or None)


def is_path(source: str | Path) -> bool:
    """Says whether a value of `model.weights` names a file or a folder."""
    return source not in _KEYWORDS and not pretrained.is_hub_id(source)


def sized(backbone: str, spec: BackboneSpec, source: str | Path) -> BackboneSpec:
    """Returns a family's backbone in the sizes of the checkpoint at `source`. It reads no tensor.

    Where there is no config to read, the backbone keeps the sizes of its name.
    """
    if spec.family is None or source in _KEYWORDS:
        return spec
    place = _locate(source)
    if place is None:
        file = _file_at(source)
        notes = _notes(file) if file.is_file() else {}
        config = json.loads(notes.get("vidjax.config", spec.config))
    elif place.revision is None and not place.find(pretrained.CONFIG):
        return spec
    else:
        with _advising(_advice(backbone, source)):
            config = place.config()
    return spec.family.checked(config, str(source), spec.repo)


def resolve(
    backbone: str, source: str | Path = "imagenet", spec: BackboneSpec | None = None
) -> Weights:
    """Returns the weights from "imagenet", "random", a hub id, a folder, a file or a run.

    `spec` is the backbone, if it is already `sized` or has other settings than the defaults.
    """
    spec = spec or sized(backbone, look_up(BACKBONES, backbone, "backbone"), source)
    if source == "random":
        shapes = layout.shapes(spec)
        tensors = {name: random_tensor(name, shape) for name, shape in shapes.items()}
        return Weights(backbone, spec, "random", tensors)
    checkpoint = checkpoint_at(backbone, source)
    files = checkpoint.weight_files() if checkpoint else [_existing_file(source)]
    state, is_settled = cache.state_of(files)
    file_state = state if is_settled else None
    tensors = _read(files, spec, f"{checkpoint or files[0]} does not hold {backbone} weights")
    notes = _notes(files[0])
    used = {
        split: frozenset(notes[f"vidjax.{split}"].split())
        for split in _USED_SPLITS
        if f"vidjax.{split}" in notes
    }
    if checkpoint is not None:
        return Weights(backbone, spec, checkpoint.location, tensors, used, checkpoint, file_state)
    origin = Checkpoint(**json.loads(notes["vidjax.origin"])) if "vidjax.origin" in notes else None
    return Weights(backbone, spec, str(source), tensors, used, origin, file_state)


def as_recorded(backbone: str, source: str | Path, recorded: Mapping[str, Any]) -> str | Path:
    """Returns `source` at the revision in a run's record, if that is of the same repository."""
    repo = BACKBONES[backbone].repo if source == "imagenet" and backbone in BACKBONES else source
    is_same = not is_path(source) and str(repo).partition("@")[0] == recorded["source"]
    revision = recorded.get("revision")
    return f"{recorded['source']}@{revision}" if is_same and revision else source


def checkpoint_at(backbone: str, source: str | Path) -> Checkpoint | None:
    """Returns the whole checkpoint that `source` names, with its weights fetched, if it is one."""
    place = _default(backbone) if source == "imagenet" else _locate(source)
    if place is None:
        return None
    with _advising(_advice(backbone, source)):
        checkpoint = place.pinned()
        checkpoint.weight_files()
    return checkpoint


def load(name: str, spec: BackboneSpec, *files: Path) -> Any:
    """Returns a network that is no backbone, with the weights of a file or of its shards."""
    for path in files:
        if not path.is_file():
            raise UserError(f"{path}, which should hold the {name} weights, is not a file.")
    return layout.filled(spec, _read(files, spec, f"{files[0]} does not hold {name} weights"))


def download(backbone: str) -> Path:
    """Returns the file with a backbone's own weights, fetching it the first time."""
    return fetch(_default(backbone).location, _advice(backbone, "imagenet"))


def fetch(repo: str, advice: str) -> Path:
    """Returns a hub repository's weights. `advice` says what to do if they cannot be had."""
    with _advising(advice):
        return Checkpoint.on_hub(repo).file(pretrained.WEIGHTS)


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


def _default(backbone: str) -> Checkpoint:
    repo = look_up(BACKBONES, backbone, "backbone").repo
    if repo is None:
        raise UserError(f"{backbone} has no ImageNet weights.\n  {_advice(backbone, 'imagenet')}")
    return Checkpoint.on_hub(repo)


def _locate(source: str | Path) -> Checkpoint | None:
    """Returns the checkpoint that `source` names, unless it is a run or one file."""
    if pretrained.is_hub_id(source):
        return Checkpoint.on_hub(str(source))
    path = Path(source).expanduser()
    if path.name in (pretrained.WEIGHTS, pretrained.SHARD_INDEX) and path.is_file():
        has_config = path.with_name(pretrained.CONFIG).is_file()
        return Checkpoint.in_folder(path.parent) if has_config or path.suffix == ".json" else None
    is_run = (path / FILE_IN_RUN).exists() or (path / "run.json").exists()
    is_folder = is_path(source) and path.is_dir()
    return Checkpoint.in_folder(path) if is_folder and not is_run else None


def _file_at(source: str | Path) -> Path:
    path = Path(source).expanduser()
    return path / FILE_IN_RUN if path.is_dir() else path


def _advice(backbone: str, source: str | Path) -> str:
    if source != "imagenet":
        return f"{source} was taken for an id on the hub, since there is no such file or folder."
    others = ", ".join(name for name, spec in BACKBONES.items() if spec.repo and name != backbone)
    return (
        "To supply the file:       --config.model.weights=PATH/model.safetensors\n"
        f"  To use another backbone:  --config.model.backbone=NAME  ({others})\n"
        "  To run untrained:         --config.model.weights=random"
    )


@contextlib.contextmanager
def _advising(advice: str) -> Iterator[None]:
    try:
        yield
    except pretrained.DownloadError as error:
        raise UserError(f"{error}\n  {advice}") from error


def _existing_file(source: str | Path) -> Path:
    path = _file_at(source)
    if not path.is_file():
        raise UserError(
            "model.weights is imagenet, random, an id on the hub, a checkpoint's folder, a file, "
            f"or a finished run with a backbone, but {path} is not a file."
        )
    return path


def _read(files: Sequence[Path], spec: BackboneSpec, problem: str) -> Tensors:
    """Returns the tensors of a network, and raises unless the files hold just those."""
    expected, tensors = layout.shapes(spec), {}
    for path in files:
        with _explaining(path):
            found = tensors_lib.mapped(path)
        for name, tensor in found.items():
            if name in expected or _is_used(name, spec):
                tensors[name] = tensor.astype(np.float32, copy=False)
    tensors = spec.convert(tensors)
    _check_shapes({name: tensor.shape for name, tensor in tensors.items()}, expected, problem)
    return tensors


def _notes(path: Path) -> dict[str, str]:
    with _explaining(path), safetensors.safe_open(path, "numpy") as file:
        return file.metadata() or {}


@contextlib.contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is not a whole safetensors file ({error}).") from error


def _check_shapes(found: Mapping[str, Any], expected: Mapping[str, Any], problem: str) -> None:
    faults = [
        f"{name}: found {found.get(name, 'nothing')}, expected {expected.get(name, 'nothing')}"
        for name in sorted({*found, *expected})
        if found.get(name) != expected.get(name)
    ]
    if faults:
        raise UserError(f"{problem}:{bullets(faults, 5)}")


def _is_used(name: str, spec: BackboneSpec) -> bool:
    is_buffer = name.endswith((".num_batches_tracked", ".position_ids"))
    return not is_buffer and not name.startswith(spec.unused)
