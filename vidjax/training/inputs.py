"""The examples that a run is given: what identifies them, and the split that a run has made."""

import contextlib
import dataclasses
from collections.abc import Sequence

from vidjax.base import cache, parallel, progress
from vidjax.base.errors import UnreadableFileError, UserError, bullets
from vidjax.data import survey, target
from vidjax.data.checking import checked_dataset
from vidjax.data.examples import Dataset, Example
from vidjax.runs.folder import RunFolder
from vidjax.training.setup import Setup


@dataclasses.dataclass(frozen=True)
class Inputs:
    """The listed examples, before any is split. Those whose files open have their digests."""

    examples: list[Example]
    unlabelled_domain: list[Example]

    @classmethod
    def read(cls, setup: Setup) -> "Inputs":
        """Makes the files that are generated, and hashes them all."""
        if setup.plan.builder.generates(setup.config.data):
            setup.plan.builder.create_files(setup.config.data)
        listed = setup.plan.listing.examples
        return cls(_with_digests(listed), _with_digests(setup.unlabelled_domain))

    @property
    def identity(self) -> str:
        """Changes with any example's content, target, group or split, but not with its location."""
        rows = [(*_facts(e), e.group, e.split) for e in self.examples + self.unlabelled_domain]
        return cache.key(sorted(rows, key=repr))

    def split(self, setup: Setup) -> Dataset:
        listing = dataclasses.replace(setup.plan.listing, examples=self.examples)
        dataset = checked_dataset(listing, setup.config.data)
        if self.unlabelled_domain:
            return target.added(dataset, self.unlabelled_domain, setup.sampler)
        return dataset

    def as_split_by(self, folder: RunFolder) -> Dataset:
        """Returns the data set of an earlier run on these examples, with their paths of today."""
        self.check_same(folder)
        stored = folder.read_dataset()
        examples = _moved(stored.examples, self.examples)
        unlabelled = _moved(stored.target, self.unlabelled_domain)
        return dataclasses.replace(stored, examples=examples, target=unlabelled)

    def check_same(self, folder: RunFolder) -> None:
        """Raises if the run in a folder was given other examples."""
        identity = folder.read_manifest()["data"]["identity"]
        if identity == self.identity:
            return
        changed = self._changed_since(folder.read_dataset()) if folder.data.exists() else []
        if changed or identity is not None:
            raise UserError(
                f"{folder.path} holds a run on data that has since changed. "
                f"Choose another --workdir.{bullets(changed, 5)}"
            )

    def _changed_since(self, stored: Dataset) -> list[str]:
        left_out = {file.path for file in stored.unreadable + stored.dropped}
        before = set(map(_facts, stored.examples + stored.target))
        listed = self.examples + self.unlabelled_domain
        now = {_facts(e) for e in listed if e.path not in left_out or _facts(e) in before}
        return sorted({name for name, *_ in before ^ now})


def _facts(example: Example) -> tuple[str, str, str, float | None]:
    return example.id, example.content, example.label, example.value


def _moved(stored: Sequence[Example], listed: Sequence[Example]) -> list[Example]:
    paths = {(example.id, example.digest): example.path for example in listed}
    return [dataclasses.replace(e, path=paths[e.id, e.digest]) for e in stored]


def _with_digests(examples: Sequence[Example]) -> list[Example]:
    def with_digest(example: Example) -> Example:
        with contextlib.suppress(UnreadableFileError):  # Splitting names it, and leaves it out.
            return survey.with_digest(example)
        return example

    hashed = parallel.thread_map(with_digest, examples)
    return list(progress.bar(hashed, "Hashing", "file", total=len(examples)))
