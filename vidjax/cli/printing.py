"""The commands' documents as text for people."""

from collections.abc import Container, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from vidjax.base.errors import bullets

if TYPE_CHECKING:
    from vidjax.tasks.measures import Measure

Document = Mapping[str, Any]
_ROWS = 30
_UNFAMILIAR = "unlike the training data"


def table(rows: Sequence[Sequence[object]]) -> str:
    cells = [list(map(str, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _measure(scores: Container[str]) -> "Measure":
    from vidjax.tasks import measures  # Late, since JAX takes seconds to load.

    return measures.of(scores)


def scores(title: str, split: Document) -> str:
    measure = _measure(split)
    text = (
        f"{title}: {measure.text(split[measure.key])} "
        f"(95% interval {measure.interval_text(split)}) on {split['count']} examples"
    )
    if "macro_f1" in split:
        text += f", macro F1 {split['macro_f1']:.1%}"
    if "top5_accuracy" in split and len(split["classes"]) > 5:
        text += f", top 5 {split['top5_accuracy']:.1%}"
    if "estimate" in split:
        error = "mean error {mean_absolute_error:.4g}"
        if "median_error_factor" in split["estimate"]:
            error = "median error a factor of {median_error_factor:.2f}"
        text += (
            "\nEstimates: rank correlation {rank_correlation:.3f}, "
            + error
            + ", {coverage:.1%} inside their 90% intervals"
        ).format(**split["estimate"])
    text += bullets(split.get("qualifications", []))
    return f"{text}\n\n{over_time(split['score'])}" if "score" in split else text


def over_time(score: Document) -> str:
    if "events" in score:
        lines = [
            "Over time: {accuracy:.1%} of {seconds:.1f} s right, {unknown:.1%} unknown. "
            "The best constant answer gets {baseline_accuracy:.1%}.",
            "Events: {found} of {events} found, {missed} missed. "
            "False alarms: {false_alarms}, or {false_alarms_per_hour:.1f} an hour.",
        ]
        if score["events"]:
            lines.append("Mean average precision, IoU 0.3 to 0.7: {mean_average_precision:.1%}")
    else:
        lines = [
            "Over time: {accuracy:.1%} of {seconds:.1f} s in its interval, {unknown:.1%} unknown.",
            "Mean error {mean_absolute_error:.4g}. The best constant has {baseline_error:.4g}.",
        ]
        if score["rank_correlation"] is not None:
            lines.append("Rank correlation: {rank_correlation:.3f}")
    if score["unscored_seconds"] >= 0.05:
        lines.append("{unscored_seconds:.1f} s have no true label, and are not scored.")
    text = "\n".join(lines).format(**score) + bullets(score["qualifications"])
    if "recordings" in score:
        rows = [(one["path"], f"{one['accuracy']:.1%}") for one in score["recordings"]]
        text += "\n" + table([("recording", "right"), *rows[:_ROWS]])
        if len(rows) > _ROWS:
            text += f"\nand {len(rows) - _ROWS} more"
    return f"{text}\nTimeline: {score['timeline']}" if "timeline" in score else text


def evaluated(found: Document) -> str:
    if "checkpoints" in found:
        measure = _measure(found["checkpoints"][0])
        rows = [
            (one["epoch"], measure.text(one[measure.key]), measure.interval_text(one))
            for one in found["checkpoints"]
        ]
        notes = bullets(found["checkpoints"][0]["qualifications"])
        return table([("epoch", measure.title, "95% interval"), *rows]) + notes
    if "side_by_side" in found:
        return "\n".join(scores(_averaged(one["runs"]), one) for one in found["side_by_side"])
    if "average_of" in found:
        advice = "That scores their mean probabilities. To compare them, use `vidjax compare`."
        return f"{scores(_averaged(found['average_of']), found)}\n{advice}"
    return scores(_measure(found).title.capitalize(), found)


def _averaged(runs: Sequence[str]) -> str:
    return runs[0] if len(runs) == 1 else f"The average of {' and '.join(runs)}"


def _with_interval(score: Document) -> str:
    measure = _measure(score)
    return f"{measure.text(score[measure.key])} ({measure.interval_text(score)})"


def compared(found: Document) -> str:
    from vidjax.tasks.measures import answer_text

    measure = _measure([found["measure"]])
    runs, clips = found["runs"], found["disagreements"]
    names = [run["name"] for run in runs]
    parts = [
        f"Compared on {found['count']} test examples in {found['groups']} groups."
        + bullets(found["qualifications"]),
        table(
            [
                ("run", f"{measure.title} (95% interval)"),
                *((r["name"], _with_interval(r)) for r in runs),
            ]
        ),
    ]
    for gap in found["gaps"]:
        verdict = f"{gap['better']} is better" if gap["better"] else "this data cannot tell"
        by_class = [(f"  {name}", measure.gap_text(own)) for name, own in gap["classes"].items()]
        size = measure.gap_text(gap) + (" points" if measure.is_share else "")
        title = f"{gap['run']} minus {gap['other']}: {size}, so {verdict}."
        parts.append(f"{title}\n{table(by_class)}".rstrip())
    disagreements = f"The runs disagree on {len(clips)} examples."
    if clips:
        rows = [
            (clip["id"], *map(answer_text, [clip["label"], *clip["predicted"]]))
            for clip in clips[:_ROWS]
        ]
        disagreements += "\n" + table([("example", "label", *names), *rows])
    if len(clips) > _ROWS:
        disagreements += f"\nand {len(clips) - _ROWS} more, which --out DIR lists"
    return "\n\n".join(filter(None, [*parts, disagreements, files(found)]))


def trained(run: Document) -> str:
    measure = _measure(run["test"])
    titles = {
        "test": f"Test {measure.title}",
        "target": "Target",
        "target_unadapted": "Without adaptation",
    }
    lines = [scores(title, run[key]) for key, title in titles.items() if key in run]
    lines.append(f"Baselines: {measure.baselines_text(run['baselines'])}")
    return "\n".join([*lines, f"Run:    {run['run']}", f"Report: {run['report']}"])


def built(found: Document) -> str:
    counts = "{train} training, {validation} validation and {test} test examples"
    return (
        f"Wrote {found['path']}: {counts.format(**found['examples'])}, "
        f"{found['bytes'] / 1e6:,.1f} MB in {found['shards']} shards"
    )


def swept(sweep: Document) -> str:
    text = _measure([sweep["measure"]]).text
    rows = [
        (s["name"], text(s["validation"]["mean"]), text(s["test"]["mean"]), s["trials"])
        for s in sweep["settings"]
    ]
    ranking = table([("setting", "validation", "test", "trials"), *rows])
    files = [("Results:", sweep["results"]), ("Report:", sweep["report"])]
    files.append(("Tables:", ", ".join(sweep["tables"])))
    return "\n".join([ranking, *map(_pooled, sweep.get("pooled", [])), table(files)])


def _pooled(found: Document) -> str:
    text = (
        f"Pooled test {_measure(found).title}: {_with_interval(found)} on {found['count']} "
        f"examples in {found['groups']} groups, over {found['folds']} folds"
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
    probabilities = result["probabilities"]
    ranked = sorted(probabilities, key=probabilities.get, reverse=True)
    names = [name for name in ranked if name in result["tags"]] if "tags" in result else ranked[:3]
    parts = [", ".join(f"{name} {probabilities[name]:.1%}" for name in names)]
    if "estimate" in result:
        parts.append(_estimate(result["estimate"]))
    answer = "; ".join(filter(None, parts)) or "no tag"
    if result.get("unfamiliar") and not answer.endswith(_UNFAMILIAR):
        return f"{answer}; {_UNFAMILIAR}"
    return answer


def _estimate(found: Document) -> str:
    from vidjax.tasks.number import rounded

    if found.get("novelty", 0) > 1:
        return _UNFAMILIAR
    low, high = found["interval"]
    value, start, end = (rounded(number, high - low) for number in (found["value"], low, high))
    return " ".join(filter(None, [found["name"], value, found["unit"], f"({start} to {end})"]))


def segmented(found: Document) -> str:
    rows = [
        (f"{s['start']:.1f}", f"{s['end']:.1f}", s["label"], f"{s['confidence']:.0%}")
        for track in found.get("side_by_side", [found])
        for s in track["segments"]
    ]
    more = f"and {len(rows) - _ROWS} more\n" if len(rows) > _ROWS else ""
    listed = table([("start", "end", "label", "confidence"), *rows[:_ROWS]])
    scored = [one["score"] for one in found.get("side_by_side", [found]) if "score" in one]
    verdicts = "".join(f"\n{over_time(score)}\n\n" for score in scored)
    return f"{listed}\n{more}{verdicts}{files(found)}"


def explained(found: Document) -> str:
    top = max(found["frames"], key=lambda frame: frame["weight"])
    answer = found["predicted"] if found["probability"] is None else f"{found['probability']:.1%}"
    return (
        f"{found['label']}: {answer}. The frame at {top['time']:.2f} s has "
        f"{top['weight']:.0%} of the evidence.\n{files(found)}"
    )


def garments(found: Document) -> str:
    ranked = sorted(found["garments"], key=lambda garment: -garment["attention"])
    rows = [
        (
            g["id"],
            g["kind"] or "",
            " ".join(g["colours"]),
            *(f"{g[key]:.1f}" for key in ("start", "end", "attention")),
        )
        for g in ranked[:_ROWS]
    ]
    lines = [f"Garments: {len(ranked)}", f"Customers: {found['customers']}"]
    if rows:
        lines.append(table([("id", "kind", "colours", "start", "end", "attention"), *rows]))
    if "scores" in found:
        scored = (
            "At IoU {iou}: precision {precision:.3f}, recall {recall:.3f}. Mean IoU {mean_iou:.3f}"
        )
        lines.append(scored.format(**found["scores"]))
    return "\n".join([*lines, files(found)])


def files(found: Document) -> str:
    return table([(f"{kind.capitalize()}:", path) for kind, path in found["files"].items()])


def _targets(found: Document) -> str:
    """Returns, by split, the counts of the classes or tags, or else the range of the numbers."""
    counts, numbers = found["classes"], found["numbers"]
    present = {*numbers, *(split for own in counts.values() for split in own)}
    splits = [s for s in ("train", "validation", "test", "unsplit") if s in present]
    if counts:
        rows = [(name, *(own.get(s, 0) for s in splits)) for name, own in counts.items()]
        return table([("tag" if found["task"] == "tags" else "class", *splits), *rows])
    statistics = ("count", "min", "median", "max")
    rows = [(name, *(f"{numbers[s][name]:.6g}" for s in splits)) for name in statistics]
    return table([("number", *splits), *rows])


def inspected(found: Document) -> str:
    kind = "independent groups" if found["groups_are_independent"] else "groups"
    from vidjax.data.formats import wording  # Imported late, so that --help is quick.

    lines = [
        wording.announcement(found["reading"], found["unused"]),
        f"{found['count'] - found['stills']} videos and {found['stills']} stills, "
        f"in {found['groups']} {kind}",
        f"{found['groups_used']}\n",
        _targets(found),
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
