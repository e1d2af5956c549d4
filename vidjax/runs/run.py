"""A trained model, ready to apply."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, TypedDict

import jax
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from vidjax import classical  # noqa: F401  (registers itself)
from vidjax.base import (
    parallel,
)
from vidjax.base.errors import UnreadableFileError, UserError
from vidjax.config.loading import from_plain, to_plain
from vidjax.data.batches import Inputs, collate
from vidjax.data.examples import Dataset, Example
from vidjax.data.quantity import Quantity
from vidjax.data.sampler import Sampler
from vidjax.features.extractor import Job
from vidjax.features.pixels import Encoder, encoder
from vidjax.features.store import FeatureStore
from vidjax.models.classifier import Model, build_model
from vidjax.models.heads import HeadSettings
from vidjax.runs import temperature
from vidjax.runs.calibration import Calibration, Embeddings, Estimates
from vidjax.runs.checkpoints import Checkpoints
from vidjax.runs.folder import RunFolder

_CLIPS_AT_ONCE = 8
_CLIPS_TO_CALIBRATE, _CLIPS_TO_TIME = 3000, 64

Scores = Float[np.ndarray, "clips outputs"]


class Prediction(TypedDict):
    path: str
    label: str
    probabilities: dict[str, float]
    estimate: NotRequired[dict[str, Any]]


class Answers(NamedTuple):
    probabilities: Float[np.ndarray, "clips classes"]
    estimates: Estimates | None = None  # where the classes are bands of a quantity


class Run:
    def __init__(self, folder: RunFolder, extractor: Encoder, model: Model):
        manifest = folder.read_manifest()
        self.folder, self.extractor = folder, extractor
        self.classes: list[str] = manifest["classes"]
        self.quantity = Quantity(**manifest["quantity"]) if manifest.get("quantity") else None
        self.config = to_plain(from_plain(folder.read(folder.config)))
        self.sampler = Sampler.of(manifest["preprocessing"])
        self.views = self.sampler.views(self.config["test"]["clips"], self.config["test"]["crops"])
        self.temperature: float = manifest.get("temperature", 1.0)
        self.span: float | None = manifest.get("span")  # of a training clip, in seconds
        self.model = model
        self._graph, state = nnx.split(model)
        self._state = jax.device_put(state)

    def predict(self, path: str | Path) -> Prediction:
        """Returns the label and the class probabilities for one video or still."""
        (result,) = self.predict_all([path])
        if isinstance(result, UnreadableFileError):
            raise result
        return result

    def predict_all(
        self, paths: Iterable[str | Path]
    ) -> Iterator[Prediction | UnreadableFileError]:
        """Yields a prediction for each file that reads, in order, then an error for each other."""
        failures: list[UnreadableFileError] = []

        def decode(path: str | Path) -> list[Job[str]] | UnreadableFileError:
            try:
                clips = [view.read(path, self.extractor.input_size) for view in self.views]
            except UnreadableFileError as error:
                return error
            return [Job(str(path), clip.frames, times=clip.times) for clip in clips]

        def jobs() -> Iterator[Job[str]]:
            for decoded in parallel.thread_map(decode, paths):
                if isinstance(decoded, list):
                    yield from decoded
                else:
                    failures.append(decoded)

        for views in parallel.chunks(self.extractor.stream(jobs()), len(self.views)):
            outputs = self.apply(inputs for _, inputs in views)
            means = (part.mean(axis=0, keepdims=True) for part in outputs)
            yield self._prediction(views[0][0], self.answer(*means))
        yield from failures

    def score(self, examples: Sequence[Example]) -> Answers:
        """Answers for examples with digests, through the feature cache."""
        return self.answer(*self._over_views(examples))

    def answer(self, scores: Scores, embeddings: Embeddings) -> Answers:
        """Turns what `apply` gives into calibrated probabilities, and estimates."""
        if self.quantity is None:
            return Answers(temperature.apply(scores, self.temperature))
        estimates = self._calibration.apply(self.quantity, scores, embeddings)
        return Answers(scores.reshape(len(scores), len(self.classes), -1).sum(axis=2), estimates)

    def apply(self, clips: Iterable[Inputs]) -> tuple[Scores, Embeddings]:
        """Returns the model's probabilities, and its embedding of each clip."""
        parts = []
        whole = self.extractor.whole_clip(self.sampler.num_frames)
        for chunk in parallel.chunks(zip(clips, itertools.repeat(0)), _CLIPS_AT_ONCE):
            batch = collate(chunk, _CLIPS_AT_ONCE, whole)
            outputs = _apply(self._graph, self._state, batch.inputs, batch.mask)
            parts.append([np.asarray(output)[: len(chunk)] for output in outputs])
        scores, embeddings = map(np.concatenate, zip(*parts, strict=True))
        return scores, embeddings

    def calibrate(self, dataset: Dataset) -> None:
        """Fits the temperature, or a quantity's intervals, on the validation split."""
        train, validation = dataset.split("train"), dataset.split("validation")
        if self.quantity is not None:
            _, known = self._over_views(_some(train, _CLIPS_TO_CALIBRATE))
            bins, held_out = self._over_views(validation)
            truth = self.quantity.position(self.quantity.of(validation))
            Calibration.fit(known, held_out, bins, truth).save(self.folder.calibration)
        elif self.config["test"]["calibrate"]:
            labels = np.array(dataset.targets("validation"))
            self.temperature = temperature.fit(self._over_views(validation)[0], labels)
        spans = [self.sampler.span(e) for e in _some(train, _CLIPS_TO_TIME)]
        self.span = float(np.median(spans))
        self.folder.amend(temperature=self.temperature, span=self.span)

    @functools.cached_property
    def _calibration(self) -> Calibration:
        return Calibration.load(self.folder.calibration)

    def _over_views(self, examples: Sequence[Example]) -> tuple[Scores, Embeddings]:
        each = []
        for view in self.views:
            store = FeatureStore(self.extractor, view)
            store.fill(store.missing(examples))
            each.append(self.apply(map(store.load, examples)))
        scores, embeddings = (np.mean(parts, axis=0) for parts in zip(*each, strict=True))
        return scores, embeddings

    def _prediction(self, path: str, answers: Answers) -> Prediction:
        (row,) = answers.probabilities
        probabilities = dict(zip(self.classes, row.tolist(), strict=True))
        found = Prediction(path=path, label=self.classes[row.argmax()], probabilities=probabilities)
        if self.quantity is not None and answers.estimates is not None:
            value, low, high, novelty = (part.item() for part in answers.estimates)
            found["estimate"] = {
                "name": self.quantity.name,
                "unit": self.quantity.unit,
                "value": value,
                "interval": [low, high],
                "novelty": novelty,
            }
        return found


