import json
import os
from pathlib import Path

import hypothesis
import media
import pytest
import submitit  # noqa: F401  (Imported within a test, it would close the captured stderr.)
import tiny_backbone  # noqa: F401  (registers itself)
import tiny_checkpoints

import vidjax
from vidjax.cli.main import main

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

TESTS = Path(__file__).parent


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory):
    """Keeps tests out of the user's cache, and lets their processes share compiled code."""
    import jax

    home = tmp_path_factory.getbasetemp()
    shared = home.parent if "PYTEST_XDIST_WORKER" in os.environ else home
    compiled = os.environ.get("JAX_COMPILATION_CACHE_DIR") or str(shared / "compiled")
    jax.config.update("jax_compilation_cache_dir", compiled)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VIDJAX_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("VIDJAX_PLUGINS", str(TESTS / "tiny_backbone.py"))
        patch.setenv("JAX_COMPILATION_CACHE_DIR", compiled)
        patch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        patch.chdir(tmp_path_factory.mktemp("cwd"))
        yield


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VIDJAX_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def without_proxy(monkeypatch):
    """Keeps FFmpeg's requests to the tests' own servers on this machine."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(scope="module")
def without_words():
    """Lets `garments` take every new thing, so that words cannot hide a fault in finding them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("vidjax.apps.garments.find.load_words", lambda _: None)
        yield


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("VIDJAX_TEST_DATA")):
        pytest.skip("VIDJAX_TEST_DATA does not name the folder of real test data")
    return (TESTS.parent / folder).resolve()


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    return media.colour_videos(tmp_path_factory.mktemp("data") / "colours")


@pytest.fixture(scope="session")
def trained(colours, tmp_path_factory):
    """A finished run on the colour videos, for tests that only read it."""
    workdir = tmp_path_factory.mktemp("runs") / "colours"
    assert main(media.train_command(colours, workdir)) == 0
    return workdir


@pytest.fixture(scope="session")
def fades(tmp_path_factory):
    """Videos whose classes nothing but the order of their frames tells apart."""
    return media.fade_videos(tmp_path_factory.mktemp("data") / "fades")


@pytest.fixture(scope="session")
def ordered(fades, tmp_path_factory):
    """A finished run that reads the order of frames, for tests that only read it."""
    config = media.config(fades, model__head="gru", model__hidden=8, train__keep_every=2)
    return vidjax.train(config, tmp_path_factory.mktemp("runs") / "fades")


@pytest.fixture(scope="session")
def worded(tmp_path_factory):
    """A zero-shot run of the colours on a tiny random SigLIP, for tests that only read it."""
    folder = tmp_path_factory.mktemp("words")
    checkpoint = tiny_checkpoints.write(folder / "checkpoint", "siglip")
    return vidjax.zeroshot(
        "blue,green,red", folder / "run", overrides={"model.weights": checkpoint}
    )


@pytest.fixture
def cli(capsys):
    """Runs a command with --json, and returns its exit status, document and messages."""

    def run(*words):
        capsys.readouterr()
        status = main([*map(str, words), "--json"])
        out, err = capsys.readouterr()
        return status, json.loads(out) if out else None, err

    return run
