"""One experiment, from its config to a finished run folder."""

import contextlib
import logging
from pathlib import Path

from ml_collections import ConfigDict

from vidjax.base import cache, hosts, storage
from vidjax.config.loading import changes, from_plain, override, to_plain
from vidjax.data import target
from vidjax.data.augment import Augmentation
from vidjax.data.builder import load_builder
from vidjax.data.examples import SPLITS, Dataset, most_frames
from vidjax.data.sampler import Sampler
from vidjax.features.store import FeatureStore
from vidjax.runs.checkpoints import Checkpoints
from vidjax.runs.folder import RunFolder
from vidjax.runs.run import Run
from vidjax.training import estimate, fitting, history, optimizers
from vidjax.training.learner import Learner

log = logging.getLogger(__name__)

DEFAULT_HOME = Path("runs")


def train(config: ConfigDict, workdir: str | Path | None = None, name: str = "run") -> RunFolder:
    """Builds the data, trains, scores and reports; or does what is left of that.

    Without a `workdir`, the folder is runs/NAME-KEY, where the key stands for the config, the data
    and the weights. So the same command resumes, and any change starts a new run.
    """
    plain = to_plain(config)
    with contextlib.ExitStack() as locks:

        def claim(path: str | Path) -> RunFolder:
            folder = RunFolder(path)
            if hosts.is_leader():
                locks.enter_context(storage.sole_writer(folder.path))
            folder.check_config(plain)
            return folder

        # All that can fail quickly comes before anything slow.
        builder = load_builder(config.data.builder)
        listing = builder.listing(config.data)
        elsewhere = config.adapt.target_path and target.listed(
            config.adapt.target_path, listing.classes, config.data.group_pattern
        )
        learner = Learner.of(config, listing.outputs)
        weights = learner.extractor.weights
        optimizers.chosen(config.train)
        folder = claim(workdir) if workdir else None
        if folder is None:
            storage.check_folder(DEFAULT_HOME)

        views, sampler = fitting.stored_views(config, learner), Sampler.of(config.data)
        frames = most_frames([*listing.examples, *elsewhere], sampler.num_frames)
        augmentation = Augmentation.of(config.augment)
        store = FeatureStore(learner.source, sampler, augmentation, config.data.seed)
        # Where files are still to be simulated, the estimate cannot wait for the data.
        if generated := not config.data.path and not all(
            Path(e.path).exists() for e in listing.examples
        ):
            to_train = sum(example.split == "train" for example in listing.examples) or round(
                len(listing.examples)
                * (1 - config.data.test_fraction)
                * (1 - config.data.validation_fraction)
            )
            to_embed = len(listing.examples) + views * to_train
            estimate.announce(config, learner, to_embed, to_train, frames)

        dataset = builder.build(config.data, listing)
        dataset = target.added(dataset, elsewhere, sampler) if elsewhere else dataset
        learner.check_unseen(dataset)
        if config.model.inherit_head:
            learner.inherit_head(RunFolder(config.model.weights), dataset, config.model.head)
        key = cache.key(changes(config), dataset.identity, weights.digest)[:8]
        folder = folder or claim(DEFAULT_HOME / f"{name}-{key}")
        folder.check_inputs(dataset, weights)
        if folder.metrics.exists():
            log.info("%s is already finished.", folder.path)
            return folder
        counts = [len(dataset.split(split)) for split in SPLITS]
        log.info("Run %s: %d training, %d validation and %d test examples.", folder.path, *counts)
        hosts.wait("checked")
        if hosts.is_leader():
            preprocessing = sampler.settings | learner.extractor.preprocessing
            folder.begin(plain, dataset, weights, preprocessing, learner.settings)

        # A fine-tuned backbone meets the test videos only once it is trained.
        needed = [
            e for e in dataset.examples if e.split != "test" or not config.model.finetune_from
        ]
        needed += dataset.target
        missing = store.missing(needed, views)
        if not generated:
            estimate.announce(config, learner, sum(len(v) for _, v in missing), counts[0], frames)
        store.fill(store.missing(hosts.share(needed), views))
        hosts.wait("features")
        store.fill(missing)  # Finds work only where hosts share no cache.

        if any(example.label for example in dataset.target):
            train(override(from_plain(plain), {"adapt.target_path": ""}), folder.unadapted)
        _fit_and_report(config, folder, dataset, store, learner)
        return folder


def _fit_and_report(
    config: ConfigDict, folder: RunFolder, dataset: Dataset, store: FeatureStore, learner: Learner
) -> None:
    checkpoints = Checkpoints(folder.checkpoints)
    with history.tensorboard(folder.tensorboard) as show:
        show(epochs := fitting.fit(config, learner, dataset, store, checkpoints, show))
    if not hosts.on_any([checkpoints.has_model()])[0]:
        checkpoints.save_model(learner.model)
    if hosts.is_leader():
        # Imported late: scikit-learn and matplotlib would delay the first step by seconds.
        from vidjax.evaluation.results import write_results

        history.write_table(folder.history, epochs)
        extractor = learner.trained_extractor(dataset)
        if config.model.finetune_from:
            folder.save_tuned(extractor.weights)
        run = Run(folder, extractor, learner.model)
        run.calibrate(dataset)
        write_results(run, dataset, history.rows(epochs), history.best_epoch(epochs))
        checkpoints.discard_progress()
    hosts.wait("reported")
