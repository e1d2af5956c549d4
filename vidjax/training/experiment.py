"""One experiment, from its config to a finished run folder."""

import contextlib
import dataclasses
import logging
from pathlib import Path

import jax
import optax
from flax import nnx
from ml_collections import ConfigDict

from vidjax import cache, hosts, storage
from vidjax.config.loading import to_plain
from vidjax.data.augment import Augmentation
from vidjax.data.builder import load_builder
from vidjax.data.examples import SPLITS, Dataset
from vidjax.data.survey import Sampler
from vidjax.features.extractor import Extractor
from vidjax.features.store import FeatureStore
from vidjax.models import weights as weights_lib
from vidjax.models.classifier import Classifier, head_settings
from vidjax.models.heads import HeadSettings
from vidjax.runs.checkpoints import Checkpoints
from vidjax.runs.folder import RunFolder
from vidjax.runs.run import Run
from vidjax.training import estimate, history, loop
from vidjax.training.feed import Feed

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
        extractor = Extractor(weights_lib.resolve(config.model.backbone, config.model.weights))
        settings = head_settings(plain, extractor.features, len(listing.classes))
        model = jax.jit(lambda key: Classifier(config.model.head, settings, nnx.Rngs(key)))(
            jax.random.key(config.seed)
        )
        folder = claim(workdir) if workdir else None
        if folder is None:
            storage.check_folder(DEFAULT_HOME)

        views, sampler = config.augment.views, Sampler(config.data.num_frames, config.data.stride)
        augmentation = Augmentation(**{k: v for k, v in config.augment.items() if k != "views"})
        store = FeatureStore(extractor, sampler, augmentation, config.data.seed)
        parameters = sum(leaf.size for leaf in jax.tree.leaves(nnx.state(model, nnx.Param)))
        # Where files are still to be simulated, the estimate cannot wait for the data.
        if generated := not config.data.path and not all(
            Path(e.path).exists() for e in listing.examples
        ):
            to_train = round(
                len(listing.examples)
                * (1 - config.data.test_fraction)
                * (1 - config.data.validation_fraction)
            )
            estimate.announce(
                config, extractor, len(listing.examples) + views * to_train, to_train, parameters
            )

        dataset = builder.build(config.data, listing)
        key = cache.key(plain, dataset.identity, extractor.weights.digest)[:8]
        folder = folder or claim(DEFAULT_HOME / f"{name}-{key}")
        folder.check_inputs(dataset, extractor.weights)
        if folder.metrics.exists():
            log.info("%s is already finished.", folder.path)
            return folder
        counts = [len(dataset.split(split)) for split in SPLITS]
        log.info("Run %s: %d training, %d validation and %d test examples.", folder.path, *counts)
        hosts.wait("checked")
        if hosts.is_leader():
            preprocessing = dataclasses.asdict(sampler) | extractor.preprocessing
            folder.begin(plain, dataset, extractor.weights, preprocessing, settings)

        missing = store.missing(dataset.examples, views)
        if not generated:
            estimate.announce(
                config, extractor, sum(len(v) for _, v in missing), counts[0], parameters
            )
        store.fill(store.missing(hosts.share(dataset.examples), views))
        hosts.wait("features")
        store.fill(missing)  # Finds work only where hosts share no cache.

        _fit_and_report(config, folder, dataset, store, model, settings)
        return folder


def _fit_and_report(
    config: ConfigDict,
    folder: RunFolder,
    dataset: Dataset,
    store: FeatureStore,
    model: Classifier,
    settings: HeadSettings,
) -> None:
    training, validation = (
        Feed(
            dataset.split(split),
            [dataset.classes.index(example.label) for example in dataset.split(split)],
            store.load,
            store.extractor.whole_clip(settings.num_frames),
            config.train.batch_size,
            config.augment.views * (split == "train"),
        )
        for split in ("train", "validation")
    )
    if config.model.standardize:
        views = range(1 + config.augment.views)
        model.standardize(
            store.load(example, view) for example in training.examples for view in views
        )
    checkpoints = Checkpoints(folder.checkpoints)
    with history.tensorboard(folder.tensorboard) as show:
        epochs = loop.fit(
            model,
            optax.adamw(
                config.train.learning_rate, eps=1e-7, weight_decay=config.train.weight_decay
            ),
            training,
            validation,
            epochs=config.train.epochs,
            seed=config.seed,
            checkpoints=checkpoints,
            on_epoch=show,
        )
        show(epochs)
    if not hosts.on_any([checkpoints.has_model()])[0]:
        checkpoints.save_model(model)
    if hosts.is_leader():
        # Imported late: scikit-learn and matplotlib would delay the first step by seconds.
        from vidjax.evaluation.results import write_results

        history.write_table(folder.history, epochs)
        run = Run(folder, store.extractor, model)
        write_results(run, dataset, history.rows(epochs), history.best_epoch(epochs))
        checkpoints.discard_progress()
    hosts.wait("reported")
