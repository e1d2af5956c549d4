"""From a config's `model` keys to the network that trains, and to what it reads."""

import dataclasses
from typing import Any

import jax
from flax import nnx
from ml_collections import ConfigDict

from vidjax import classical  # noqa: F401  (registers itself)
from vidjax.base.errors import UserError, bullets
from vidjax.base.registry import look_up
from vidjax.config.loading import to_plain
from vidjax.data.examples import SPLITS, Dataset
from vidjax.features.extractor import Extractor
from vidjax.features.pixels import Encoder, Pixels, encoder
from vidjax.models import weights as weights_lib
from vidjax.models.classifier import Classifier, Model, build_model, head_settings
from vidjax.models.heads import HEADS, HeadSettings
from vidjax.models.pixels import PIXEL_MODELS
from vidjax.runs.checkpoints import Checkpoints
from vidjax.runs.folder import RunFolder
from vidjax.training.finetune import FineTuned


@dataclasses.dataclass(frozen=True)
class Learner:
    settings: HeadSettings
    model: Model  # what the run's checkpoint keeps
    extractor: Encoder  # what feeds that, with the weights as they were before training
    network: Model | FineTuned  # what trains
    source: Encoder  # what feeds that
    trainable: Any = nnx.Param

    @classmethod
    def of(cls, config: ConfigDict, outputs: int) -> "Learner":
        _check(config)
        head, backbone = config.model.head, config.model.backbone
        weights = weights_lib.resolve(backbone, config.model.weights)
        grid = getattr(HEADS.get(head), "grid", 0)
        extractor = encoder(weights, config.model.frame_size, grid)
        settings = head_settings(to_plain(config), extractor.features, outputs)
        model = jax.jit(lambda key: build_model(backbone, head, settings, nnx.Rngs(key)))(
            jax.random.key(config.seed)
        )
        if not config.model.finetune_from:
            return cls(settings, model, extractor, model, extractor)
        assert isinstance(extractor, Extractor) and isinstance(model, Classifier)
        tuned = FineTuned(extractor, model, config)
        frames = Pixels(extractor.input_size)
        return cls(settings, model, extractor, tuned, frames, tuned.trainable())

    @property
    def reads_pixels(self) -> bool:
        return isinstance(self.source, Pixels)

    def check_unseen(self, dataset: Dataset) -> None:
        """Raises if the backbone was fitted to examples that this run would score."""
        weights = self.extractor.weights
        barred = {split: weights.held_out_from(split) for split in SPLITS}
        if leaked := [
            f"{example.id} ({example.split})"
            for example in dataset.examples
            if example.fingerprints & barred[example.split]
        ]:
            raise UserError(
                f"The weights {weights.source} were fine-tuned on examples that this run holds "
                "out, or on others of their groups, which would inflate its score. Give both runs "
                f"the same data.seed, data.split and data.fold.{bullets(leaked, 5)}"
            )

    def inherit_head(self, source: RunFolder, dataset: Dataset, head: str) -> None:
        """Starts from another run's trained head."""
        manifest = source.read_manifest()
        wanted = {"name": head, "settings": dataclasses.asdict(self.settings)}
        if (manifest["head"], manifest["data"]["identity"]) != (wanted, dataset.identity):
            raise UserError(f"model.inherit_head needs the head and the data of {source.path}.")
        Checkpoints(source.checkpoints).load_model(self.model)

    def trained_extractor(self, dataset: Dataset) -> Encoder:
        """Returns the extractor that goes with the trained model."""
        if not (isinstance(self.network, FineTuned) and isinstance(self.extractor, Extractor)):
            return self.extractor
        weights = self.extractor.weights.updated(self.network.backbone, dataset)
        return Extractor(weights, self.extractor.input_size, self.extractor.grid)


def _check(config: ConfigDict) -> None:
    head, backbone = config.model.head, config.model.backbone
    look_up(HEADS | PIXEL_MODELS, head, "head")
    from_scratch = backbone == weights_lib.NONE.backbone
    if head not in (PIXEL_MODELS if from_scratch else HEADS):
        raise UserError(
            f"model.head={head} does not go with model.backbone={backbone}. The backbone is none "
            f"for the models that read pixels ({', '.join(PIXEL_MODELS)}), and for no other."
        )
    if head == "rbm" and config.model.finetune_from:
        raise UserError("The rbm head codes fixed features. Set model.finetune_from to nothing.")
    if from_scratch and (
        config.augment.views or config.model.standardize or config.model.finetune_from
    ):
        raise UserError(
            f"{head} has no backbone, and augments and scales its frames itself. Set "
            "augment.views to 0, model.standardize to false and model.finetune_from to nothing."
        )
