"""Checks vidjax on an NVIDIA card, and prints a table for the docs. It needs no network.

Each part runs in a process of its own, so that it has the whole card and may fail alone.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

from benchmarks.gpu_sizes import ROW_MARK
from vidjax.base import devices
from vidjax.base.errors import UserError

# Each part's share of the time. What one leaves goes to the next.
SHARES = {"agreement": 4, "speed": 2, "scene": 6, "torch": 4}

Row = dict[str, Any]  # "name", and "text" or a "rate" with its "unit"; "failed" if it did


def run_part(part: str, python: str, tiny: bool, seconds: float) -> list[Row]:
    """Prints and returns a part's rows, with one more if it crashes or runs out of time."""
    module = "benchmarks.gpu_torch" if part == "torch" else "benchmarks.gpu_vidjax"
    command = [python, "-m", module, part, "tiny" if tiny else "full"]
    rows = []
    with tempfile.TemporaryDirectory() as cache:  # empty, so that everything is computed
        environment = os.environ | {"VIDJAX_CACHE": cache, "HF_HUB_OFFLINE": "1"}
        if not tiny:
            environment["CUDA_VISIBLE_DEVICES"] = devices.visible_cards()[0]
        checkout = Path(__file__).parent.parent
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env=environment, cwd=checkout
        ) as process:
            timer = threading.Timer(seconds, process.kill)
            timer.start()
            try:
                for line in process.stdout or ():
                    if line.startswith(ROW_MARK):
                        rows.append(json.loads(line.removeprefix(ROW_MARK)))
                        print(f"{rows[-1]['name']}: {cell(rows[-1])}", flush=True)
                process.wait()
                is_late = timer.finished.is_set()
            finally:
                timer.cancel()
                process.kill()
    if process.returncode:
        cause = "ran out of time: see --minutes" if is_late else f"exit {process.returncode}"
        rows.append({"name": f"the part `{part}`", "text": cause, "failed": True})
        print(f"{part}: {cell(rows[-1])}", flush=True)
    return rows


def cell(row: Row) -> str:
    text = f"{row['rate']:,.1f} {row['unit']}" if "rate" in row else row["text"]
    return f"FAILED: {text}" if row.get("failed") else text


def table(ours: list[Row], peers: list[Row]) -> str:
    peer_rows = {row["name"]: row for row in peers}
    lines = [["", "vidjax", "PyTorch", "ratio"], ["---"] * 4]
    for row in ours:
        peer = peer_rows.pop(row["name"], {"text": ""})
        ratio = f"{row['rate'] / peer['rate']:.2f}" if "rate" in row and "rate" in peer else ""
        lines.append([row["name"], cell(row), cell(peer), ratio])
    lines += [[name, "", cell(peer), ""] for name, peer in peer_rows.items()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(SHARES)}; by default all")
    parser.add_argument("--peers", default=".venv-peers/bin/python", help="a Python with PyTorch")
    parser.add_argument("--minutes", type=float, default=7.8, help="for all the parts together")
    parser.add_argument("--tiny", action="store_true", help="small enough for a CPU")
    args = parser.parse_args()
    if not set(args.parts) <= set(SHARES):
        parser.error(f"The parts are {', '.join(SHARES)}.")
    parts = args.parts or list(SHARES)
    if not args.tiny:
        try:
            devices.check_gpu_support()
        except UserError as error:
            parser.error(str(error))
        if not devices.visible_cards():
            parser.error("There is no NVIDIA card to check. --tiny runs on the CPU.")

    end = time.monotonic() + 60 * args.minutes
    ours: list[Row] = []
    peers: list[Row] = []
    if "torch" in parts and not Path(args.peers).exists():
        parts.remove("torch")
        peers.append({"name": "PyTorch", "text": "not installed: run `make peers`"})
        print(f"PyTorch is {peers[0]['text']}. The rest goes on without it.", flush=True)
    for number, part in enumerate(parts):
        share = SHARES[part] / sum(SHARES[later] for later in parts[number:])
        seconds = share * (end - time.monotonic())
        if part == "torch":
            peers += run_part(part, os.path.abspath(args.peers), args.tiny, seconds)
        else:
            ours += run_part(part, sys.executable, args.tiny, seconds)
    print(f"\n{table(ours, peers)}")
    return int(any(row.get("failed") for row in ours + peers))


if __name__ == "__main__":
    sys.exit(main())
