"""A run's model and task as run.json records them, and back."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from vidjax.base import sources
from vidjax.base.errors import UserError
from vidjax.base.registry import look_up
from vidjax.config import settings
from vidjax.data.sampler import Sampler
from vidjax.models import precision
from vidjax.models.spec import Architecture, ModelSpec
from vidjax.runs.folder import RunFolder
from vidjax.tasks import TASKS, Task


@dataclasses.dataclass(frozen=True)
class TaskSpec:
    name: str
    data: Mapping[str, Any]  # what the builder says of its targets, such as their unit
    settings: Mapping[str, Any]  # a config's `train` keys

    def build(self, classes: list[str]) -> Task:
        kind = look_up(TASKS, self.name, "task")
        return kind.of(classes, settings.fill(kind.Settings, self.settings, "train"), **self.data)

    @property
    def plugins(self) -> dict[str, str]:
        digest = sources.digest(look_up(TASKS, self.name, "task"))
        return {f"task {self.name}": digest} if digest else {}


def describe(
    spec: ModelSpec, task_spec: TaskSpec, task: Task, sampler: Sampler, data_identity: str
) -> dict[str, Any]:
    """Returns what run.json holds from the start."""
    architecture, weights = spec.architecture, spec.weights
    return {
        "classes": task.classes,
        "task": dataclasses.asdict(task_spec) | {"settings": dataclasses.asdict(task.settings)},
        "preprocessing": sampler.settings | spec.preprocessing,
        "head": {"name": architecture.keys["head"], "settings": architecture.settings},
        "precision": spec.dtype,
        "weights": {
            "backbone": weights.backbone,
            "source": weights.source,
            "revision": weights.revision,
            "sha256": weights.digest,
            "stages": list(architecture.abstract_backbone.stages()) if weights.tensors else [],
        },
        "plugins": plugins_of(architecture, task_spec, task),
        "data": {"identity": data_identity},
    }


def plugins_of(architecture: Architecture, task_spec: TaskSpec, task: Task) -> dict[str, str]:
    """Returns a digest of each piece of a user's code that training runs."""
    training_code = {name: sources.digest(code) for name, code in task.plugins().items()}
    return architecture.plugins | task_spec.plugins | training_code


def read_model(folder: RunFolder) -> tuple[ModelSpec, Task]:
    """Returns a run's model, with the backbone's weights as training left them, and its task."""
    manifest = folder.read_manifest()
    preprocessing, recorded = manifest["preprocessing"], manifest["weights"]
    names = {"backbone": recorded["backbone"], "head": manifest["head"]["name"]}
    keys = manifest["head"]["settings"] | names | {"frame_size": preprocessing["size"]}
    architecture = Architecture.of(keys | {"weights": folder.backbone})
    task_spec = TaskSpec(**manifest["task"])
    check_plugins(folder, architecture.plugins | task_spec.plugins)

    weights = architecture.read_weights(folder.backbone)
    if weights.digest != recorded.get("tuned_sha256", recorded["sha256"]):
        raise UserError(f"{folder.backbone} is not the file that this run was trained with.")
    task = task_spec.build(manifest["classes"])
    dtype = precision.nearest_supported(manifest["precision"])
    spec = ModelSpec(architecture, weights, preprocessing["num_frames"], task.num_outputs, dtype)
    if any(preprocessing.get(key, value) != value for key, value in spec.preprocessing.items()):
        raise UserError(
            f"{folder.path} was trained with {preprocessing}, but its backbone now "
            f"uses {spec.preprocessing}."
        )
    return spec, task


def check_plugins(folder: RunFolder, current: Mapping[str, str]) -> None:
    """Raises if the code of a plugin is not what the run was trained with."""
    recorded = folder.read_manifest()["plugins"]
    for part, digest in current.items():
        if recorded.get(part, digest) != digest:
            raise UserError(
                f"The code of the {part} has changed since {folder.path} was trained with it. "
                "Put the earlier code back, or train again in another --workdir."
            )
