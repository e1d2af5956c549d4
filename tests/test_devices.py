"""What differs on NVIDIA cards, with a stand-in for nvidia-smi and JAX's lowering for CUDA."""

import os
import subprocess
import sys
from pathlib import Path

import media
import numpy as np
import pytest

from vidjax.base import devices
from vidjax.base.errors import UserError
from vidjax.cloth.paper import scenes
from vidjax.cloth.solvers import pbd

H100, V100 = "NVIDIA H100 80GB HBM3, {}, 9.0", "Tesla V100-SXM2-16GB, {}, 7.0"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Returns a function that makes nvidia-smi list these cards, and JAX have these plugins."""
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def install(*lines, plugins=()):
        program = tmp_path / "nvidia-smi"
        program.write_text("#!/bin/sh\n" + "".join(f"echo '{line}'\n" for line in lines))
        program.chmod(0o755)
        monkeypatch.setattr(devices, "_has_plugin", lambda version: version in plugins)

    return install


@pytest.mark.parametrize(
    ("cards", "extra"),
    [
        ([H100.format("580.65.06")], "cuda13"),
        ([H100.format("535.183.01")], "cuda12"),
        ([H100.format("580.65.06"), V100.format("580.65.06")], "cuda12"),
        ([V100.format("515.65")], ""),
        (["NVIDIA-SMI has failed because it could not communicate with the NVIDIA driver."], ""),
    ],
)
def test_make_installs_the_plugin_for_the_cards_and_their_driver(machine, tmp_path, cards, extra):
    machine(*cards)
    command = ["make", "--dry-run", f"PYTHON={sys.executable}", f"VENV={tmp_path}/new"]
    printed = subprocess.check_output(command, cwd=Path(__file__).parent.parent, text=True)
    assert (f"'.[dev,{extra}]'" if extra else "'.[dev]'") in printed


def test_a_card_that_jax_cannot_use_is_named_with_what_to_install(machine, monkeypatch):
    machine(H100.format("535.183.01"), plugins=[12])
    devices.check_gpu_support()
    machine(V100.format("515.65"), plugins=[12])
    with pytest.raises(UserError, match="needs driver 525"):
        devices.check_gpu_support()
    for plugins in ([], [13]):
        machine(H100.format("535.183.01"), plugins=plugins)
        with pytest.raises(UserError, match=r"H100.*pip install '\.\[cuda12\]'"):
            devices.check_gpu_support()
    for name, value in [("JAX_PLATFORMS", "cpu"), ("CUDA_VISIBLE_DEVICES", "")]:
        with monkeypatch.context() as patch:
            patch.setenv(name, value)
            devices.check_gpu_support()


def test_a_run_names_its_devices_first_and_warns_of_an_idle_card(machine, colours, trained, cli):
    machine(H100.format("580.65.06"))
    status, _, printed = cli(*media.train_command(colours, trained))
    reading, first, second, *_ = printed.splitlines()
    assert reading.startswith("Read ")
    assert (status, first) == (0, "Devices: 1 x cpu.") and ".[cuda13]" in second


def test_the_wind_is_summed_in_a_fixed_order():
    scene = scenes.make_scene("aerodynamic", 8, 0)
    settings = pbd.Settings(*np.ones((4, 2), np.float32), iterations=np.ones(2, np.int32))
    program = pbd.simulate.trace(scene, settings, 2, scene.wind).lower(lowering_platforms=("cuda",))
    assert "scatter" not in program.as_text()
