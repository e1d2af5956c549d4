"""The files of a run folder. docs/runs.md describes the format."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vidjax.base import storage
from vidjax.base.errors import UserError, bullets
from vidjax.config.loading import differences
from vidjax.data.examples import Dataset, Example, LeftOut
from vidjax.data.quantity import Quantity
from vidjax.models import weights as weights_lib
from vidjax.models.heads import HeadSettings
from vidjax.runs import provenance

FORMAT_VERSION = 2  # Version 1 lacks some fields, and reads unchanged.


class RunFolder:
    def __init__(self, path: str | Path):
        self.path = Path(path).expanduser().absolute()
        self.config = self.path / "config.json"
        self.manifest = self.path / "run.json"
        self.data = self.path / "data.json"
        self.backbone = self.path / weights_lib.FILE_IN_RUN
        self.checkpoints = self.path / "checkpoints"
        self.calibration = self.path / "calibration.safetensors"
        self.history = self.path / "history.csv"
        self.tensorboard = self.path / "tensorboard"
        self.predictions = self.path / "predictions.csv"
        self.validation = self.path / "validation.csv"
        self.target = self.path / "target.csv"
        self.unadapted = self.path / "unadapted"
        self.report = self.path / "report.html"
        self.metrics = self.path / "metrics.json"  # written last: a run that has it is finished

    def check_config(self, config: Mapping[str, Any]) -> None:
        """Raises unless this folder is free, or holds a run of the same config."""
        if self.config.exists():
            if changed := differences(self.read(self.config), config):
                raise UserError(
                    f"{self.path} holds a run with another config. "
                    f"Choose another --workdir.{bullets(changed)}"
                )
        elif taken := [file for file in vars(self).values() if file != self.path and file.exists()]:
            raise UserError(
                f"{taken[0]} exists and is not part of a run. Choose another --workdir."
            )

    def check_inputs(self, dataset: Dataset, weights: weights_lib.Weights) -> None:
        """Raises if the run here was started on other data or weights."""
        if not self.manifest.exists():
            return
        manifest = self.read_manifest()
        if manifest["weights"]["sha256"] != weights.digest:
            raise UserError(f"{self.path} holds a run on other weights. Choose another --workdir.")
        if manifest["data"]["identity"] != dataset.identity:
            old, new = (
                {(e.id, e.digest, e.label, e.group) for e in data.examples + data.target}
                for data in (self.read_dataset(), dataset)
            )
            changed = sorted({name for name, *_ in old ^ new})
            raise UserError(
                f"{self.path} holds a run on data that has since changed. "
                f"Choose another --workdir.{bullets(changed, 5)}"
            )

    def begin(
        self,
        config: Mapping[str, Any],
        dataset: Dataset,
        weights: weights_lib.Weights,
        preprocessing: Mapping[str, Any],
        head: HeadSettings,
    ) -> None:
        """Writes all that is known before training, or notes that the run goes on."""
        if self.manifest.exists():
            manifest = self.read_manifest()
        else:
            storage.write_json(self.config, config)
            storage.write_json(self.data, dataclasses.asdict(dataset))
            if weights.tensors and not config["model"]["finetune_from"]:
                weights.save(self.backbone)
            manifest = {
                "format_version": FORMAT_VERSION,
                "classes": dataset.classes,
                "quantity": dataset.quantity and dataclasses.asdict(dataset.quantity),
                "preprocessing": preprocessing,
                "head": {"name": config["model"]["head"], "settings": dataclasses.asdict(head)},
                "weights": {
                    "backbone": weights.backbone,
                    "source": weights.source,
                    "sha256": weights.digest,
                    "stages": list(weights_lib.outline(weights.backbone).stages())
                    if weights.tensors
                    else [],
                },
                "data": {"identity": dataset.identity},
                "starts": [],
            }
        manifest["starts"].append(provenance.describe())
        storage.write_json(self.manifest, manifest)

    def save_tuned(self, weights: weights_lib.Weights) -> None:
        weights.save(self.backbone)
        self.amend(weights=self.read_manifest()["weights"] | {"tuned_sha256": weights.digest})

    def amend(self, **fields: Any) -> None:
        """Adds what training has found to the manifest."""
        manifest = self.read_manifest() | {"format_version": FORMAT_VERSION}
        storage.write_json(self.manifest, manifest | fields)

    def read(self, file: Path) -> Any:
        try:
            return storage.read_json(file)
        except ValueError as error:
            raise UserError(f"{file} is damaged: {error}.") from error

    def read_manifest(self) -> dict[str, Any]:
        if not self.manifest.is_file():
            raise UserError(f"{self.path} is not a run folder: it has no run.json.")
        manifest: dict[str, Any] = self.read(self.manifest)
        if (version := manifest.get("format_version")) not in range(1, FORMAT_VERSION + 1):
            raise UserError(
                f"{self.path} has format version {version}, and this vidjax reads up to "
                f"{FORMAT_VERSION}. Upgrade vidjax."
            )
        return manifest

    def read_dataset(self) -> Dataset:
        stored = self.read(self.data)
        return Dataset(
            stored["classes"],
            [Example(**fields) for fields in stored["examples"]],
            [LeftOut(**fields) for fields in stored["unreadable"]],
            [LeftOut(**fields) for fields in stored["dropped"]],
            quantity=Quantity(**stored["quantity"]) if stored.get("quantity") else None,
            leaky=stored.get("leaky", False),
            target=[Example(**fields) for fields in stored.get("target", [])],
        )

    def read_weights(self) -> weights_lib.Weights:
        expected = self.read_manifest()["weights"]
        weights = weights_lib.resolve(expected["backbone"], self.backbone)
        if weights.digest != expected.get("tuned_sha256", expected["sha256"]):
            raise UserError(f"{self.backbone} is not the file that this run was trained with.")
        return weights
