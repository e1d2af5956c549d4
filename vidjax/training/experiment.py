"""One experiment, from its config to a finished run folder."""

import contextlib
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from vidjax.base import hosts, plugins, progress, storage
from vidjax.config import loading
from vidjax.data.examples import SPLITS, Dataset, Example
from vidjax.data.formats import wording
from vidjax.data.sampler import Sampler
from vidjax.features.extractor import Extractor
from vidjax.features.store import FeatureStore
from vidjax.models.video_model import VideoModel
from vidjax.runs import manifest
from vidjax.runs.folder import RunFolder
from vidjax.runs.loading import load_run, load_uncalibrated
from vidjax.runs.run import Run
from vidjax.training import adaptation, checking, claims, estimate, fitting, history
from vidjax.training.inputs import Inputs
from vidjax.training.setup import Setup
from vidjax.video import sample

log = logging.getLogger(__name__)

_CLIPS_TO_TIME = 64


@progress.keeping_root_logger()
def train(
    config: ConfigDict,
    workdir: str | Path | None = None,
    *,
    examples: Sequence[Example] | None = None,
    name: str | None = None,
    split_like: str | Path | None = None,
) -> Run:
    """Builds the data, trains, scores and reports; or does what is left of that.

    Args:
        config: From `load_config`. It is not changed.
        workdir: The run's folder. By default it is runs/NAME-KEY, where the key stands for the
            config, the data, the weights and the code of any plugin.
        examples: Train on these, in place of what `data.path` holds.
        name: The NAME of the default folder, if not that of the config's recipe.
        split_like: The folder of a run on the same examples, whose split a new run takes.
    """
    plan = checking.check(config, examples)
    log.info("%s", wording.announcement(wording.reading_of(plan.listing), plan.listing.unused))
    hosts.announce_devices()
    setup = Setup.of(plan, workdir)
    claims.check_early(workdir, setup)
    estimate.warn_before_generating(setup)
    inputs = Inputs.read(setup)
    name = name or loading.short_name(setup.config.recipe or "run")
    with contextlib.ExitStack() as locks:
        path = workdir or claims.default_folder(name, setup, inputs)
        folder = claims.claim(path, setup, inputs, locks)
        if folder.metrics.exists():
            log.info("%s is already finished.", folder.path)
            return load_run(folder.path)
        setup = setup.resuming(folder)
        dataset = _split(setup, inputs, folder, split_like)
        setup = setup.for_training_on(dataset.split("train"))
        _begin(setup, inputs, dataset, folder)
        sampler = Sampler.of(folder.read_manifest()["preprocessing"])
        # A run that has trained before has only its progress bar, which knows what is left.
        is_fresh = not (folder.tensorboard.exists() or setup.config.train.continue_from)
        store = _cache_features(setup, dataset, sampler, announce=is_fresh)
        _prepare_adaptation(setup, dataset, folder, examples)
        fitted = fitting.fit(setup, dataset, store, folder)
        if fitted is not None:
            model, epochs = fitted
            _save_model(setup, model, dataset, folder)
            _calibrate_and_report(setup, dataset, epochs, folder)
        hosts.wait("reported")
    return load_run(folder.path)


def prepare(config: ConfigDict) -> None:
    """Puts a config's generated data and its features in the cache, where `train` finds them."""
    plan = checking.check(config)
    hosts.announce_devices()
    setup = Setup.of(plan)
    dataset = Inputs.read(setup).split(setup)
    _cache_features(setup, dataset, setup.sampler, announce=False)


def _split(setup: Setup, inputs: Inputs, folder: RunFolder, like: str | Path | None) -> Dataset:
    """A run keeps the split that it began with, or takes that of its parent or of `like`."""
    if folder.data.exists():
        dataset = inputs.as_split_by(folder)
    elif setup.parent is not None:
        dataset = inputs.as_split_by(setup.parent.folder)
    elif like is not None:
        dataset = inputs.as_split_by(RunFolder(like))
    else:
        dataset = inputs.split(setup)
    setup.spec.weights.check_unseen(dataset)
    counts = [len(dataset.split(split)) for split in SPLITS]
    log.info("Run %s: %d training, %d validation and %d test examples.", folder.path, *counts)
    return dataset


