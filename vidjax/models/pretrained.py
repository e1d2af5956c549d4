"""Finding the files of a pretrained checkpoint, in a folder or on the Hugging Face hub."""

import contextlib
import dataclasses
import json
import os
import re
from pathlib import Path
from typing import Any

import huggingface_hub

from vidjax.base.errors import UserError

WEIGHTS, SHARD_INDEX, CONFIG = "model.safetensors", "model.safetensors.index.json", "config.json"
_PREPROCESSORS = ("preprocessor_config.json", "video_preprocessor_config.json")
_HUB_ID = re.compile(r"(?P<repo>(?P<owner>\w[\w-]*)/\w[\w.-]*)(@(?P<revision>[\w./-]+))?", re.A)


class DownloadError(UserError):
    pass


def is_hub_id(source: str | Path) -> bool:
    """Says whether this is OWNER/NAME or OWNER/NAME@REVISION, and no path here begins like it."""
    found = _HUB_ID.fullmatch(source) if isinstance(source, str) else None
    if found is None or found["repo"].endswith(".safetensors"):
        return False
    return not os.path.exists(found["owner"])


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """A model's files as Transformers or timm lays them out."""

    location: str  # a repository on the hub, or the absolute path of a folder
    revision: str | None = None  # a branch, a tag or a commit; None for a folder

    @classmethod
    def on_hub(cls, hub_id: str) -> "Checkpoint":
        repo, _, revision = hub_id.partition("@")
        return cls(repo, revision or "main")

    @classmethod
    def in_folder(cls, folder: Path) -> "Checkpoint":
        return cls(os.path.abspath(folder))

    def __str__(self) -> str:
        return self.location if self.revision is None else f"https://huggingface.co/{self.location}"

    def pinned(self) -> "Checkpoint":
        """Returns this checkpoint at the commit that its weights are of, which never changes."""
        if self.revision is None:
            return self
        snapshot = self.file(WEIGHTS, SHARD_INDEX).parent
        return dataclasses.replace(self, revision=snapshot.name)

    def weight_files(self) -> list[Path]:
        file = self.file(WEIGHTS, SHARD_INDEX)
        if file.name == WEIGHTS:
            return [file]
        shards = read_object(file).get("weight_map")
        if not isinstance(shards, dict):
            raise UserError(f"{file} has no weight_map, which names each tensor's file.")
        return [self.file(name) for name in sorted(set(shards.values()))]

    def config(self) -> dict[str, Any]:
        """Returns config.json, with the preprocessor's config under the key "preprocessor"."""
        config = read_object(self.file(CONFIG))
        preprocessor = self.find(*_PREPROCESSORS)
        return config | {"preprocessor": read_object(preprocessor) if preprocessor else {}}

    def file(self, *names: str) -> Path:
        found = self.find(*names)
        if found is None:
            raise UserError(f"{self} has no {' or '.join(names)}.")
        return found

    def find(self, *names: str) -> Path | None:
        """Returns the first of these files that it has. The hub is asked only if none is cached."""
        if self.revision is None:
            paths = [Path(self.location, name) for name in names]
            return next((path for path in paths if path.is_file()), None)
        unknown = []
        for name in names:
            hit = huggingface_hub.try_to_load_from_cache(self.location, name, None, self.revision)
            if isinstance(hit, str):
                return Path(hit)
            if hit is None:  # Otherwise the cache knows that there is no such file.
                unknown.append(name)
        return next(filter(None, map(self._download, unknown)), None)

    def _download(self, name: str) -> Path | None:
        from huggingface_hub import errors as hub_errors  # Late, since it imports an HTTP client.

        try:
            # A download retries for minutes when the network is down. This request asks once.
            url = huggingface_hub.hf_hub_url(self.location, name, revision=self.revision)
            # If the file is missing, the download goes ahead to note that in the cache.
            with contextlib.suppress(hub_errors.RemoteEntryNotFoundError):
                huggingface_hub.get_hf_file_metadata(url, timeout=5)
            path = huggingface_hub.hf_hub_download(self.location, name, revision=self.revision)
        except Exception as error:  # The hub passes on errors of its HTTP client, which varies.
            if _is_missing_file(error):
                return None
            cause = str(error).strip().partition("\n")[0]
            raise DownloadError(f"Cannot download {name} of {self} ({cause}).") from error
        return Path(path)


def _is_missing_file(error: Exception) -> bool:
    """A mirror of the hub answers with a bare 404, where the hub says what is missing."""
    from huggingface_hub import errors as hub_errors

    if isinstance(error, hub_errors.RepositoryNotFoundError | hub_errors.RevisionNotFoundError):
        return False
    return isinstance(error, hub_errors.HfHubHTTPError) and error.response.status_code == 404


def read_object(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is not JSON ({error}).") from error
    if not isinstance(document, dict):
        raise UserError(f"{path} does not hold a JSON object.")
    return document
