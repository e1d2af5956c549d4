"""vidjax installs wherever JAX does, and needs nothing that only Linux or POSIX has.

with_wine.sh runs tests on the Windows builds of Python and the libraries.
"""

import itertools
import json
import ntpath
import os
import signal
import subprocess
import sys
import tomllib
import types
from pathlib import Path

import media
import pytest

from vidjax.base import parallel, paths, storage

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
PYTHONS = ["3.11", "3.14"]  # the oldest and the newest
PLATFORMS = [
    "x86_64-manylinux_2_28",
    "aarch64-manylinux_2_28",
    "aarch64-apple-darwin",
    "x86_64-pc-windows-msvc",
]

# Takes away what Windows lacks. The libraries that have their own way there are imported first.
AS_ON_WINDOWS = """
import asyncio, contextlib, os, signal, subprocess, sys, warnings
import filelock, psutil
filelock.FileLock
sys.modules.update(dict.fromkeys(["fcntl", "resource", "termios", "tensorflow_datasets"]))
for module, names in [
    (os, "O_NOFOLLOW O_DIRECTORY fork killpg mkfifo pread sched_getaffinity symlink sysconf"),
    (signal, "SIGALRM SIGHUP SIGKILL SIGPIPE SIGURG SIGUSR1 pthread_kill"),
]:
    for name in names.split():
        vars(module).pop(name, None)
warnings.filterwarnings("error", category=EncodingWarning, module="vidjax")

def refuse_open_files(event, arguments):
    if event in ("os.rename", "os.remove") and sys.platform != "win32":
        opened = {file.path for file in psutil.Process().open_files()}
        for path in arguments[: 2 if event == "os.rename" else 1]:
            if os.path.realpath(path) in opened:
                raise PermissionError(13, "Another process is using the file", path)
sys.addaudithook(refuse_open_files)
"""


def resolve(requirements, platform, python):
    """Returns how uv fares in finding wheels of the pinned versions."""
    command = [sys.executable, "-m", "uv", "pip", "compile", "-", "--no-header", "--no-annotate"]
    command += [
        "--python",
        sys.executable,
        "--python-platform",
        platform,
        "--python-version",
        python,
    ]
    command += ["--constraints", ROOT / "requirements.txt"]
    command += ["--only-binary", ":all:", "--no-binary", "promise"]  # That one is plain Python.
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "15.0"}
    text = "\n".join(requirements)
    return subprocess.run(command, input=text, capture_output=True, text=True, env=environment)


def test_every_dependency_has_a_wheel_where_jax_has():
    requirements = [*PROJECT["dependencies"], *PROJECT["optional-dependencies"].get("export", [])]
    cases = list(itertools.product(PLATFORMS, PYTHONS))
    # They mostly wait for the registry, so all run at once.
    results = parallel.thread_map(lambda case: resolve(requirements, *case), cases, len(cases))
    for (platform, python), done in zip(cases, results, strict=True):
        assert done.returncode == 0, f"{platform}, Python {python}: {done.stderr}"
        for for_records in ("array-record==", "tensorflow-datasets=="):
            assert (for_records in done.stdout) == ("windows" not in platform)


@pytest.mark.parametrize("platform", ["x86_64-apple-darwin", "aarch64-pc-windows-msvc"])
def test_the_platforms_that_the_docs_exclude_have_no_jax(platform):
    done = resolve(["jaxlib"], platform, PYTHONS[0])
    assert "no wheels with a matching platform tag" in " ".join(done.stderr.split())


def test_a_run_is_trained_and_applied_without_what_windows_lacks(colours, tmp_path):
    run, video = tmp_path / "rün", colours / "red/red0.mp4"
    commands = [
        media.train_command(colours, run, train__epochs=2),
        *2 * [["annotate", run, video, "--out", tmp_path / "labels"]],
        ["predict", run, video, "--json"],
    ]
    code = f"""{AS_ON_WINDOWS}
from vidjax.cli.main import main
for words in {[list(map(str, words)) for words in commands]}:
    with contextlib.redirect_stdout(sys.stdout if "--json" in words else sys.stderr):
        assert main(words) == 0
"""
    build = ["build", "--config=folder", *media.settings(colours), "--out", tmp_path / "records"]
    out, message = media.finish(media.start(build, code, PYTHONWARNDEFAULTENCODING="1"), 1)
    assert out and json.loads(out)[0]["label"] == "red", message
    assert "\nvidjax: Records need the packages" in message and "Traceback" not in message
    ids = [example["id"] for example in media.document(run / "data.json")["examples"]]
    assert "red/red0.mp4" in ids


def test_records_say_what_they_need_before_they_are_read(cli, colours, tmp_path, monkeypatch):
    (tmp_path / "vidjax-records.json").write_text("{}")
    monkeypatch.setitem(sys.modules, "tensorflow_datasets", None)
    status, _, message = cli(*media.train_command(tmp_path, tmp_path / "run"))
    assert status == 1 and "no release for Windows" in message and message.count("\n") == 1


@pytest.mark.parametrize("cause", ["signal.raise_signal(signal.SIGINT)", "os.close(writer)"])
def test_a_command_stops_tidily_without_posix_signals(cause):
    """The first is a Ctrl-C that a library swallows, and the second a sweep that lets go."""
    code = f"""{AS_ON_WINDOWS}
import time
from vidjax.cli import commands
reader, writer = os.pipe()
os.dup2(reader, 0)
def command(args):
    try:
        with contextlib.suppress(KeyboardInterrupt):
            {cause}
        while True:
            time.sleep(0.01)
    finally:
        print("cleaned up")
commands.cache = command
"""
    process = media.start(["cache"], code, VIDJAX_PLUGINS="", VIDJAX_STOP_WITH_INPUT="1")
    number = signal.SIGINT if "SIGINT" in cause else signal.SIGTERM
    assert "cleaned up" in media.finish(process, 128 + number)[1]


def test_a_file_is_replaced_once_its_reader_has_closed_it(tmp_path, monkeypatch):
    replace, refusals = os.replace, [PermissionError(), PermissionError()]

    def refuse_twice(source, target):
        if refusals:
            raise refusals.pop()
        replace(source, target)

    monkeypatch.setattr(os, "replace", refuse_twice)
    storage.write_text(tmp_path / "a.txt", "new\n")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"new\n"]


def test_names_have_forward_slashes_on_windows(monkeypatch):
    monkeypatch.setattr(paths, "os", types.SimpleNamespace(path=ntpath, sep="\\", fspath=os.fspath))
    assert paths.name_of(r"C:\clips/cats\a.mp4") == "a.mp4"
    assert paths.relative(r"C:\clips\cats\a.mp4", r"C:\out") == "../clips/cats/a.mp4"
    assert paths.relative(r"D:\clips\a.mp4", r"C:\out") == "D:/clips/a.mp4"
    assert paths.short_names([r"C:\runs\a\1", r"C:\runs\b"]) == ["a/1", "b"]
    assert paths.short_names([r"C:\runs\a", r"D:\runs\a"]) == ["C:/runs/a", "D:/runs/a"]
