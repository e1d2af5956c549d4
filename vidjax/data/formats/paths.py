"""Finding the clips that a table names, by a path from any machine, an address or an id."""

import collections
import contextlib
import functools
import os
import re
import urllib.parse
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from vidjax.base import ownership
from vidjax.base.errors import UserError
from vidjax.base.paths import name_of, with_slashes
from vidjax.data.examples import composed, normalize_label
from vidjax.data.formats.rows import Row, Table
from vidjax.data.formats.split_names import split_named, split_of_table
from vidjax.video import files, frame_folders

_SAMPLE_ROWS = 50  # that are tried, to learn where a table's paths start
_FOREIGN = re.compile(r"[/~]|\.\./|[A-Za-z]:/|[a-z][a-z0-9+-]+://")
# A folder with such a name lies beside the videos, and the folder above holds the whole data set.
_FOLDER_OF_LABELS = re.compile(
    r"(.*[\W_])?(annot\w*|labels?|\w*lists?|splits?|meta(data)?|csvs?|exports?|(ground)?truth)",
    re.IGNORECASE,
)

Search = Callable[[str], list[str]]  # from what a table says, to the clips that fit it best


class Finder:
    """Finds paths as Windows and macOS would, whatever their case. It lists each folder once.

    A path counts from its table's folder. Where that finds nothing, the clip is the one below the
    data's folder whose path ends most like it.
    """

    def __init__(self, root: Path | None = None, videos: Sequence[Path] = ()) -> None:
        """`root` is the data's folder, if not each table's own. `videos` replace a search of it."""
        self.root, self.videos = root, [os.path.abspath(video) for video in videos]
        self._names_in = functools.cache(_names_in)
        self._indexes: dict[tuple[Path, bool], dict[str, tuple[str, ...]]] = {}

    def files(self, table: Table) -> list[str | None]:
        """Returns the clip of each row, or None for one that is missing."""
        search = self.search(table.path.parent, [row.path for row in table.rows])
        found: list[str | None] = []
        last_path, candidates = None, []
        for row in table.rows:
            if row.path != last_path:
                last_path, candidates = row.path, search(row.path)
            if len(candidates) > 1:
                found.append(_chosen(candidates, table, row))
            else:
                found.append(candidates[0] if candidates else None)
        return _without_namesakes(table, found)

    def search(self, home: Path, paths: Sequence[str]) -> Search:
        """Returns the way to find these paths of a table that lies in `home`."""
        sample = paths[:: len(paths) // _SAMPLE_ROWS + 1]
        at_home = functools.partial(self._at, str(home))
        is_relative = any(at_home(path) for path in sample if not _FOREIGN.match(path))

        is_long = len(sample) < len(paths)

        def within(folder: Path) -> Search:
            def search(path: str) -> list[str]:
                is_foreign = _FOREIGN.match(path)
                found = at_home(path) if is_relative or is_foreign or not is_long else []
                is_missing = is_relative and not is_foreign
                return found if found or is_missing else self._by_name(folder, path)

            return search

        def beside(path: str) -> list[str]:
            if "/" not in path and not files.is_media(path):
                return []  # A bare id, such as 7, would find a clip in some unrelated folder.
            return [clip for folder in neighbours for clip in self._at(folder, path)]

        searches = [within(self.root or home)]
        if self.root in (None, home) and not self.videos:
            neighbours = _neighbours(home)
            searches.append(beside)
            searches += [within(f.parent) for f in (home, home.parent) if is_for_labels(f)]
        return next((search for search in searches if any(map(search, sample))), searches[0])

    def has_most(self, home: Path, paths: Sequence[str]) -> bool:
        sample = paths[:: len(paths) // _SAMPLE_ROWS + 1]
        return 2 * sum(map(bool, map(self.search(home, sample), sample))) > len(sample)

    def only_video(self, home: Path) -> str | None:
        """Returns the video that is meant if just one was given, or just one lies in a folder."""
        names = files.contents(home)[1]
        beside = ownership.without_outputs(home / n for n in names if not files.is_still(n))
        videos = self.videos or beside
        return str(videos[0]) if len(videos) == 1 else None

    def _at(self, folder: str, path: str) -> list[str]:
        whole = os.path.normpath(os.path.join(folder, path))
        if os.path.isfile(whole):
            return [whole]
        parent, name = os.path.split(whole)
        alike = [
            os.path.join(real_parent, real_name)
            for real_parent in self._folders_like(parent)
            for real_name in self._names_in(real_parent).get(_folded(name), ())
        ]
        return _of_best_kind([clip for clip in alike if _is_clip(clip)])

    def _folders_like(self, folder: str) -> list[str]:
        if os.path.isdir(folder):
            return [folder]
        parent, name = os.path.split(folder)
        if not name:
            return []
        return [
            os.path.join(real_parent, real_name)
            for real_parent in self._folders_like(parent)
            for real_name in self._names_in(real_parent).get(_folded(name), ())
        ]

    def _by_name(self, folder: Path, path: str) -> list[str]:
        parts = _parts(path)
        name = parts[-1]
        found = []
        if not files.is_still(name):
            found = list(self._index(folder, False).get(_key(name), ()))
        if not found and (files.is_still(name) or not files.is_media(name)):
            found = list(self._index(folder, True).get(_key(name), ()))
        found = [clip for clip in found if not self._is_in_wrong_folder(clip, parts)]
        if len(found) < 2:
            return found
        # The name as typed counts before one with another extension, or with other leading zeros.
        ranks = [(_shared(clip, parts), _likeness(clip, name)) for clip in found]
        best = max(ranks)
        return _of_best_kind(
            [clip for clip, rank in zip(found, ranks, strict=True) if rank == best]
        )

    def _is_in_wrong_folder(self, clip: str, parts: Sequence[str]) -> bool:
        """A missing day1/a.mp4 is not day2/a.mp4, if there is a folder day1 beside day2."""
        if len(parts) < 2 or _shared(clip, parts) > 1:
            return False
        above = os.path.dirname(os.path.dirname(clip))
        return parts[-2] in self._names_in(above)

    def _index(self, folder: Path, stills: bool) -> dict[str, tuple[str, ...]]:
        """Returns the stills, or else the videos and folders of pictures, by `_key`."""
        if (folder, stills) not in self._indexes:
            index = self._indexes[folder, stills] = {}
            for clip in self.videos or _clips_below(folder, stills):
                key = _key(_folded(name_of(clip)))
                index[key] = (*index.get(key, ()), clip)
        return self._indexes[folder, stills]


def _clips_below(folder: Path, stills: bool) -> Iterator[str]:
    for below, names in files.walk(folder):
        yield from (f"{below}{os.sep}{name}" for name in names if files.is_still(name) == stills)
        if not stills and any(map(files.is_still, names)):
            yield str(below)
            if frame_folders.INNER_FOLDER.fullmatch(below.name):
                yield str(below.parent)


def is_for_labels(folder: Path) -> bool:
    return bool(_FOLDER_OF_LABELS.fullmatch(folder.name))


def _neighbours(home: Path) -> list[str]:
    """Returns the folder above `home`, and those beside it."""
    with contextlib.suppress(PermissionError), os.scandir(home.parent) as entries:
        return [str(home.parent), *sorted(entry.path for entry in entries if entry.is_dir())]
    return []


def _names_in(folder: str) -> dict[str, list[str]]:
    """Returns what lies in a folder, by its name in any case, with or without its extension."""
    names = collections.defaultdict(list)
    if os.path.isdir(folder) and os.access(folder, os.R_OK):
        for name in os.listdir(folder):
            names[_folded(name)].append(name)
            if files.is_media(name):
                names[_folded(_stem(name))].append(name)
    return names


def _folded(name: str) -> str:
    return composed(name).casefold()


def _stem(name: str) -> str:
    return name.rpartition(".")[0] if files.is_media(name) else name


def _key(name: str) -> str:
    """A spreadsheet saves the id 00020 as 20, and a copy of a video may have another extension."""
    stem = _stem(name)
    return stem.lstrip("0") if stem.isdecimal() else stem


def _parts(path: str) -> list[str]:
    if "://" in path:
        path = urllib.parse.unquote(path if files.is_media(path) else path.partition("?")[0])
    return _folded(with_slashes(path)).rstrip("/").split("/")


def _shared(clip: str, parts: Sequence[str]) -> int:
    """Returns how many names the two paths have in common, from the clip's own upwards."""
    folders = _folded(with_slashes(clip)).split("/")[:-1]
    pairs = zip(reversed(folders), reversed(parts[:-1]), strict=False)
    shared = 1
    for ours, theirs in pairs:
        if ours != theirs:
            break
        shared += 1
    return shared


def _likeness(clip: str, name: str) -> tuple[bool, bool]:
    own = _folded(os.path.basename(clip))
    return _stem(own) == _stem(name), own == name and files.is_media(name)


def _is_clip(path: str) -> bool:
    return os.path.isfile(path) or (
        os.path.isdir(path) and bool(frame_folders.pictures_in(Path(path))[1])
    )


def _of_best_kind(clips: list[str]) -> list[str]:
    """An id means a video before the folder of its frames, and that before its thumbnail."""
    ranks = [2 if files.is_still(clip) else 0 if files.is_media(clip) else 1 for clip in clips]
    return [clip for clip, rank in zip(clips, ranks, strict=True) if rank == min(ranks)]


def _chosen(clips: list[str], table: Table, row: Row) -> str:
    """Returns the one of several namesakes that lies with the table, the split or the class."""
    split = row.split or split_of_table(table.origin)
    hints: list[Callable[[Path], object]] = [
        lambda clip: clip.is_relative_to(table.path.parent),
        lambda clip: split and split in map(split_named, clip.parts[-4:-1]),
        lambda clip: normalize_label(clip.parent.name) == normalize_label(row.label),
    ]
    for fits in hints:
        clips = [clip for clip in clips if fits(Path(clip))] or clips
    if len(clips) > 1:
        raise UserError(
            f"{table.where(row)}: {row.path} could mean {clips[0]} or {clips[1]}. "
            "Write the paths relative to the table, with their extensions."
        )
    return clips[0]


def _without_namesakes(table: Table, found: list[str | None]) -> list[str | None]:
    """Where day1/a.mp4 and day2/a.mp4 found one clip, gives it to the row that fits it better."""
    first_path: dict[str | None, str] = {}
    rivals: dict[str, set[str]] = collections.defaultdict(set)
    for row, clip in zip(table.rows, found, strict=True):
        if first_path.setdefault(clip, row.path) != row.path and clip is not None:
            rivals[clip] |= {first_path[clip], row.path}
    losers = {path for clip, paths in rivals.items() for path in _losers(table, clip, paths)}
    return [
        None if row.path in losers else clip for row, clip in zip(table.rows, found, strict=True)
    ]


def _losers(table: Table, clip: str, paths: Iterable[str]) -> list[str]:
    parts = {path: _parts(os.path.normpath(path)) for path in sorted(paths)}
    # A path that the clip's own contradicts at its first folder has only its name in common.
    doubtful = [path for path, own in parts.items() if _shared(clip, own) == 1 < len(own)]
    if len(doubtful) < len(parts):
        return doubtful
    if len({parts[path][-2] for path in doubtful}) > 1:
        raise UserError(
            f"{table.origin}: both {doubtful[0]} and {doubtful[1]} could mean {clip}. "
            "Write the paths relative to the table."
        )
    return []