def _some(examples: Sequence[Example], most: int) -> Sequence[Example]:
    return examples[:: -(-len(examples) // most)]


@jax.jit
def _apply(
    graph: nnx.GraphDef[Model], state: nnx.State, inputs: Inputs, mask: Array
) -> tuple[Array, Array]:
    model = nnx.merge(graph, state)
    return nnx.softmax(model(inputs, mask)), model.embed(inputs, mask)


def load_run(path: str | Path) -> Run:
    """Opens a run folder. It needs nothing outside the folder, and runs no code from it."""
    folder = RunFolder(path)
    manifest = folder.read_manifest()
    checkpoints, preprocessing = Checkpoints(folder.checkpoints), manifest["preprocessing"]
    calibrated = (
        "temperature" in manifest
        if manifest["format_version"] > 1
        else folder.calibration.exists() or not manifest.get("quantity")
    )
    if not (checkpoints.has_model() and calibrated):
        raise UserError(f"{folder.path} has no trained model yet. Repeat its command to finish it.")
    name, settings = manifest["head"]["name"], HeadSettings(**manifest["head"]["settings"])
    backbone = manifest["weights"]["backbone"]
    model = nnx.eval_shape(lambda: build_model(backbone, name, settings, nnx.Rngs(0)))
    checkpoints.load_model(model)
    extractor = encoder(folder.read_weights(), preprocessing["size"], preprocessing.get("grid", 0))
    if any(preprocessing[key] != value for key, value in extractor.preprocessing.items()):
        raise UserError(
            f"{folder.path} was trained with {preprocessing}, but its backbone now "
            f"uses {extractor.preprocessing}."
        )
    return Run(folder, extractor, model)
