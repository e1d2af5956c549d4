"""From a run folder to a Run. Nothing in the folder is run as code."""

import dataclasses
from pathlib import Path

from vidjax.base import progress
from vidjax.base.errors import UserError
from vidjax.base.registry import Lazy, Registry
from vidjax.config import loading
from vidjax.data.sampler import Sampler
from vidjax.features.store import FeatureStore
from vidjax.models import arrays
from vidjax.runs import bundled
from vidjax.runs import manifest as manifest_lib
from vidjax.runs.folder import RunFolder
from vidjax.runs.run import Run

# By builder, the runs whose `predict` does more than to hand a video to the model.
KINDS = Registry[type[Run]]({"fabric": Lazy("vidjax.apps.fabric.run:FabricRun")})


def load_run(path: str | Path | Run) -> Run:
    """Opens a run folder, or a bundled run by name. It needs nothing else but its plugins."""
    if isinstance(path, Run):
        return path
    folder = RunFolder(bundled.locate(path))
    if not ("span" in folder.read_manifest() and folder.checkpoints.has_model()):
        raise UserError(f"{folder.path} has no trained model yet. Repeat its command to finish it.")
    return dataclasses.replace(load_uncalibrated(folder), calibration=folder.read_calibration())


@progress.keeping_root_logger()
def load_uncalibrated(folder: RunFolder) -> Run:
    manifest = folder.read_manifest()
    config = loading.to_plain(loading.from_plain(folder.read_config()))
    spec, task = manifest_lib.read_model(folder)
    abstract = spec.build_abstract()
    model = arrays.replaced(abstract, folder.checkpoints.load_model(spec.checkpointed(abstract)))
    sampler = Sampler.of(manifest["preprocessing"])
    kind = KINDS.get(config["data"]["builder"], Run)
    return kind(folder, config, spec, model, task, sampler, {}, manifest.get("span"))


@progress.keeping_root_logger()
def at_epoch(run: Run, epoch: int) -> Run:
    """Returns a run with the parameters that it kept of an epoch, calibrated for those."""
    from vidjax.runs.head_fitting import TrainingSet, fit_head  # Late, since it imports Grain.

    kept = run.folder.checkpoints.epochs()
    if epoch not in kept:
        raise UserError(f"{run.path} kept no checkpoint of epoch {epoch}. {describe_kept(kept)}")
    in_training = run.spec.with_finetuning(run.config["model"]["finetune_from"])
    model = arrays.replaced(in_training.build_abstract(), run.spec.checkpointed(run.model))
    _, everything = arrays.split(model)
    template = {name: everything[name] for name in model.trainable_names()}
    model = arrays.replaced(model, run.folder.checkpoints.load_epoch(epoch, template))
    spec = in_training.with_weights_of(model).with_finetuning("")
    model = arrays.replaced(spec.build_abstract(), spec.checkpointed(model))
    run, dataset = dataclasses.replace(run, spec=spec, model=model), run.folder.read_dataset()
    store = FeatureStore(run.extractor, run.sampler)
    training = TrainingSet.of(run.task, dataset, run.folder, run.config["adapt"]["weight"])
    fit_head(model, run.task, store, training)
    return run.calibrated(dataset)


def describe_kept(epochs: list[int]) -> str:
    if not epochs:
        return "To keep some, train with train.keep_every."
    return f"It has those of the epochs {', '.join(map(str, epochs))}."
