"""The one writer of commands' outputs. It replaces only what vidjax wrote and nobody has changed.

Claim the names before any slow work, and write each file through the claim:

    with outputs.claim(
        out, "summarize", ["segments.csv"], patterns=["keyframes/[0-9]*.jpg"],
        inputs=[video], overwrite=overwrite,
    ) as writer:
        rows = slow_work()
        table = writer.write("segments.csv", storage.write_csv, rows)
        writer.write("keyframes/00001.jpg", write_still, pixels)

    with outputs.claim_file(out, [".csv"], inputs=[data], overwrite=overwrite) as writer:
        writer.write(out.name, storage.write_csv, rows)

Whatever the same command left in the folder before, and does not write again, is removed. So
claim an optional output only when it is asked for, and never delete a file yourself.
"""

import contextlib
import dataclasses
import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Concatenate, ParamSpec

from vidjax.base import cache, ledger, ownership, signals, storage
from vidjax.base.errors import UserError, bullets

P = ParamSpec("P")

_APPENDS_BETWEEN_TIDYING = 2000


@contextlib.contextmanager
def claim(
    folder: str | Path,
    command: str,
    names: Iterable[str],
    *,
    patterns: Iterable[str] = (),
    inputs: Iterable[str | Path] = (),
    overwrite: bool = False,
    as_you_go: bool = False,
    for_training: bool = False,
) -> Iterator["Writer"]:
    """Yields a writer for `folder`, or raises a UserError that names the file in the way.

    Args:
        folder: Where the outputs go. It is made if need be.
        command: Whose outputs these are. Other commands' files in the folder stay.
        names: The files that may be written, relative to the folder, as in "a/report.html".
        patterns: Globs for files that are not known yet. Keep them narrow, since a user's file
            that matches is in the way. Escape what comes from a user with `glob.escape`.
        inputs: The files and data folders that the command reads. Runs need not be listed.
        overwrite: Also replace the user's files. Inputs, the own files of runs and sweeps, and
            links are never replaced.
        as_you_go: By default the files appear together when the block ends, and an error leaves
            the earlier outputs as they were. With this, the earlier outputs go at the first
            write, and each file appears at once, so that it can be read back, written again or
            appended to, and survives a crash.
        for_training: The outputs are meant to be used as data; see `ownership.without_outputs`.
    """
    folder = Path(folder).expanduser().absolute()
    writer = Writer(folder, command, overwrite, as_you_go, for_training)
    writer.reserve(names, patterns, inputs)
    storage.check_folder(folder)
    with _empty_and_locked(writer.stage):
        yield writer
        with signals.deferred():
            writer.finish()


def claim_file(
    path: Path, suffixes: Sequence[str], siblings: Iterable[str] = (), **options: Any
) -> contextlib.AbstractContextManager["Writer"]:
    """Claims one file, which must end in one of `suffixes`. Write it as `path.name`.

    `siblings` names other files beside it that may be written too. `options` are `claim`'s.
    """
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise UserError(f"{path}: name a file that ends in {' or '.join(suffixes)}.")
    return claim(path.parent, f"file {path.name}", [path.name, *siblings], **options)


