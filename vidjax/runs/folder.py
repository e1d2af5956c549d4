"""The files of a run folder. docs/runs.md describes the format."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors.numpy

from vidjax.base import storage, tensors
from vidjax.base.errors import UserError, check_type
from vidjax.data.examples import Dataset, Example, LeftOut
from vidjax.models import weights as weights_lib
from vidjax.runs import bundled, migrate, provenance
from vidjax.runs.checkpoints import Checkpoints
from vidjax.tasks.base import Calibration


class RunFolder:
    def __init__(self, path: str | Path):
        check_type("A run's folder", path, str, os.PathLike)
        self.path = Path(path).expanduser().absolute()
        self.manifest = self.path / "run.json"  # written first: a folder that has it is a run
        self.config = self.path / "config.json"
        self.data = self.path / "data.json"
        self.backbone = self.path / weights_lib.FILE_IN_RUN
        self.checkpoint_folder = self.path / "checkpoints"
        self.calibration = self.path / "calibration.safetensors"
        self.descriptors = self.path / "descriptors.safetensors"
        self.history = self.path / "history.csv"
        self.tensorboard = self.path / "tensorboard"
        self.predictions = self.path / "predictions.csv"
        self.validation = self.path / "validation.csv"
        self.mislabelled = self.path / "mislabelled.csv"
        self.target = self.path / "target.csv"
        self.pseudo_labels = self.path / "pseudo_labels.json"
        self.unadapted = self.path / "unadapted"
        self.report = self.path / "report.html"
        self.metrics = self.path / "metrics.json"  # written last: a run that has it is finished

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.checkpoint_folder)

    def check_free(self) -> None:
        """Raises if a run here would replace a file of the user's. A config.json is only read."""
        if self.manifest.exists():
            self.read_manifest()
            return
        own_files = [file for file in vars(self).values() if file not in (self.path, self.config)]
        for file in own_files:
            if os.path.lexists(file):
                raise UserError(
                    f"{file} exists and is not part of a run. Choose another --workdir."
                )

    def begin(
        self,
        manifest: Mapping[str, Any],
        config: Mapping[str, Any],
        dataset: Dataset,
        weights: weights_lib.Weights | None,
    ) -> None:
        """Writes what is known before training and is not there yet, and notes this start."""
        if self.manifest.exists():
            manifest = self.read_manifest()
        starts = [*manifest.get("starts", []), provenance.describe()]
        version = {"format_version": migrate.FORMAT_VERSION}
        manifest = {key: value for key, value in manifest.items() if key != "span"}
        storage.write_json(self.manifest, version | manifest | {"starts": starts})
        if not self.config.exists():
            storage.write_json(self.config, config)
        if not self.data.exists():
            storage.write_json(self.data, dataclasses.asdict(dataset))
        if weights is not None and not self.backbone.exists():
            weights.save(self.backbone)

    def save_tuned(self, weights: weights_lib.Weights) -> None:
        weights.save(self.backbone)
        self.amend(weights=self.read_manifest()["weights"] | {"tuned_sha256": weights.digest})

    def save_calibration(self, calibration: Calibration, span: float) -> None:
        """`span` is the seconds of a training clip. A run whose manifest has it can predict."""
        tensors.write(self.calibration, calibration)
        self.amend(span=span)

    def amend(self, **fields: Any) -> None:
        """Adds what training has found to the manifest."""
        storage.write_json(self.manifest, self.read_manifest() | fields)

    def read(self, file: Path) -> Any:
        try:
            return storage.read_json(file)
        except FileNotFoundError as error:
            raise UserError(f"{self.path} lacks its {file.name}.") from error
        except ValueError as error:
            raise UserError(f"{file} is damaged: {error}.") from error

    def read_manifest(self) -> dict[str, Any]:
        if not self.manifest.is_file():
            raise UserError(f"{self.path} is not a run folder: it has no run.json.")
        stored = self.read(self.manifest)
        if not isinstance(stored, dict) or "format_version" not in stored:
            raise UserError(f"{self.path} is not a run folder: its run.json is not vidjax's.")
        return migrate.manifest(stored, self.path)

    def read_config(self) -> dict[str, Any]:
        return migrate.run_config(self.read(self.config))

    def read_words(self) -> dict[str, list[str]]:
        """Returns the sentences of each class of a zero-shot run. A trained run has none."""
        return self.read_manifest().get("words", {})

    def read_dataset(self) -> Dataset:
        if self.path in bundled.FOLDERS.values():
            raise UserError(
                "The bundled run keeps no list of its videos. Use `vidjax predict` or "
                "`vidjax match` with it, or train your own with --config fabric."
            )
        fields = migrate.dataset(self.read(self.data))
        for name in ("examples", "target"):
            fields[name] = [Example(**example) for example in fields.get(name, [])]
        for name in ("unreadable", "dropped"):
            fields[name] = [LeftOut(**file) for file in fields[name]]
        return Dataset(**fields)

    def read_pseudo_labelled(self, target: Sequence[Example]) -> list[Example]:
        """Returns the target with the classes that adaptation guessed, if it guessed any."""
        if not self.pseudo_labels.exists():
            return []
        labels = self.read(self.pseudo_labels)
        # Its groups are left out too, since they are found only for a target that has labels.
        return [
            dataclasses.replace(e.without_target(), label=labels[e.id], group="") for e in target
        ]

    def read_calibration(self) -> Calibration:
        stored, arrays = self.read(self.manifest), {}
        if migrate.has_calibration_file(stored):
            try:
                arrays = safetensors.numpy.load(self.calibration.read_bytes())
            except (FileNotFoundError, safetensors.SafetensorError) as error:
                raise UserError(f"{self.calibration} is missing or damaged: {error}.") from error
        return migrate.calibration(arrays, stored)
