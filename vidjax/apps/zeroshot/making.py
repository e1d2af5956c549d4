"""From classes in words to a run folder that every command accepts."""

import logging
import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
from ml_collections import ConfigDict

from vidjax.apps.zeroshot import classes as classes_lib
from vidjax.base import cache, plugins, progress, storage
from vidjax.base.errors import UserError, check_number, check_type
from vidjax.base.registry import look_up
from vidjax.config import loading
from vidjax.data.examples import Dataset
from vidjax.data.sampler import FRAMINGS, Sampler
from vidjax.models import arrays, text
from vidjax.models.heads import words
from vidjax.models.spec import Architecture, ModelSpec
from vidjax.models.video_model import VideoModel
from vidjax.models.weights import Weights
from vidjax.runs import manifest
from vidjax.runs.folder import RunFolder
from vidjax.runs.loading import load_run
from vidjax.runs.run import Run

log = logging.getLogger(__name__)

Sentences = dict[str, list[str]]  # by class

DEFAULT_CONFIG = "zeroshot"

_TASK = manifest.TaskSpec("class", {}, {})
_LONGEST_NAME = 4  # words
_STARTS_A_SENTENCE = re.compile(r"(a|an|the|someone|somebody|person|people) ")


@progress.keeping_root_logger()
def zeroshot(
    classes: classes_lib.Classes | None = None,
    workdir: str | Path | None = None,
    *,
    config: str | Path = DEFAULT_CONFIG,
    overrides: Mapping[str, Any] | None = None,
) -> Run:
    """Makes a run that tells classes apart by their names or descriptions, with no training.

    Args:
        classes: A list of names; a dict from each name to one description or several; or text, a
            file or a folder, as `--classes` takes them. By default, those of the config.
        workdir: The run's folder. By default it is one under runs/.
        config: A recipe, as NAME[:PRESET] or a Python file.
        overrides: Values for its keys, by their dotted names.
    """
    check_type("config", config, str, os.PathLike)
    check_type("overrides", overrides, Mapping, type(None))
    recipe = loading.load(os.fspath(config), overrides, kind="words")
    if classes is None and not recipe.words.classes:
        raise UserError('Name the classes: --classes "a,b", or --classes FILE.')
    described = classes_lib.read(list(recipe.words.classes) if classes is None else classes)
    sentences = _sentences(described, recipe.words.templates)
    settled = _settled(recipe)
    spec = _spec(settled, len(sentences))
    for own in sentences.values():
        check_script(own, spec.weights)
    record = _manifest(settled, spec, sentences)
    identity = {key: record[key] for key in ("classes", "words", "preprocessing")}
    identity |= {"sha256": spec.weights.digest, "builder": settled["data"]["builder"]}
    record["data"] = {"identity": cache.key(identity, settled["words"]["seconds"])}

    name = f"{loading.short_name(os.fspath(config))}-{record['data']['identity'][:8]}"
    folder = RunFolder(Path("runs", name) if workdir is None else workdir)
    _check_free(folder, record)
    if folder.metrics.exists():
        log.info("%s is already made.", folder.path)
        return load_run(folder.path)
    matcher = text.load(spec.weights.backbone, spec.weights)
    model = _model(spec, matcher, _embedded(matcher, sentences))
    with storage.sole_writer(folder.path):
        _check_free(folder, record)
        no_data = Dataset(list(sentences), examples=[], unreadable=[], dropped=[])
        folder.begin(record, settled, no_data, spec.weights)
        plugins.trust(plugins.locate(settled["data"]["builder"], "data_builders"))
        folder.checkpoints.save_model(spec.checkpointed(model))
        folder.save_calibration({}, settled["words"]["seconds"])
        storage.write_json(folder.metrics, {"train": {"count": 0}})
    return load_run(folder.path)


def default_embedder(folder: RunFolder) -> Run:
    """Returns the default recipe's model, in memory. It embeds clips, and has no real classes.

    `folder` is only what its messages name.
    """
    settled = _settled(loading.load(DEFAULT_CONFIG, kind="words"))
    task = _TASK.build(["", " "])
    spec = _spec(settled, task.num_outputs)
    model = _model(spec, text.load(spec.weights.backbone, spec.weights))
    seconds = settled["words"]["seconds"]
    return Run(folder, settled, spec, model, task, _sampler(settled, spec), {}, seconds)


