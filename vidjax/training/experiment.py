"""One experiment, from its config to a finished run folder."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable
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
from vidjax.errors import UserError
from vidjax.features.pixels import encoder
from vidjax.features.store import FeatureStore
from vidjax.models import weights as weights_lib
from vidjax.models.classifier import Classifier, Model, build_model, head_settings
from vidjax.models.heads import HEADS
from vidjax.models.pixels import PIXEL_MODELS
from vidjax.registry import look_up
from vidjax.runs.checkpoints import Checkpoints
from vidjax.runs.folder import RunFolder
from vidjax.runs.run import Run
from vidjax.training import estimate, history, loop, optimizers
from vidjax.training.feed import Feed
from vidjax.training.objectives import binned_cross_entropy, cross_entropy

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
        _check_model(config)
        weights = weights_lib.resolve(config.model.backbone, config.model.weights)
        extractor = encoder(weights, config.model.frame_size)
        optimizer = optimizers.chosen(config.train)
        settings = head_settings(plain, extractor.features, listing.outputs)
        model = jax.jit(lambda key: build_model(config.model.head, settings, nnx.Rngs(key)))(
            jax.random.key(config.seed)
        )
        folder = claim(workdir) if workdir else None
        if folder is None:
            storage.check_folder(DEFAULT_HOME)

        views, sampler = config.augment.views, Sampler.of(config.data)
        augmentation = Augmentation(**{k: v for k, v in config.augment.items() if k != "views"})
        store = FeatureStore(extractor, sampler, augmentation, config.data.seed)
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
            estimate.announce(config, extractor, model, to_embed, to_train)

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
            estimate.announce(config, extractor, model, sum(len(v) for _, v in missing), counts[0])
        store.fill(store.missing(hosts.share(dataset.examples), views))
        hosts.wait("features")
        store.fill(missing)  # Finds work only where hosts share no cache.

        _fit_and_report(config, folder, dataset, store, model, optimizer)
        return folder


def _check_model(config: ConfigDict) -> None:
    head, backbone = config.model.head, config.model.backbone
    look_up(HEADS | PIXEL_MODELS, head, "head")
    if (head in PIXEL_MODELS) != (backbone == weights_lib.NONE.backbone):
        raise UserError(
            f"model.head={head} does not go with model.backbone={backbone}. The backbone is none "
            f"for the models that read pixels ({', '.join(PIXEL_MODELS)}), and for no other."
        )
    if head in PIXEL_MODELS and (config.augment.views or config.model.standardize):
        raise UserError(
            f"{head} augments and scales its frames itself. "
            "Set augment.views to 0 and model.standardize to false."
        )


def _fit_and_report(
    config: ConfigDict,
    folder: RunFolder,
    dataset: Dataset,
    store: FeatureStore,
    model: Model,
    optimizer: Callable[[int], optax.GradientTransformation],
) -> None:
    training, validation = (
        Feed(
            dataset.split(split),
            dataset.targets(split),
            store.load,
            store.extractor.whole_clip(config.data.num_frames),
            config.train.batch_size,
            config.augment.views * (split == "train"),
        )
        for split in ("train", "validation")
    )
    if config.model.standardize and isinstance(model, Classifier):
        views = range(1 + config.augment.views)
        model.standardize(
            store.load(example, view) for example in training.examples for view in views
        )
    checkpoints = Checkpoints(folder.checkpoints)
    with history.tensorboard(folder.tensorboard) as show:
        epochs = loop.fit(
            model,
            optimizer(config.train.epochs * training.steps),
            training,
            validation,
            epochs=config.train.epochs,
            seed=config.seed,
            checkpoints=checkpoints,
            objective=binned_cross_entropy if dataset.quantity else cross_entropy,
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
        run.calibrate(dataset)
        write_results(run, dataset, history.rows(epochs), history.best_epoch(epochs))
        checkpoints.discard_progress()
    hosts.wait("reported")
