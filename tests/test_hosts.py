"""Two real processes on loopback, of two devices each. One pair does many things, to save time."""

import os
import re
from pathlib import Path

import jax
import media
import numpy as np
import portpicker
import pytest
from media import document, finish, losses, start

import vidjax
from vidjax.base import hosts
from vidjax.cloth import production
from vidjax.training import experiment, sharding

TESTS = Path(__file__).parent


def kinds_of_training(data, target, home):
    tuned = dict(model__backbone="twice", model__finetune_from="only", train__keep_every=1)
    scratch = dict(model__backbone="none", model__head="conv3d", model__frame_size=32)
    kinds = {
        "frozen": {},
        "continued": dict(train__continue_from=home / "frozen", train__epochs=3),
        "adapted": dict(adapt__target_path=target),
        "aligned": dict(adapt__target_path=target, adapt__method="mmd"),
        "tuned": tuned | dict(train__sharding="fsdp", train__batch_size=7),
        "scratch": scratch | dict(model__weights="imagenet", model__width=2, model__depth=1),
    }
    shared = dict(train__epochs=2, train__learning_rate=1e-3)
    return {name: media.config(data, **shared | keys) for name, keys in kinds.items()}


def film_one_batch(folder):
    """Each file is a video named by its cloth, with a note beside it of the device that drew it."""

    def write(cloth, motion, path):
        path.with_suffix(".txt").write_text(str(jax.numpy.zeros(1).device))
        media.colour_video(path, "red", motion)

    files = {cloth: folder / f"{cloth}.mp4" for cloth in range(8)}
    production.produce([list(files)], files, lambda batch: batch, write)


def train_every_kind_then_fail(data, target, home):
    """Stands in for `vidjax.train` in each of the two processes."""
    print("cards", jax.config.values["jax_cuda_visible_devices"])
    film_one_batch(Path(home, "cloth"))
    for name, config in kinds_of_training(data, target, Path(home)).items():
        experiment.train(config, Path(home, name))
        sharding.OPERATIONS_A_DEVICE = 1  # From the second run on, heads too take both hosts.
    if jax.process_index() == 1:
        raise vidjax.UserError("The disk has gone.")
    hosts.wait("for a host that never comes")


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    folder = tmp_path_factory.mktemp("target")
    for number, colour in enumerate(list(media.COLOURS) * 3):
        media.colour_video(folder / colour / f"{number}.mp4", colour, 900 + number)
    return folder


def test_two_hosts_run_every_kind_of_training_as_one_does_and_fail_together(
    colours, target, tmp_path
):
    smi = tmp_path / "nvidia-smi"
    smi.write_text("#!/bin/sh\nprintf 'GPU-a\\nGPU-b\\nGPU-c\\nGPU-d\\n'\n")
    smi.chmod(0o755)
    pair = tmp_path / "two [hosts]"
    before = f"""
import sys
sys.path.insert(0, {str(TESTS)!r})
import test_hosts, vidjax
places = {[str(colours), str(target), str(pair)]}
vidjax.train = lambda *_, **__: test_hosts.train_every_kind_then_fail(*places)
"""
    environment = dict(
        VIDJAX_COORDINATOR=f"127.0.0.1:{portpicker.pick_unused_port()}",
        PATH=f"{tmp_path}{os.pathsep}{os.environ['PATH']}",
        JAX_PLATFORMS="",
        JAX_NUM_CPU_DEVICES="2",
        CUDA_VISIBLE_DEVICES="0,1,2,3",
        SLURM_JOB_ID="1",
        SLURM_STEP_NODELIST="localhost",
        SLURM_NTASKS="2",
    )
    command = media.train_command(colours)
    processes = [
        start(command, before, SLURM_PROCID=n, SLURM_LOCALID=n, **environment) for n in "01"
    ]
    try:
        configs = kinds_of_training(colours, target, tmp_path / "one")
        alone = {name: vidjax.train(c, tmp_path / "one" / name) for name, c in configs.items()}
        first, second = (finish(process, 1)[1] for process in processes)
    finally:
        for process in processes:
            process.kill()

    assert re.search(r"Stopping, since host 1 \(.+\) failed: The disk has gone", first), first
    assert second.endswith("vidjax: The disk has gone.\n")
    assert "cards 0,1\n" in first and "cards 2,3\n" in second
    assert "Devices: 4 x cpu in 2 processes, of which this is 1." in second
    assert first.count("The head trains on 1 of the 4 devices") == 1
    assert len({note.read_text() for note in (pair / "cloth").glob("*.txt")}) == 4
    video = colours / "red/red0.mp4"
    for name, run in alone.items():
        np.testing.assert_allclose(losses(pair / name), losses(run.path), atol=1e-4, err_msg=name)
        assert document(pair / name / "metrics.json").keys() == run.metrics.keys()
        media.assert_close(vidjax.load_run(pair / name).predict(video), run.predict(video), 1e-3)
    assert "target_unadapted" in alone["adapted"].metrics
    assert vidjax.load_run(pair / "tuned").folder.checkpoints.epochs() == [1, 2]


def test_a_coordinator_matters_only_to_train(colours, trained, cli, monkeypatch):
    monkeypatch.setenv("VIDJAX_COORDINATOR", "no port")
    assert cli("predict", trained, colours / "red/red0.mp4")[1][0]["label"] == "red"
    status, _, message = cli(*media.train_command(colours))
    assert status == 1 and "must be HOST:PORT or auto" in message
