"""A trained model, ready to apply."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypedDict

import jax
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from vidjax import parallel
from vidjax.data.batches import collate
from vidjax.data.examples import Example
from vidjax.data.survey import Sampler
from vidjax.errors import UnreadableFileError, UserError
from vidjax.features.extractor import Extractor, Features, Job
from vidjax.features.store import FeatureStore
from vidjax.models.classifier import Classifier
from vidjax.models.heads import HeadSettings
from vidjax.runs.checkpoints import Checkpoints
from vidjax.runs.folder import RunFolder

_CLIPS_AT_ONCE = 8


class Prediction(TypedDict):
    path: str
    label: str
    probabilities: dict[str, float]


class Run:
    def __init__(self, folder: RunFolder, extractor: Extractor, classifier: Classifier):
        manifest = folder.read_manifest()
        self.folder, self.extractor = folder, extractor
        self.classes: list[str] = manifest["classes"]
        self.config = folder.read(folder.config)
        self.sampler = Sampler(
            *(manifest["preprocessing"][key] for key in ("num_frames", "stride"))
        )
        self._graph, state = nnx.split(classifier)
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
                return Job(str(path), self.sampler.read(path, self.extractor.input_size).frames)
            except UnreadableFileError as error:
                return error

        def jobs() -> Iterator[Job[str]]:
            for job in parallel.thread_map(decode, paths):
                if isinstance(job, Job):
                    yield job
                else:
                    failures.append(job)

        for path, features in self.extractor.stream(jobs()):
            (row,) = self.classify([features])
            probabilities = dict(zip(self.classes, row.tolist(), strict=True))
            yield Prediction(
                path=path, label=self.classes[row.argmax()], probabilities=probabilities
            )
        yield from failures

    def score(self, examples: Sequence[Example]) -> Float[np.ndarray, "examples classes"]:
        """Returns class probabilities for examples with digests, through the feature cache."""
        store = FeatureStore(self.extractor, self.sampler)
        store.fill(store.missing(examples))
        return self.classify(map(store.load, examples))

    def classify(self, clips: Iterable[Features]) -> Float[np.ndarray, "clips classes"]:
        rows, pairs = [], zip(clips, itertools.repeat(0))
        while chunk := list(itertools.islice(pairs, _CLIPS_AT_ONCE)):
            batch = collate(
                chunk, _CLIPS_AT_ONCE, self.extractor.whole_clip(self.sampler.num_frames)
            )
            rows.append(
                np.asarray(_probabilities(self._graph, self._state, batch.inputs, batch.mask))[
                    : len(chunk)
                ]
            )
        return np.concatenate(rows)


@jax.jit
def _probabilities(
    graph: nnx.GraphDef[Classifier], state: nnx.State, inputs: Array, mask: Array
) -> Array:
    return nnx.softmax(nnx.merge(graph, state)(inputs, mask))


def load_run(path: str | Path) -> Run:
    """Opens a run folder. It needs nothing outside the folder, and runs no code from it."""
    folder = RunFolder(path)
    manifest = folder.read_manifest()
    checkpoints = Checkpoints(folder.checkpoints)
    if not checkpoints.has_model():
        raise UserError(f"{folder.path} has no trained model yet. Repeat its command to finish it.")
    name, settings = manifest["head"]["name"], HeadSettings(**manifest["head"]["settings"])
    classifier = nnx.eval_shape(lambda: Classifier(name, settings, nnx.Rngs(0)))
    checkpoints.load_model(classifier)
    extractor = Extractor(folder.read_weights())
    if any(
        manifest["preprocessing"][key] != value for key, value in extractor.preprocessing.items()
    ):
        raise UserError(
            f"{folder.path} was trained with {manifest['preprocessing']}, but its backbone now "
            f"uses {extractor.preprocessing}."
        )
    return Run(folder, extractor, classifier)
