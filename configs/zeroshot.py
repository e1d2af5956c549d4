"""Settings for `vidjax zeroshot`, which makes a run from its classes' names or descriptions."""

from ml_collections import ConfigDict, FieldReference

from vidjax.config import base


def get_config(preset: str = "") -> ConfigDict:
    config = ConfigDict()
    config.recipe = ""
    config.data = dict(builder="folder", num_frames=2 if base.is_small(preset) else 4)
    config.data.framing = "whole"
    # The backbone and the templates are the best on training clips: docs/results.md has the method.
    config.model = dict(
        backbone="siglip-base", weights=FieldReference("imagenet", field_type=object)
    )
    config.words = dict(classes=(), templates=("{}", "a person {}", "a person practicing {}"))
    config.words.seconds = 4.0
    return config
