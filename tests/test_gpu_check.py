import re
import subprocess
import sys
from pathlib import Path

# Stands for the peers' Python: it gives one figure, and then crashes.
PEER = """#!/bin/sh
echo 'ROW {"name": "resnet18 features", "rate": 0.5, "unit": "frames/s"}'
exit 3
"""


def check(*words):
    command = [sys.executable, "-m", "benchmarks.gpu", "--tiny", *map(str, words)]
    return subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True, text=True)


def test_the_tiny_check_runs_every_part_though_one_fails(tmp_path):
    (peer := tmp_path / "python").write_text(PEER)
    peer.chmod(0o755)
    done = check("torch", "agreement", "speed", "scene", "--peers", peer, "--minutes", 30)
    rows = dict(re.findall(r"^\| (.+?) \| (.*) \|$", done.stdout, re.MULTILINE))
    failed = [name for name, cells in rows.items() if "FAILED" in cells]
    assert (done.returncode, failed) == (1, ["the part `torch`"]), done.stdout + done.stderr
    assert "differs from the CPU" in rows["resnet18 + mean, bfloat16"]
    ours, peers, ratio = re.findall(r"[\d.]+", rows["resnet18 features"].replace(",", ""))
    assert abs(float(ours) / float(peers) - float(ratio)) < 0.2
    assert "steps/s" in rows["resnet18 fine-tuning, 2 clips of 1 frames"]
    assert sum(name.startswith("cloth_vgg19_tf") for name in rows) == 4


def test_a_missing_peer_is_named_and_a_slow_part_is_ended(tmp_path):
    done = check("torch", "scene", "--peers", tmp_path / "none", "--minutes", 0.001)
    assert "not installed: run `make peers`" in done.stdout and "ran out of time" in done.stdout