def check_script(sentences: Sequence[str], weights: Weights) -> None:
    """The default checkpoints know English, and would match other scripts at random."""
    is_default = weights.origin is not None and weights.origin.location == weights.spec.repo
    for sentence in sentences if is_default else ():
        scripts = {
            unicodedata.name(letter, "").split(" ")[0] for letter in sentence if letter.isalpha()
        }
        if scripts - {"LATIN", "MICRO"}:
            raise UserError(
                f"{weights.backbone} reads English, and not {sentence!r}. A class may have any "
                "name if it has an English description, as in 'NAME: a person runs'."
            )


def _sentences(described: classes_lib.Described, templates: Sequence[str]) -> Sentences:
    """Puts names in the templates, and leaves descriptions as they are.

    Words that all classes share favour none, so the templates are for all classes or for none.
    """
    if not templates or not all("{}" in template for template in templates):
        raise UserError("Each of words.templates needs a {} for the name, as in 'a video of {}'.")
    names = {name: classes_lib.in_words(name) for name in described}
    if any(described.values()) or any(map(_is_description, names.values())):
        templates = ["{}"]
    sentences = {}
    for name, descriptions in described.items():
        if not descriptions and not any(letter.isalpha() for letter in name):
            raise UserError(f"The class {name!r} has no words. Describe it, as in '{name}: a dog'.")
        sentences[name] = descriptions or [t.replace("{}", names[name]) for t in templates]
    first_with: dict[tuple[str, ...], str] = {}
    for name, own in sentences.items():
        other = first_with.setdefault(tuple(sorted(map(str.lower, own))), name)
        if other != name:
            raise UserError(f"The classes {other!r} and {name!r} say the same: {own[0]!r}.")
    return sentences


def _is_description(name: str) -> bool:
    return len(name.split()) > _LONGEST_NAME or bool(_STARTS_A_SENTENCE.match(name))


def _settled(recipe: ConfigDict) -> dict[str, Any]:
    """Returns the recipe as a whole config. Its classes are recorded in the manifest instead."""
    config = loading.to_plain(loading.from_plain(loading.to_plain(recipe)))
    config["model"]["head"] = words.NAME
    del config["words"]["classes"]
    check_number("words.seconds", config["words"]["seconds"], 0, 3600)
    look_up(dict.fromkeys(FRAMINGS), config["data"]["framing"], "data.framing")
    builder = config["data"]["builder"]
    if builder not in plugins.bundled("data_builders"):
        config["data"]["builder"] = str(plugins.locate(builder, "data_builders"))
    return config


def _spec(config: Mapping[str, Any], num_classes: int) -> ModelSpec:
    architecture = Architecture.of(config["model"])
    weights = architecture.read_weights(config["model"]["weights"])
    return ModelSpec(architecture, weights, config["data"]["num_frames"], num_classes)


def _sampler(config: Mapping[str, Any], spec: ModelSpec) -> Sampler:
    interpolation = spec.architecture.abstract_backbone.interpolation
    return Sampler.of(config["data"] | {"interpolation": interpolation})


def _manifest(config: Mapping[str, Any], spec: ModelSpec, sentences: Sentences) -> dict[str, Any]:
    task = _TASK.build(list(sentences))
    return manifest.describe(spec, _TASK, task, _sampler(config, spec), "") | {"words": sentences}


def _check_free(folder: RunFolder, record: Mapping[str, Any]) -> None:
    folder.check_free()
    if not folder.manifest.exists():
        if folder.config.exists():
            raise UserError(f"{folder.config} is not part of a run. Choose another --workdir.")
    elif folder.read_manifest()["data"] != record["data"]:
        raise UserError(
            f"{folder.path} holds a run with other classes, words or settings. "
            "Choose another --workdir."
        )


def _embedded(matcher: text.Matcher, sentences: Sentences) -> Float[np.ndarray, "classes joint"]:
    """Returns the mean of each class's sentences."""
    embedded = matcher.embed_text([one for own in sentences.values() for one in own])
    ends = np.cumsum([len(own) for own in sentences.values()])
    return np.array([part.mean(axis=0) for part in np.split(embedded, ends[:-1])])


def _model(
    spec: ModelSpec,
    matcher: text.Matcher,
    sentences: Float[np.ndarray, "classes joint"] | None = None,
) -> VideoModel:
    model = spec.build_abstract()
    model.head.scorer = matcher.scorer  # type: ignore[attr-defined]
    if sentences is None:
        sentences = np.zeros(arrays.split(model)[1]["head-sentences"].shape, np.float32)
    return arrays.replaced(model, {"head-sentences": sentences})
