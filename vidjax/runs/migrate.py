"""Reading what earlier releases stored, in today's terms. No other module knows of older formats.

Nothing here writes: a finished run stays on disk as it was made.
"""

import json
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from vidjax.base.errors import UserError

FORMAT_VERSION = 4

# Before version 4, a run saw the centre square of a fixed number of frames.
_EARLIER_SAMPLING = {"framing": "centre", "max_gap": 0.0}
_HISTORY_COLUMNS = ("train_loss", "train_accuracy", "validation_loss", "validation_accuracy")


def manifest(stored: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Returns a run.json of any version as one of today's."""
    version: Any = stored.get("format_version")
    if version not in range(1, FORMAT_VERSION + 1):
        raise UserError(
            f"{folder} has format version {version}, and this vidjax reads up to "
            f"{FORMAT_VERSION}. Upgrade vidjax."
        )
    if version < 3:
        stored = _as_version_3(stored, folder)
    if version < 4:
        stored = _as_version_4(stored)
    return stored


def _as_version_4(stored: dict[str, Any]) -> dict[str, Any]:
    precision = stored.get("precision") or _precision(stored)
    preprocessing = stored["preprocessing"] | _EARLIER_SAMPLING | {"interpolation": "area"}
    return stored | {"format_version": 4, "precision": precision, "preprocessing": preprocessing}


def _as_version_3(stored: dict[str, Any], folder: Path) -> dict[str, Any]:
    task = _task(stored)
    if stored["format_version"] == 1:
        calibrated = task["name"] == "class" or (folder / "calibration.safetensors").exists()
    else:
        calibrated = "temperature" in stored
    return {
        "format_version": 3,
        "classes": stored["classes"],
        "task": task | {"settings": {}},
        "preprocessing": stored["preprocessing"] | {"direct_scaling": True},
        "head": stored["head"],
        "precision": _precision(stored),
        "weights": {"stages": []} | stored["weights"],
        "plugins": {},
        "data": {"identity": None},  # It stood for a split that today's rules need not repeat.
        "starts": stored["starts"],
        **({"span": stored.get("span")} if calibrated else {}),
    }


def _precision(stored: Mapping[str, Any]) -> str:
    """Pretrained features were computed in bfloat16 on every accelerator, and only there."""
    was_on_cpu = "cpu" in stored["starts"][-1]["hardware"]["devices"]
    is_pretrained = stored["weights"]["source"] != "none"
    return "bfloat16" if is_pretrained and not was_on_cpu else "float32"


def calibration(
    arrays: dict[str, np.ndarray], stored_manifest: Mapping[str, Any]
) -> dict[str, Any]:
    """Before version 3, the temperature was in run.json, and the conformal quantile was `reach`."""
    renamed = {name.replace("reach", "conformal_quantile"): x for name, x in arrays.items()}
    if stored_manifest["format_version"] < 3:
        renamed["temperature"] = np.array(stored_manifest.get("temperature", 1.0))
    return renamed


def has_calibration_file(stored_manifest: Mapping[str, Any]) -> bool:
    return stored_manifest["format_version"] >= 3 or bool(stored_manifest.get("quantity"))


def dataset(stored: dict[str, Any]) -> dict[str, Any]:
    """Returns a data.json of any version as one of today's."""
    if "task" in stored:
        return stored
    task = _task(stored)
    fields = {name: value for name, value in stored.items() if name != "quantity"}
    if task["name"] == "number":
        name = task["data"]["name"]
        fields["examples"] = [e | {"value": e["parameters"][name]} for e in stored["examples"]]
    return fields | {"task": task["name"], "task_settings": task["data"]}


def _task(stored: Mapping[str, Any]) -> dict[str, Any]:
    quantity = stored.get("quantity")
    return {"name": "number" if quantity else "class", "data": quantity or {}}


def config(stored: dict[str, Any], path: Path) -> dict[str, Any]:
    """Before version 3, a config.json held every key, whether or not it had an effect.

    Naming the file as its own recipe keeps those from counting as the user's choices.
    """
    if "sweep" not in stored:  # It is a user's own file, not a run's.
        return stored
    stored = run_config(stored)
    is_old = "recipe" not in stored and "attention_dropout" in stored.get("model", {})
    return stored | {"recipe": str(path.absolute())} if is_old else stored


def run_config(stored: dict[str, Any]) -> dict[str, Any]:
    """Before version 4, a run sampled otherwise, and adapted with the MMD."""
    if stored.get("adapt", {}).get("target_path"):
        stored = stored | {"adapt": {"method": "mmd"} | stored["adapt"]}
    return stored | {"data": _EARLIER_SAMPLING | {"pictures": ""} | stored.get("data", {})}


def checkpoint(stored: Mapping[str, np.ndarray], wanted: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the arrays of an older checkpoint, of a model or of training, under today's names."""
    arrays = {}
    for name, like in wanted.items():
        old_name = _old_name(name, stored)
        if name == "notes":
            arrays[name] = np.frombuffer(json.dumps(_notes(stored)).encode(), np.uint8)
        elif old_name is not None:
            arrays[name] = stored[old_name]
        elif name in ("centre", "spread"):  # The networks from scratch had no scaling.
            arrays[name] = np.full(like.shape, name == "spread", np.float32)
        else:
            raise ValueError(f"it has no array {name}")
    return arrays


def _old_name(name: str, stored: Collection[str]) -> str | None:
    name = re.sub(r"^opt_state-inner_states-\w+-inner_state-", "state-optimizer-", name)
    name = re.sub(r"^params-", "state-params-", name)
    candidates = [
        name,
        re.sub(r"\bhead-", "classifier-head-", name, count=1),  # in fine-tuning
        re.sub(r"\bbackbone-blocks-", "blocks-blocks-", name, count=1),  # lrcn and conv3d
        re.sub(r"\b(backbone|head)-", "", name, count=1),  # the rest of a network from scratch
    ]
    return next((candidate for candidate in candidates if candidate in stored), None)


def _notes(stored: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """The history had a row of zeros for each epoch to come, and the totals were a vector."""
    rows = [row for row in stored["history"].tolist() if any(row)]
    return {
        "history": [dict(zip(_HISTORY_COLUMNS, row, strict=True)) for row in rows],
        "totals": dict(
            zip(("loss", "accuracy", "count"), stored["state-totals"].tolist(), strict=True)
        ),
    }
