"""The time and memory that listing a large table takes: python -m benchmarks.listing WORKDIR

Each layout is listed as `vidjax train` lists it, in a process of its own. WORKDIR gets a million
empty files, which are kept for the next run.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

CLASSES, SUBJECTS, SEGMENTS_A_VIDEO = 400, 5000, 500


def clip_name(number: int) -> str:
    return f"{number % CLASSES:03d}/clip{number:07d}.mp4"


def table(rows: int) -> Iterator[str]:
    yield "path,label,subject,split"
    for n in range(rows):
        split = "test" if n % SUBJECTS < SUBJECTS // 5 else "train"
        yield f"videos/{clip_name(n)},class {n % CLASSES},person{n % SUBJECTS},{split}"


def plain_list(rows: int) -> Iterator[str]:
    return (f"videos/{clip_name(n)} {n % CLASSES}" for n in range(rows))


def ids(rows: int) -> Iterator[str]:
    yield "video_id,label"
    yield from (f"clip{n:07d},class {n % CLASSES}" for n in range(rows))


def json_lines(rows: int) -> Iterator[str]:
    for n in range(rows):
        yield json.dumps({"file_name": f"videos/{clip_name(n)}", "label": f"class {n % CLASSES}"})


def segments(rows: int) -> Iterator[str]:
    yield "video,label,start,end"
    for n in range(rows):
        video, place = divmod(n, SEGMENTS_A_VIDEO)
        yield f"videos/{video}.mp4,class {n % CLASSES},{2 * place},{2 * place + 1.5}"


# The file that each layout is written to, and its lines.
LAYOUTS = {
    "table": ("clips/labels.csv", table),
    "list": ("clips/list.txt", plain_list),
    "ids": ("clips/ids.csv", ids),
    "jsonl": ("clips/metadata.jsonl", json_lines),
    "segments": ("recordings/segments.csv", segments),
}


def make_videos(workdir: Path, rows: int) -> None:
    if not (workdir / "clips/videos" / clip_name(rows - 1)).exists():
        for label in range(CLASSES):
            (workdir / f"clips/videos/{label:03d}").mkdir(parents=True, exist_ok=True)
        for number in range(rows):
            os.close(os.open(f"{workdir}/clips/videos/{clip_name(number)}", os.O_CREAT))
    (workdir / "recordings/videos").mkdir(parents=True, exist_ok=True)
    first = workdir / "recordings/videos/0.mp4"
    with av.open(str(first), "w") as file:
        stream = file.add_stream("libx264", 1, width=16, height=16)
        for _ in range(2 * SEGMENTS_A_VIDEO):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))))
        file.mux(stream.encode(None))
    for number in range(1, rows // SEGMENTS_A_VIDEO + 1):
        first.with_stem(str(number)).write_bytes(first.read_bytes())


def measure(path: str) -> None:
    """Prints the figures of this process, whose start-up counts too."""
    import vidjax
    from vidjax.data.builder import load_builder

    listing = load_builder("folder").listing(vidjax.load_config("folder", {"data.path": path}).data)
    usage = resource.getrusage(resource.RUSAGE_SELF)
    cpu, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6
    print(f"{len(listing.examples):,} examples | {cpu:.0f} s of CPU | {peak:.0f} MB", end="")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=list(LAYOUTS))
    parser.add_argument("--measure", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        measure(str(args.workdir))
        return
    make_videos(args.workdir, args.rows)
    for layout in args.layouts:
        name, lines = LAYOUTS[layout]
        file = args.workdir / name
        with file.open("w") as opened:
            opened.writelines(f"{line}\n" for line in lines(args.rows))
        # Giving the folder is the slower way, since every file in it is looked at too.
        print(f"{layout} | ", end="", flush=True)
        started = time.perf_counter()
        command = [sys.executable, "-m", "benchmarks.listing", "--measure", str(file.parent)]
        subprocess.run(command, check=True)
        print(f" | {time.perf_counter() - started:.0f} s")
        file.unlink()


if __name__ == "__main__":
    main()
