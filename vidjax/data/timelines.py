"""The rows of each recording as they were given, which are the truth for scores over time."""

import dataclasses
from collections.abc import Sequence

from vidjax.data import labels
from vidjax.data.events import Row, Timeline
from vidjax.data.examples import Example, Listing, normalize_label


@dataclasses.dataclass(frozen=True)
class Renaming:
    """The keys of a config's `data` that change labels."""

    rename: Sequence[str] = ()
    drop: Sequence[str] = ()
    classes: Sequence[str] = ()

    def of_rows(self, rows: Sequence[Row], as_tags: bool) -> list[Row]:
        """A dropped row stays, as time to leave out. One outside `classes` becomes unlabelled."""
        if as_tags:
            rows = [(start, end, own and _as_tags(own)) for start, end, own in rows]
        names = labels.new_names(sorted(labels_in(rows)), self.rename, self.drop)
        wanted = set(map(normalize_label, self.classes or names.values()))
        renamed: list[Row] = []
        for start, end, own in rows:
            kept = [names[label] for label in own or () if label in names]
            if own is None or (own and not kept):
                renamed.append((start, end, None))
                continue
            kept = [label for label in kept if normalize_label(label) in wanted]
            if kept or as_tags:
                renamed.append((start, end, kept))
        return renamed

    def of_timelines(self, listing: Listing) -> Listing:
        """Brings the timelines in step with examples that have been renamed in this way."""
        timelines = [
            Timeline(
                examples=one["examples"], rows=self.of_rows(one["rows"], listing.task == "tags")
            )
            for one in listing.timelines
        ]
        return pruned(dataclasses.replace(listing, timelines=timelines))


def row_of(example: Example) -> Row:
    own = example.labels if example.value is None else [repr(float(example.value))]
    return example.start, example.end, list(own)


def labels_in(rows: Sequence[Row]) -> set[str]:
    return {label for _, _, own in rows for label in own or ()}


def pruned(listing: Listing) -> Listing:
    """Returns a listing whose timelines name only the examples that it still has."""
    if not listing.timelines:
        return listing
    ids = {example.id for example in listing.examples}
    timelines = [
        Timeline(examples=[name for name in one["examples"] if name in ids], rows=one["rows"])
        for one in listing.timelines
    ]
    return dataclasses.replace(listing, timelines=timelines)


def _as_tags(names: Sequence[str]) -> list[str]:
    return [tag for name in names for tag in labels.split_tags(name)]
