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

from vidjax import parallel
from vidjax.data.batches import Inputs, collate
from vidjax.data.examples import Dataset, Example
from vidjax.data.quantity import Quantity
from vidjax.data.survey import Sampler
from vidjax.errors import UnreadableFileError, UserError
from vidjax.features.extractor import Job
from vidjax.features.pixels import Encoder, encoder
from vidjax.features.store import FeatureStore
from vidjax.models.classifier import Model, build_model
from vidjax.models.heads import HeadSettings
from vidjax.runs.calibration import Calibration, Embeddings, Estimates
from vidjax.runs.checkpoints import Checkpoints
from vidjax.runs.folder import RunFolder

_CLIPS_AT_ONCE = 8
_CLIPS_TO_CALIBRATE = 3000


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
        self.config = folder.read(folder.config)
        self.sampler = Sampler.of(manifest["preprocessing"])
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

        def decode(path: str | Path) -> Job[str] | UnreadableFileError:
            try:
                clip = self.sampler.read(path, self.extractor.input_size)
            except UnreadableFileError as error:
                return error
            return Job(str(path), clip.frames, times=clip.times)

        def jobs() -> Iterator[Job[str]]:
            for job in parallel.thread_map(decode, paths):
                if isinstance(job, Job):
                    yield job
                else:
                    failures.append(job)

        for path, inputs in self.extractor.stream(jobs()):
            yield self._prediction(path, self.answer([inputs]))
        yield from failures

    def score(self, examples: Sequence[Example]) -> Answers:
        """Answers for examples with digests, through the feature cache."""
        return self.answer(self._stored(examples))

    def answer(self, clips: Iterable[Inputs]) -> Answers:
        scores, embeddings = self.apply(clips)
        if self.quantity is None:
            return Answers(scores)
        estimates = self._calibration.apply(self.quantity, scores, embeddings)
        return Answers(scores.reshape(len(scores), len(self.classes), -1).sum(axis=2), estimates)

    def apply(
        self, clips: Iterable[Inputs]
    ) -> tuple[Float[np.ndarray, "clips outputs"], Embeddings]:
        """Returns the model's probabilities, and its embedding of each clip."""
        parts, pairs = [], zip(clips, itertools.repeat(0))
        whole = self.extractor.whole_clip(self.sampler.num_frames)
        while chunk := list(itertools.islice(pairs, _CLIPS_AT_ONCE)):
            batch = collate(chunk, _CLIPS_AT_ONCE, whole)
            outputs = _apply(self._graph, self._state, batch.inputs, batch.mask)
            parts.append([np.asarray(output)[: len(chunk)] for output in outputs])
        scores, embeddings = map(np.concatenate, zip(*parts, strict=True))
        return scores, embeddings

    def calibrate(self, dataset: Dataset) -> None:
        """Fits the intervals of the run's quantity, if it has one, on the validation split."""
        if self.quantity is not None:
            train, validation = dataset.split("train"), dataset.split("validation")
            _, known = self.apply(self._stored(train[:: -(-len(train) // _CLIPS_TO_CALIBRATE)]))
            bins, held_out = self.apply(self._stored(validation))
            truth = self.quantity.position(self.quantity.of(validation))
            Calibration.fit(known, held_out, bins, truth).save(self.folder.calibration)

    @functools.cached_property
    def _calibration(self) -> Calibration:
        return Calibration.load(self.folder.calibration)

    def _stored(self, examples: Sequence[Example]) -> Iterator[Inputs]:
        store = FeatureStore(self.extractor, self.sampler)
        store.fill(store.missing(examples))
        return map(store.load, examples)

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
    if not checkpoints.has_model() or (
        manifest.get("quantity") and not folder.calibration.exists()
    ):
        raise UserError(f"{folder.path} has no trained model yet. Repeat its command to finish it.")
    name, settings = manifest["head"]["name"], HeadSettings(**manifest["head"]["settings"])
    model = nnx.eval_shape(lambda: build_model(name, settings, nnx.Rngs(0)))
    checkpoints.load_model(model)
    extractor = encoder(folder.read_weights(), preprocessing["size"])
    if any(preprocessing[key] != value for key, value in extractor.preprocessing.items()):
        raise UserError(
            f"{folder.path} was trained with {preprocessing}, but its backbone now "
            f"uses {extractor.preprocessing}."
        )
    return Run(folder, extractor, model)
