"""The commands' documents as text for people."""

from collections.abc import Mapping, Sequence
from typing import Any

from vidjax.base.errors import bullets

Document = Mapping[str, Any]
_ROWS = 30


def table(rows: Sequence[Sequence[object]]) -> str:
    cells = [list(map(str, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def scores(title: str, split: Document) -> str:
    low, high = split["accuracy_interval"]
    text = (
        f"{title}: {split['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%}) "
        f"on {split['count']} examples, macro F1 {split['macro_f1']:.1%}"
    )
    if len(split["classes"]) > 5 and "top5_accuracy" in split:
        text += f", top 5 {split['top5_accuracy']:.1%}"
    if "estimate" in split:
        text += (
            "\nEstimates: rank correlation {rank_correlation:.3f}, median error a factor of "
            "{median_error_factor:.2f}, {coverage:.1%} inside their 90% intervals"
        ).format(**split["estimate"])
    return text + bullets(split.get("qualifications", []))


def evaluated(found: Document) -> str:
    if "checkpoints" in found:
        rows = [
            (
                one["epoch"],
                f"{one['accuracy']:.1%}",
                "{:.1%} to {:.1%}".format(*one["accuracy_interval"]),
            )
            for one in found["checkpoints"]
        ]
        notes = bullets(found["checkpoints"][0]["qualifications"])
        return table([("epoch", "accuracy", "95% interval"), *rows]) + notes
    if "side_by_side" in found:
        return "\n".join(scores(_averaged(one["runs"]), one) for one in found["side_by_side"])
    if "average_of" in found:
        advice = "That scores their mean probabilities. To compare them, use `vidjax compare`."
        return f"{scores(_averaged(found['average_of']), found)}\n{advice}"
    return scores("Accuracy", found)


def _averaged(runs: Sequence[str]) -> str:
    return runs[0] if len(runs) == 1 else f"The average of {' and '.join(runs)}"


def _with_interval(score: Document) -> str:
    return "{:.1%} ({:.1%} to {:.1%})".format(score["accuracy"], *score["accuracy_interval"])


def _points(gap: Document) -> str:
    return "{:+.1f} ({:+.1f} to {:+.1f})".format(
        *(100 * x for x in [gap["mean"], *gap["interval"]])
    )


def compared(found: Document) -> str:
    runs, clips = found["runs"], found["disagreements"]
    names = [run["name"] for run in runs]
    parts = [
        f"Compared on {found['count']} test examples in {found['groups']} groups."
        + bullets(found["qualifications"]),
        table(
            [("run", "accuracy (95% interval)"), *((r["name"], _with_interval(r)) for r in runs)]
        ),
    ]
    for gap in found["gaps"]:
        verdict = f"{gap['better']} is better" if gap["better"] else "this data cannot tell"
        by_class = [(f"  {name}", _points(own)) for name, own in gap["classes"].items()]
        title = f"{gap['run']} minus {gap['other']}: {_points(gap)} points, so {verdict}."
        parts.append(f"{title}\n{table(by_class)}")
    disagreements = f"The runs disagree on {len(clips)} examples."
    if clips:
        rows = [(clip["id"], clip["label"], *clip["predicted"]) for clip in clips[:_ROWS]]
        disagreements += "\n" + table([("example", "label", *names), *rows])
    if len(clips) > _ROWS:
        disagreements += f"\nand {len(clips) - _ROWS} more, which --out DIR lists"
    return "\n\n".join(filter(None, [*parts, disagreements, _files(found)]))


def trained(run: Document) -> str:
    titles = {"test": "Test accuracy", "target": "Target", "target_unadapted": "Without adaptation"}
    lines = "\n".join(scores(title, run[key]) for key, title in titles.items() if key in run)
    baselines = run["baselines"]
    probes = {"linear_probe": "linear probe", "linear_probe_target": "on the target"}
    probed = [
        f", {name} {baselines[k]:.1%}" for k, name in probes.items() if baselines.get(k) is not None
    ]
    return (
        f"{lines}\n"
        f"Baselines: majority class {baselines['majority']:.1%}, "
        f"nearest thumbnail {baselines['nearest_thumbnail']:.1%}{''.join(probed)}\n"
        f"Run:    {run['run']}\nReport: {run['report']}"
    )


def built(found: Document) -> str:
    counts = "{train} training, {validation} validation and {test} test examples"
    return (
        f"Wrote {found['path']}: {counts.format(**found['examples'])}, "
        f"{found['bytes'] / 1e6:,.1f} MB in {found['shards']} shards"
    )


def swept(sweep: Document) -> str:
    rows = [
        (s["name"], f"{s['validation']['mean']:.1%}", f"{s['test']['mean']:.1%}", s["trials"])
        for s in sweep["settings"]
    ]
    ranking = table([("setting", "validation", "test", "trials"), *rows])
    files = [("Results:", sweep["results"]), ("Report:", sweep["report"])]
    files.append(("Tables:", ", ".join(sweep["tables"])))
    return "\n".join([ranking, *map(_pooled, sweep.get("pooled", [])), table(files)])


def _pooled(found: Document) -> str:
    text = (
        f"Pooled test accuracy: {_with_interval(found)} on {found['count']} examples in "
        f"{found['groups']} groups, over {found['folds']} folds"
    )
    notes = found["qualifications"]
    if len(found["settings"]) > 1:
        chosen = "; ".join(dict.fromkeys(found["chosen"]))
        notes = [f"Each fold chose its setting on its own validation split: {chosen}.", *notes]
    elif found["chosen"][0] != "base":
        text += f", for {found['chosen'][0]}"
    return text + bullets(notes)


def prediction(result: Document) -> str:
    return f"{result['path']}: " + " | ".join(map(_likeliest, result.get("side_by_side", [result])))


def _likeliest(result: Document) -> str:
    likeliest = sorted(result["probabilities"].items(), key=lambda item: -item[1])[:3]
    text = ", ".join(f"{name} {share:.1%}" for name, share in likeliest)
    found = result.get("estimate")
    if found:
        known = "{name} {value:.4g} {unit} ({interval[0]:.4g} to {interval[1]:.4g})".format(**found)
        text += "; " + ("unlike the training data" if found["novelty"] > 1 else known)
    return text


def matched(found: Document) -> str:
    verdict = (
        "No estimate for this video. {doubt}"
        if found["doubt"]
        else "{label}: stiffness {stiffness:.0f} {unit} "
        "(90% interval {interval[0]:.0f} to {interval[1]:.0f})"
    )
    return f"{verdict.format(**found)}\n{_files(found)}"


def segmented(found: Document) -> str:
    rows = [
        (f"{s['start']:.1f}", f"{s['end']:.1f}", s["label"], f"{s['confidence']:.0%}")
        for track in found.get("side_by_side", [found])
        for s in track["segments"]
    ]
    more = f"and {len(rows) - _ROWS} more\n" if len(rows) > _ROWS else ""
    listed = table([("start", "end", "label", "confidence"), *rows[:_ROWS]])
    return f"{listed}\n{more}{_files(found)}"


def explained(found: Document) -> str:
    top = max(found["frames"], key=lambda frame: frame["weight"])
    return (
        f"{found['label']}: {found['probability']:.1%}. The frame at {top['time']:.2f} s has "
        f"{top['weight']:.0%} of the evidence.\n{_files(found)}"
    )


def garments(found: Document) -> str:
    ranked = sorted(found["garments"], key=lambda garment: -garment["attention"])
    rows = [
        (
            g["id"],
            " ".join(g["colours"]),
            *(f"{g[key]:.1f}" for key in ("start", "end", "attention")),
        )
        for g in ranked[:_ROWS]
    ]
    lines = [f"Garments: {len(ranked)}"]
    if rows:
        lines.append(table([("id", "colours", "start", "end", "attention"), *rows]))
    if "scores" in found:
        scored = (
            "At IoU {iou}: precision {precision:.3f}, recall {recall:.3f}. Mean IoU {mean_iou:.3f}"
        )
        lines.append(scored.format(**found["scores"]))
    return "\n".join([*lines, _files(found)])


def _files(found: Document) -> str:
    return table([(f"{kind.capitalize()}:", path) for kind, path in found["files"].items()])


def inspected(found: Document) -> str:
    counts = found["classes"]
    splits = [
        s
        for s in ("train", "validation", "test", "unsplit")
        if any(s in c for c in counts.values())
    ]
    kind = "independent groups" if found["groups_are_independent"] else "groups"
    lines = [
        f"{found['count'] - found['stills']} videos and {found['stills']} stills, "
        f"in {found['groups']} {kind}",
        f"{found['groups_used']}\n",
        table(
            [
                ("class", *splits),
                *((name, *(c.get(s, 0) for s in splits)) for name, c in counts.items()),
            ]
        ),
        "\nSizes: "
        + ", ".join(f"{size} ({n})" for size, n in list(found["sizes"].items())[:8])
        + (", ..." if len(found["sizes"]) > 8 else ""),
    ]
    if found["durations"]:
        lines.append(
            "Durations: {min:.1f} to {max:.1f} s, median {median:.1f} s".format(
                **found["durations"]
            )
        )
    lists = {
        "Unreadable or contradictory": [
            "{path}: {reason}".format(**file) for file in found["unreadable"]
        ],
        "Identical files": [" = ".join(paths) for paths in found["duplicates"]],
        "Shorter than the frames sampled": [
            "{path}: {frames} frames".format(**f) for f in found["short"]
        ],
        "Left out": ["{path}: {reason}".format(**file) for file in found["dropped"]],
    }
    lines += [
        f"{title}: {len(items)}{bullets(items, len(items))}" for title, items in lists.items()
    ]
    if found["qualifications"]:
        lines.append(f"Beside the test score:{bullets(found['qualifications'])}")
    if found["split_problem"]:
        lines.append(f"Training would stop: {found['split_problem']}")
    return "\n".join([*lines, f"Contact sheet: {found['contact_sheet']}"])