def _begin(setup: Setup, inputs: Inputs, dataset: Dataset, folder: RunFolder) -> None:
    hosts.wait("checked")
    if hosts.is_leader():
        spec, task_spec = setup.spec, setup.plan.task_spec
        record = manifest.describe(spec, task_spec, setup.task, setup.sampler, inputs.identity)
        is_final = spec.weights.tensors and not spec.architecture.trained_stages
        weights = spec.weights if is_final else None
        folder.begin(record, loading.to_plain(setup.config), dataset, weights)
        plugins.trust(plugins.locate(setup.config.data.builder, "data_builders"))
        if setup.parent is not None and setup.config.train.continue_from:
            folder.checkpoints.copy_epochs_from(setup.parent.folder.checkpoints)
    hosts.wait("begun")
    if not hosts.is_leader():
        claims.check_shared(folder, setup, inputs)


def _cache_features(
    setup: Setup, dataset: Dataset, sampler: Sampler, announce: bool
) -> FeatureStore:
    config = setup.config
    store = FeatureStore(Extractor(setup.spec), sampler, config.data.seed)
    # A fine-tuned backbone meets the test videos only once it is trained.
    needed = [e for e in dataset.examples if e.split != "test" or not config.model.finetune_from]
    needed += dataset.target
    to_prepare = sum(len(request.views) for request in store.missing(needed, config.augment.views))
    on_estimate = estimate.Estimate.of(setup, dataset, to_prepare).announce if announce else None
    store.fill(hosts.share(needed), config.augment.views, on_estimate)
    if on_estimate:
        on_estimate(0)  # The clips may have taken too little time to show their pace.
    hosts.wait("features")
    store.fill(needed, config.augment.views)  # Finds work only where hosts share no cache.
    return store


def _prepare_adaptation(
    setup: Setup, dataset: Dataset, folder: RunFolder, examples: Sequence[Example] | None
) -> None:
    """A plain run gives the pseudo-labels, and the score to compare with on a labelled target."""
    if setup.plan.adaptation == adaptation.PSEUDO_LABELS:
        unadapted = _train_without_adaptation(setup, folder, examples)
        if hosts.is_leader() and not folder.pseudo_labels.exists():
            from vidjax.training import pseudo_labels  # Late, as it imports scikit-learn.

            storage.write_json(folder.pseudo_labels, pseudo_labels.of_target(unadapted, dataset))
        hosts.wait("pseudo-labels")
    elif any(example.is_labelled for example in dataset.target):
        _train_without_adaptation(setup, folder, examples)


def _train_without_adaptation(
    setup: Setup, folder: RunFolder, examples: Sequence[Example] | None
) -> Run:
    values = {k: v for k, v in loading.flatten(setup.config).items() if not k.startswith("adapt.")}
    if setup.parent is not None and setup.config.train.continue_from:
        values["train.continue_from"] = str(setup.parent.folder.unadapted)
    return train(loading.from_plain(values), folder.unadapted, examples=examples)


def _save_model(setup: Setup, model: VideoModel, dataset: Dataset, folder: RunFolder) -> None:
    folder.checkpoints.save_model(setup.spec.checkpointed(model))
    trained = setup.spec.with_weights_of(model, dataset)
    if trained is not setup.spec:
        folder.save_tuned(trained.weights)


def _calibrate_and_report(
    setup: Setup, dataset: Dataset, epochs: history.History, folder: RunFolder
) -> None:
    """Works on the model as read back from the folder, so a run that finishes also loads."""
    # Imported late: scikit-learn and Matplotlib would delay the first step by seconds.
    from vidjax.evaluation.results import write_results

    history.write_table(folder.history, epochs)
    others = setup.plan.builder.calibration_examples(setup.config.data)
    run = load_uncalibrated(folder).calibrated(dataset.validated_on(others))
    examples = dataset.split("train")
    timed = [examples[n] for n in np.unique(sample.evenly(len(examples), _CLIPS_TO_TIME))]
    folder.save_calibration(run.calibration, float(np.median(list(map(run.sampler.span, timed)))))
    write_results(run, dataset, epochs, history.best_epoch(epochs, run.task.selection_metric))
