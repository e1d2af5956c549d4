"""Words, for the backbones that were trained with them: X-CLIP and SigLIP.

matcher = text.load("xclip-base")
sentences = matcher.embed_text(["a person falls", "a person walks"])
matcher.logits(features, sentences)  # [clips, frames, width] to [clips, 2]
matcher.embed_clips(features)  # unit vectors, to compare clips with each other
"""

import json
from pathlib import Path

from vidjax.base.errors import UserError
from vidjax.base.registry import look_up
from vidjax.models import weights as weights_lib
from vidjax.models.backbones import BACKBONES, BackboneSpec
from vidjax.models.pretrained import Checkpoint
from vidjax.models.text.matcher import Matcher
from vidjax.models.text.scorers import Scorer
from vidjax.models.text.transformers_names import SCORERS

__all__ = ["Matcher", "Scorer", "check_knows_words", "knows_words", "load", "scorer_for"]


def knows_words(backbone: str) -> bool:
    """Says whether the backbone of this name has a text tower."""
    family = BACKBONES[backbone].family if backbone in BACKBONES else None
    return family is not None and family.model_type in SCORERS


def check_knows_words(backbone: str) -> None:
    if not knows_words(backbone):
        look_up(BACKBONES, backbone, "backbone")
        others = ", ".join(filter(knows_words, BACKBONES))
        raise UserError(f"The backbone {backbone} knows no words. These do: {others}.")


def scorer_for(backbone: BackboneSpec) -> BackboneSpec:
    """Returns the scorer of the checkpoint that has sized a backbone, without reading a file."""
    assert backbone.family is not None
    return SCORERS[backbone.family.model_type].sized(json.loads(backbone.config))


def load(backbone: str, weights: str | Path | weights_lib.Weights = "imagenet") -> Matcher:
    """Returns the matcher for a backbone's features.

    `weights` is a value of `model.weights`, or weights that are already read, such as a run's
    `run.spec.weights`. For a run, the text tower is of the revision that the run recorded.
    """
    check_knows_words(backbone)
    family = BACKBONES[backbone].family
    assert family is not None
    if not isinstance(weights, weights_lib.Weights):
        checkpoint = weights_lib.checkpoint_at(backbone, weights)
        if checkpoint is not None:
            return Matcher(family.model_type, checkpoint)
        weights = weights_lib.resolve(backbone, weights)
    return Matcher(family.model_type, _origin(weights))


def _origin(weights: weights_lib.Weights) -> Checkpoint:
    """Returns the checkpoint whose text tower goes with these weights."""
    if weights.is_tuned:
        raise UserError(
            f"The weights {weights.source} are fine-tuned, so their features no longer match words."
        )
    if weights.origin is None:
        raise UserError(
            f"The weights {weights.source} come without a tokenizer. To use words, give "
            "the checkpoint's id on the hub, or its whole folder."
        )
    folder = weights.origin.location
    was_copied = weights.revision is None and weights.source != folder
    if was_copied and not _holds(folder, weights):
        raise UserError(
            f"The text tower for {weights.source} was in {folder}, which has changed or is gone."
        )
    return weights.origin


def _holds(folder: str, weights: weights_lib.Weights) -> bool:
    if not Path(folder).is_dir():
        return False
    return weights_lib.resolve(weights.backbone, folder).digest == weights.digest