class Writer:
    """Writes the files of one claim, from one thread at a time. `folder` is absolute."""

    def __init__(
        self, folder: Path, command: str, overwrite: bool, as_you_go: bool, for_training: bool
    ):
        self.folder = folder
        self.stage = folder / f".vidjax-partial-{cache.key(command)}"
        self._command = command
        self._overwrite = overwrite
        self._as_you_go = as_you_go
        self._for_training = for_training
        self._inputs: dict[tuple[int, int], Path] = {}  # by device and inode
        self._in_the_way: set[str] = set()  # claimed names that existed
        self._staged: list[str] = []
        self._written: dict[str, ledger.Entry] = {}
        self._has_cleared = False
        self._appended: dict[str, Any] = {}  # each file's running hash
        self._appends = 0

    def reserve(
        self,
        names: Iterable[str] = (),
        patterns: Iterable[str] = (),
        inputs: Iterable[str | Path] = (),
    ) -> None:
        """Adds to the claim what is learnt later, such as the files that an input table names."""
        for source in inputs:
            path = Path(source).expanduser()
            with contextlib.suppress(OSError):
                self._inputs[_identity(path)] = path
        matches = [file for pattern in patterns for file in self.folder.glob(pattern)]
        wanted = {*names, *(file.relative_to(self.folder).as_posix() for file in matches)}
        self._check(wanted | self._in_the_way, ledger.read(self.folder))
        self._in_the_way |= {name for name in wanted if (self.folder / name).exists()}

    def write(
        self,
        name: str,
        save: Callable[Concatenate[Path, P], object],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Path:
        """Makes a file with `save(scratch_path, *args, **kwargs)`, and returns its final path."""
        save(self._scratch_path(name), *args, **kwargs)
        self._staged.append(name)
        if self._as_you_go:
            self._publish()
        return self.folder / name

    def scratch(self, name: str) -> Path:
        """Returns the path at which other code must make a file before the claim ends."""
        self._staged.append(name)
        return self._scratch_path(name)

    def append(self, name: str, text: str) -> Path:
        """Adds text to a file at once; the first call starts it afresh. Needs `as_you_go`."""
        assert self._as_you_go
        if name not in self._appended:
            self.write(name, Path.touch)
            self._appended[name] = hashlib.sha256()
        data, running_hash = text.encode(), self._appended[name]
        before = running_hash.hexdigest()
        running_hash.update(data)
        self._written[name] = self._entry(name, running_hash.hexdigest(), before)
        with ledger.locked(self.folder):
            ledger.add(self.folder, [self._written[name]])
            with (self.folder / name).open("ab") as file:
                file.write(data)
        self._appends += 1
        if self._appends % _APPENDS_BETWEEN_TIDYING == 0:
            self._tidy_record()
        return self.folder / name

    def finish(self) -> None:
        """Called by `claim` when its block ends well."""
        if self._staged:
            self._publish()
        if self._written:
            self._tidy_record()

    def _scratch_path(self, name: str) -> Path:
        path = self.stage / "files" / _checked_name(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _publish(self) -> None:
        """Moves the staged files into place."""
        names, self._staged = list(dict.fromkeys(self._staged)), []
        digests = {name: ledger.digest(self.stage / "files" / name) for name in names}
        with ledger.locked(self.folder):
            # The user may have made or edited a file while the command was working.
            is_known = self._has_cleared and not self._in_the_way
            recorded = self._written if is_known else ledger.read(self.folder)
            self._check({*names, *self._in_the_way}, recorded)
            if not self._has_cleared:
                self._remove_stale(recorded, keep=set(names))
            for name in names:
                earlier = recorded[name].digests[:1] if name in recorded else []
                self._written[name] = self._entry(name, digests[name], *earlier)
                ledger.add(self.folder, [self._written[name]])
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                storage.replace(self.stage / "files" / name, self.folder / name)
            self._in_the_way.difference_update(names)

    def _remove_stale(self, recorded: dict[str, ledger.Entry], keep: set[str]) -> None:
        earlier = {
            name
            for name, entry in recorded.items()
            if entry.command == self._command
            and not self._never(name, entry)
            and self._is_unchanged(entry)
        }
        for name in (earlier | self._in_the_way) - keep:
            (self.folder / name).unlink(missing_ok=True)
            for subfolder in Path(name).parents[:-1]:
                with contextlib.suppress(OSError):  # It is not empty.
                    (self.folder / subfolder).rmdir()
        self._in_the_way, self._has_cleared = set(), True

    def _tidy_record(self) -> None:
        """Keeps one line for each file that exists, with the digest of its last version."""
        with ledger.locked(self.folder):
            entries = [
                dataclasses.replace(entry, digests=entry.digests[:1])
                if self._written.get(name) == entry
                else entry
                for name, entry in ledger.read(self.folder).items()
                if os.path.lexists(self.folder / name)
            ]
            ledger.rewrite(self.folder, entries)

    def _entry(self, name: str, *digests: str) -> ledger.Entry:
        return ledger.Entry(name, self._command, list(digests), self._for_training)

    def _check(self, names: set[str], recorded: dict[str, ledger.Entry]) -> None:
        """Raises unless all of these files may be written."""
        users = []
        for name in sorted(map(_checked_name, names)):
            path, entry = self.folder / name, recorded.get(name)
            reason = self._never(name, entry)
            if reason:
                raise UserError(f"{path} {reason}. Choose another --out.")
            if path.exists() and not (entry and self._is_unchanged(entry)):
                history = "has been changed since" if entry else "exists, and no record says that"
                users.append(f"{path} {history} vidjax wrote it")
        if users and self.folder.is_symlink():
            raise UserError(f"{users[0]}, and {self.folder} is a link. Choose another --out.")
        if users and not self._overwrite:
            raise UserError(
                f"{users[0]}. Move it, write elsewhere, or add --overwrite to lose it."
                + bullets(users[1:], 5)
            )

    def _never(self, name: str, entry: ledger.Entry | None) -> str | None:
        """Returns why a file may not be written even with `overwrite`, if it may not."""
        path = self.folder / name
        if path.is_symlink():
            return "is a link, and vidjax does not write through links"
        for subfolder in (self.folder / parent for parent in Path(name).parents[:-1]):
            if subfolder.is_symlink():
                return f"is behind the link {subfolder}, and vidjax does not write through links"
            if subfolder.exists() and not subfolder.is_dir():
                return f"cannot be written, because {subfolder} is a file"
        holder = ownership.holder(path)
        if holder and ownership.is_run(holder):
            return f"belongs to the run {holder}"
        if holder and not (self._command.startswith("sweep") and holder == self.folder.resolve()):
            return f"belongs to the sweep {holder}"
        if not path.exists():
            return None
        if not path.is_file():
            return "exists and is not a file"
        if _identity(path) in self._inputs:
            return "is an input, and would be overwritten"
        for parent in path.resolve().parents:
            data_folder = self._inputs.get(_identity(parent))
            if data_folder and not (entry and not entry.for_training and self._is_unchanged(entry)):
                return f"is part of the input {data_folder}, and would be overwritten"
        return None

    def _is_unchanged(self, entry: ledger.Entry) -> bool:
        """Making a file read-only counts as a change: it says that the file is to be kept."""
        path = self.folder / entry.name
        is_writable = path.is_file() and bool(path.stat().st_mode & stat.S_IWUSR)
        return is_writable and ledger.digest(path) in entry.digests


def _checked_name(name: str) -> str:
    if not ledger.is_inside(name):
        raise UserError(f"{name} cannot be the name of an output: it is not inside the folder.")
    return name


def _identity(path: Path) -> tuple[int, int]:
    """Is the same for all names of one file: links, and other letter cases where those match."""
    status = path.stat()
    return status.st_dev, status.st_ino


@contextlib.contextmanager
def _empty_and_locked(stage: Path) -> Iterator[None]:
    """Holds the hidden folder in which files are made, and clears what a killed process left."""
    for path in (stage, stage.with_name(ledger.NAME)):
        if path.is_symlink():
            raise UserError(f"{path} is a link. Remove it, or choose another --out.")
    stage.mkdir(exist_ok=True)
    try:
        with storage.lock(stage / ".lock", f"Another process is writing {stage.parent}."):
            shutil.rmtree(stage / "files", ignore_errors=True)
            try:
                yield
            finally:
                with signals.deferred():
                    shutil.rmtree(stage / "files", ignore_errors=True)
    finally:
        with contextlib.suppress(OSError):  # Another process's lock is in it.
            stage.rmdir()
