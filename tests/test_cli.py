import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import media
import pytest

import vidjax
from vidjax.base import plugins, signals
from vidjax.cli import flags
from vidjax.config import loading
from vidjax.features.extractor import Extractor
from vidjax.training import checking

DOCS = Path(__file__).parents[1] / "docs"


def test_help_loads_nothing_heavy():
    check = media.print_imported("jax", "numpy", "av")
    out, _ = media.finish(media.start(["--help"], check))
    assert "predict" in out and out.endswith("set()\n")


def test_opening_a_run_loads_nothing_that_only_training_needs(tmp_path):
    check = media.print_imported("scipy.sparse", "scipy.special", "grain", "sklearn", "matplotlib")
    out, err = media.finish(media.start(["predict", tmp_path, "clip.mp4"], check), status=1)
    assert str(tmp_path) in err and out.endswith("set()\n")


def test_help_lists_every_command_once_under_a_heading():
    parser = flags._parser()
    (commands,) = (action.choices for action in parser._actions if action.dest == "command")
    listed = re.findall(r"^  ([a-z]+)  +\w", parser.format_help(), re.MULTILINE)
    assert sorted(listed) == sorted(commands)
    assert "\n\nmake a model:\n  train  " in parser.format_help()
    assert all(sub.format_help().isascii() for sub in commands.values())  # for any terminal


def stopped(number, body):
    """Runs a command that does `body`, in which `send()` signals it. Returns what it printed."""
    code = f"""
import contextlib, gc, hashlib, os, threading, time
import vidjax
from vidjax.base import signals
from vidjax.cli import commands
def send(*_):
    os.kill(os.getpid(), {int(number)})
    time.sleep(0.01)
def command(args):
    {body}
    time.sleep(1000)
def tidily(args):
    try:
        command(args)
    finally:
        print("cleaned up")
commands.cache = tidily
"""
    _, message = media.finish(media.start(["cache"], code, VIDJAX_PLUGINS=""), 128 + number)
    assert "Traceback" not in message and "Stopped." in message
    return message


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(
    "body",
    [
        "gc.callbacks.append(send); gc.collect(); gc.callbacks.pop()",
        "with contextlib.suppress(BaseException): send()",
        "try: send()\n    except KeyboardInterrupt: raise ImportError('initialization failed')",
    ],
    ids=["collector", "swallowed", "converted"],
)
def test_a_stop_that_a_library_loses_still_unwinds_the_command(number, body):
    assert "cleaned up" in stopped(number, body)


def test_a_long_call_into_c_does_not_hold_up_a_stop():
    endless = "hashlib.pbkdf2_hmac('sha512', b'', b'', 2**31 - 1, 4096)"
    stopped(signal.SIGTERM, f"threading.Timer(0.1, send).start(); {endless}")


def test_a_deferred_block_outlasts_the_grace_and_a_second_ctrl_c_does_not_wait():
    block = "signals.GRACE_SECONDS = 0.3\n    with signals.deferred() as stop: send(); "
    assert "saved 15" in stopped(
        signal.SIGTERM, block + "time.sleep(1); print('saved', stop.signal)"
    )
    stopped(signal.SIGINT, block + "time.sleep(1.5); send(); time.sleep(1000)")


def test_as_a_library_vidjax_leaves_signals_alone(cli):
    before = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)
    cli("cache")
    with signals.deferred() as stop:
        assert (signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)) == before
    assert stop.signal is None


def run_with_stdout(word, stdout):
    environment = os.environ | {"VIDJAX_PLUGINS": "", "PYTHONUNBUFFERED": ""}
    command = [sys.executable, "-m", "vidjax", word]
    ended = subprocess.run(
        command, stdout=stdout, stderr=subprocess.PIPE, text=True, env=environment, check=False
    )
    return ended.returncode, ended.stderr


@pytest.mark.parametrize("word", ["cache", "--help"])
def test_a_closed_pipe_ends_a_command_in_silence(word):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        assert run_with_stdout(word, pipe) == (128 + signal.SIGPIPE, "")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="this system has no /dev/full")
@pytest.mark.parametrize("word", ["cache", "--help"])
def test_a_full_disk_on_standard_output_is_one_message(word):
    with open("/dev/full", "w") as full:
        status, message = run_with_stdout(word, full)
    assert (status, message) == (1, "vidjax: standard output: No space left on device.\n")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--config=nothing"], "neither a Python file nor one of the configs"),
        (["--config=garments"], "a config for another command"),
        (["--config=folder:tiny"], "no preset :tiny"),
        (["--config=folder"], "--config.data.path=PATH"),
        (["--config=folder", "--config.data.path=nowhere"], "nowhere does not exist"),
        (["--config=folder", "--config.train.epoch=3"], "Did you mean train.epochs?"),
        (["--config=folder", "--config.train.epochs", "many"], "takes a value like"),
        (["--config=folder", "--config.train.epochs=0"], "train.epochs must be at least 1"),
        (["--config=folder", "--config.train.learning_rate=nan"], "must be above 0"),
        (["--config=cloth_vgg19_tf", "--config.model.backbone=vgg"], "no backbone named 'vgg'"),
        (["--config=cloth_vgg19_tf", "--config.data.scene=wind"], "no scene named 'wind'"),
        (
            ["--config=cloth_vgg19_tf", *media.settings("", model__head="cnn")],
            "no head named 'cnn'",
        ),
    ],
)
def test_a_mistake_is_one_message(cli, words, message):
    status, document, printed = cli("train", *words)
    assert (status, document) == (1, None)
    assert message in printed and printed.count("\n") == 1


@pytest.mark.parametrize(
    "name",
    [name for name in plugins.bundled("configs") if name != "garments" and "zeroshot" not in name],
)
def test_every_config_is_locked_and_has_a_smaller_preset(name):
    full, small = vidjax.load_config(name), vidjax.load_config(f"{name}:small")
    cost = "train_videos" if name == "fabric" else "num_frames"
    assert small.data[cost] < full.data[cost]
    assert loading.to_plain(loading.from_plain(loading.to_plain(full))) == loading.to_plain(full)
    with pytest.raises(AttributeError):
        full.train.epoch = 3


def test_the_main_config_is_the_papers():
    config = checking.check(vidjax.load_config("cloth_vgg19_tf")).config
    expected = dict(epochs=250, patience=0, batch_size=32, learning_rate=1e-4, weight_decay=0)
    expected |= dict(optimizer="adam", schedule="constant", loss="cross_entropy", label_smoothing=0)
    assert config.train.to_dict().items() >= expected.items()
    assert (
        config.model.backbone,
        config.model.width,
        config.model.standardize,
        config.augment.rotation,
    ) == ("vgg19", 0, False, 70)


def test_hours_of_work_are_announced_before_simulating(cli, monkeypatch, own_cache):
    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Extractor, "frames_per_second", lambda _: 5)
    monkeypatch.setattr("vidjax.cloth.paper.film.Film.simulate", stop)
    _, _, message = cli(
        "train",
        "--config=cloth_vgg19_tf",
        "--config.model.backbone=tiny",
        "--config.model.weights=random",
    )
    assert "about 36 hours" in message and ":small" in message


def test_every_config_key_is_documented():
    for name in plugins.bundled("configs"):
        page, kind = ("garments.md", "garment") if name == "garments" else ("configs.md", "train")
        if "zeroshot" in name:
            page, kind = "words.md", "words"
        config = vidjax.load_config(name) if kind == "train" else loading.load(name, kind=kind)
        documented = set(re.findall(r"`([\w.]+)`", (DOCS / page).read_text()))
        assert set(loading.flatten(config)) <= documented
