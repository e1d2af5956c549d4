"""Whether people are counted once: python -m benchmarks.customers PART DATA WORKDIR

DATA holds the folders weizmann/ and cctv/. Each of Weizmann's people comes back three times, after
the others. In the room, six people come once each: three in black, and three in grey.
"""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks import things
from benchmarks.garments import Method
from vidjax.apps.garments import people
from vidjax.apps.garments.geometry import View
from vidjax.apps.garments.visitors import Visitors
from vidjax.video.footage import Footage, Frame

PEOPLE = {"tune": "daria denis eli ido", "test": "ira lena lyova moshe shahar"}
_TURN, _PAUSE_RATE = 10.0, 2  # seconds from one clip to the next, and blank frames a second between


def in_turn(clips: Sequence[Path]) -> Iterator[Frame]:
    """Yields the clips as one recording, in which each is followed by a blank picture."""
    for number, clip in enumerate(clips):
        offset = number * _TURN
        for frame in Footage(clip).frames():
            yield Frame(offset + frame.start, offset + frame.end, frame.rgb)
        blank = np.full_like(frame.rgb(None), 128)
        for start in offset + np.arange(np.ceil(frame.end), _TURN, 1 / _PAUSE_RATE):
            yield things.frame_of(blank, start, start + 1 / _PAUSE_RATE)


def visits(frames: Iterable[Frame], method: Method) -> list[tuple[float, int]]:
    """Returns when each visit starts, and its visitor's number."""
    visitors = Visitors(method.config.people.remember, method.words and method.words.embed)
    firsts: dict[int, tuple[float, people.Person]] = {}
    for view, present in people.follow(map(View.of, frames), method.detect, method.config):
        visitors.see(view, present)
        for person in present:
            if person.sure and person.looked_at:
                firsts.setdefault(person.id, (view.frame.start, person))
    return [(start, visitors.number(person)) for start, person in firsts.values()]


def weizmann(data: Path, names: Sequence[str], method: Method) -> str:
    clips = [clip for clip in sorted(data.glob("weizmann/*/*.avi")) if _name(clip) in names]
    found = visits(in_turn(clips), method)
    first_owners: dict[int, str] = {}
    confused = 0
    for start, number in found:
        name = _name(clips[int(start // _TURN)])
        confused += first_owners.setdefault(number, name) != name
    return f"{len(names)} | {len(found)} | {len(first_owners)} | {confused}"


def room(data: Path, method: Method) -> str:
    found = visits(Footage(data / "cctv/one-by-one-person-detection.mp4").frames(), method)
    counted = len({number for _, number in found})
    return f"6 | {len(found)} | {counted} |"


def _name(clip: Path) -> str:
    return clip.stem.partition("_")[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PEOPLE)
    parser.add_argument("data", type=Path)
    parser.add_argument("workdir", type=Path)
    args = parser.parse_args()
    print("| footage | method | people | visits | counted | visits given to someone else |")
    for name in ("tracked", "without-words"):
        method = Method.named(name, args.workdir)
        row = weizmann(args.data, PEOPLE[args.part].split(), method)
        print(f"| Weizmann | {name} | {row} |", flush=True)
        if args.part == "tune":
            print(f"| room | {name} | {room(args.data, method)} |", flush=True)


if __name__ == "__main__":
    main()
