"""What trials share: data and features that none should wait for, and splits."""

import collections
from collections.abc import Sequence
from pathlib import Path

from vidjax.base import cache
from vidjax.config import loading
from vidjax.models.spec import ModelSpec
from vidjax.models.weights import Weights
from vidjax.runs.folder import RunFolder
from vidjax.training.checking import Plan
from vidjax.training.sweeps.plan import Checker, Trial


def split_sources(workdir: Path, trials: Sequence[Trial]) -> dict[str, Path]:
    """Returns, by name, the trial whose split another must take to be comparable with it.

    Trials with the same data make the same split, unless an earlier release began one of them.
    """
    sampling = dict.fromkeys(["num_frames", "stride", "duration", "max_gap", "framing"])
    keys = {
        trial.name: cache.key(trial.config["data"] | sampling)
        for trial in trials
        # Generated data has its groups given. An adapted run splits again for its plain twin.
        if trial.config["data"]["path"] and not trial.config["adapt"]["target_path"]
    }
    sources = {}
    for name, key in keys.items():
        folder = RunFolder(workdir / name)
        if folder.data.exists() and folder.read_manifest()["data"]["identity"] is None:
            sources[key] = folder.path
    return {name: sources[key] for name, key in keys.items() if key in sources}


def to_prepare(trials: Sequence[Trial], check: Checker) -> list[list[Trial]]:
    """Returns, for each set of files, the trials whose preparation makes all that is shared.

    Features that one trial alone needs are left to it, so that those are made side by side.
    """
    by_files = collections.defaultdict(list)
    for trial in trials:
        plan = check(trial.config)
        files = cache.key(sorted(example.path for example in plan.listing.examples))
        by_files[files].append((trial, plan))
    return list(filter(None, map(_shared, by_files.values())))


def _shared(members: Sequence[tuple[Trial, Plan]]) -> list[Trial]:
    keys = [_features_key(plan) for _, plan in members]
    users = collections.Counter(keys)
    chosen: dict[tuple[str, int], Trial] = {}
    for key, (trial, plan) in zip(keys, members, strict=True):
        # The split says which examples get augmented views, and which fine-tuning leaves out.
        follows_split = plan.config.augment.views or plan.config.model.finetune_from
        if users[key] > 1:
            chosen.setdefault((key, trial.fold if follows_split else 0), trial)
    first, plan = members[0]
    if not chosen and len(members) > 1 and plan.builder.generates(plan.config.data):
        return [first]
    return list(chosen.values())


def _features_key(plan: Plan) -> str:
    """Is the same for trials that read the same cached features. It reads no weights."""
    config, architecture = loading.to_plain(plan.config), plan.architecture
    no_weights = Weights(config["model"]["backbone"], architecture.backbone, "none", {})
    spec = ModelSpec(architecture, no_weights, config["data"]["num_frames"], 1)
    # A backbone that trains reads frames from the cache, whatever its weights.
    weights = "" if architecture.trained_stages else config["model"]["weights"]
    return cache.key(
        spec.frozen_key,
        weights,
        config["train"]["precision"],
        config["data"] | {"fold": 0},
        config["augment"],
        config["adapt"]["target_path"],
    )
