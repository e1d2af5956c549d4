"""What an experiment is made of. Putting it together fails quickly, before any slow work."""

import dataclasses
from collections.abc import Collection, Sequence
from pathlib import Path

from ml_collections import ConfigDict

from vidjax.base.errors import UserError, bullets
from vidjax.data import target
from vidjax.data.augment import Augmentation
from vidjax.data.examples import Example
from vidjax.data.sampler import Sampler
from vidjax.models import arrays, precision
from vidjax.models import weights as weights_lib
from vidjax.models.spec import ModelSpec
from vidjax.runs.folder import RunFolder
from vidjax.runs.loading import load_run
from vidjax.runs.run import Run
from vidjax.tasks import Task
from vidjax.training import history
from vidjax.training.checking import Plan

# What may differ between a run and one that continues it.
_FREE_TO_CHANGE = (
    "data.path train.continue_from train.epochs train.patience train.learning_rate train.schedule "
    "train.weight_decay train.backbone_rate train.accumulation train.precision train.remat "
    "train.sharding train.keep_every test.clips test.crops test.calibrate"
).split()


@dataclasses.dataclass(frozen=True)
class Setup:
    plan: Plan
    task: Task
    spec: ModelSpec
    sampler: Sampler
    unlabelled_domain: list[Example]
    plugins: dict[str, str]  # a digest of each piece of the user's code that training runs
    parent: Run | None  # the run that this one continues, or whose head it inherits

    @classmethod
    def of(cls, plan: Plan, workdir: str | Path | None = None) -> "Setup":
        """A run that has begun in `workdir` keeps the revision of its weights."""
        config, classes = plan.config, plan.listing.classes
        task = plan.task
        parent = _parent(plan)
        weights = plan.architecture.read_weights(_weights_source(config.model, workdir))
        spec = ModelSpec(
            plan.architecture,
            weights,
            config.data.num_frames,
            task.num_outputs,
            _precision(config.train.precision, parent),
            config.train.remat,
            Augmentation.of(config.augment),
        )
        unlabelled = []
        if config.adapt.target_path:
            has_only_stills = all(example.is_still for example in plan.listing.examples)
            pictures = "stills" if has_only_stills else config.data.pictures
            path, kind = config.adapt.target_path, task.measure.kind
            unlabelled = target.listed(path, classes, kind, config.data, pictures)
        interpolation = plan.architecture.abstract_backbone.interpolation
        sampler = dataclasses.replace(Sampler.of(config.data), interpolation=interpolation)
        if not plan.architecture.takes_any_length:
            sampler = dataclasses.replace(sampler, max_gap=0)
        if parent is not None:
            sampler = parent.sampler
        return cls(plan, task, spec, sampler, unlabelled, plan.plugins, parent)

    @property
    def config(self) -> ConfigDict:
        return self.plan.config

    def resuming(self, folder: RunFolder) -> "Setup":
        """Returns this setup in the precision that the folder's run began in, on any hardware."""
        if not folder.manifest.exists():
            return self
        dtype = precision.nearest_supported(folder.read_manifest()["precision"])
        if dtype == self.spec.dtype:
            return self
        return dataclasses.replace(self, spec=dataclasses.replace(self.spec, precision=dtype))

    def for_training_on(self, examples: Sequence[Example]) -> "Setup":
        """Returns this setup with what its task takes from the training split."""
        facts = {**self.plan.task_spec.data, **self.task.facts_of(examples)}
        task_spec = dataclasses.replace(self.plan.task_spec, data=facts)
        plan = dataclasses.replace(self.plan, task_spec=task_spec)
        return dataclasses.replace(self, plan=plan, task=plan.task)

    def inherited_arrays(self) -> arrays.Arrays:
        """Returns what the model takes from its parent: the head, or to continue it, everything."""
        assert self.parent is not None
        if self.config.train.continue_from:
            return arrays.split(self.parent.model)[1]
        return self.parent.spec.checkpointed(self.parent.model)


def _weights_source(model: ConfigDict, workdir: str | Path | None) -> str | Path:
    if workdir is None or not RunFolder(workdir).manifest.exists():
        return model.weights
    recorded = RunFolder(workdir).read_manifest()["weights"]
    return weights_lib.as_recorded(model.backbone, model.weights, recorded)


def _precision(asked: str, parent: Run | None) -> str:
    precision.check(asked, "train.precision")
    return parent.spec.dtype if asked == "auto" and parent is not None else asked


def _parent(plan: Plan) -> Run | None:
    config = plan.config
    if config.train.continue_from:
        parent = load_run(config.train.continue_from)
        _check_alike(plan, parent, "To continue a run, keep", _FREE_TO_CHANGE)
        if not parent.folder.metrics.exists():
            raise UserError(f"{parent.path} is not finished. Repeat its command to finish it.")
        done = len(history.read_table(parent.folder.history))
        if config.train.epochs <= done:
            raise UserError(
                f"{parent.path} has trained for {done} epochs. To continue it, set train.epochs "
                "to a higher total."
            )
        return parent
    if config.model.inherit_head:
        parent = load_run(config.model.weights)
        shared = {"model.head", *(f"model.{name}" for name in plan.architecture.settings)}
        free = {
            key
            for key in plan.differences(parent.config)
            if key in ("data.path", "model.dropout")
            or not (key.startswith("data.") or key in shared)
        }
        _check_alike(plan, parent, "model.inherit_head needs", free)
        return parent
    return None


def _check_alike(plan: Plan, parent: Run, need: str, free: Collection[str]) -> None:
    changed = [text for key, text in plan.differences(parent.config).items() if key not in free]
    if changed:
        raise UserError(f"{need} the model and the data of {parent.path}:{bullets(changed)}")
