"""How well words tell and name garments: python -m benchmarks.kinds PART CCTV FASHION

The simulator's cloths have no cut, so these are Fashion-MNIST's photographs, laid into stills of
the room. FASHION is the folder of its four files. Each thing's true outline is given.
"""

import argparse
import collections
import random
from pathlib import Path

import numpy as np

from benchmarks import things
from vidjax.apps.garments import geometry
from vidjax.apps.garments.geometry import View
from vidjax.apps.garments.words import CLOTH, Closeup, load_words
from vidjax.config import loading
from vidjax.video.footage import Footage, Picture

EACH = {"tune": 4, "test": 10}  # pictures of a class


def laid(sprite: things.Sprite, room: Picture, dice: random.Random) -> Closeup:
    side = len(sprite)
    left, top = (dice.randrange(20, length - side - 20) for length in room.shape[1::-1])
    mask = np.zeros(room.shape[:2], bool)
    mask[top : top + side, left : left + side] = sprite[..., 3] == 0
    pixels = room.copy()
    pixels[mask] = sprite[sprite[..., 3] == 0, :3]
    view, empty = _view(pixels), _view(room)
    return Closeup.of(view, geometry.fitted(mask, view.pixels), view.pixels, empty.pixels)


def _view(pixels: Picture) -> View:
    return View.of(things.frame_of(pixels, 0, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=EACH)
    parser.add_argument("cctv", type=Path)
    parser.add_argument("fashion", type=Path)
    args = parser.parse_args()
    config = loading.load("garments", kind="garment").words
    words, dice = load_words(config), random.Random(0)
    room = next(Footage(args.cctv / "one-by-one-person-detection.mp4").frames()).rgb(None)
    print(f"| class | pictures | pass for garments | named rightly | `{CLOTH}` | other names |")
    for name, right in things.ARTICLES.items():
        named: collections.Counter[str] = collections.Counter()
        for _ in range(EACH[args.part]):
            sprite = things.article(args.fashion, name, args.part == "test", dice)
            verdict = words.judge(laid(things.resized(sprite, dice.randrange(90, 160)), room, dice))
            if verdict.probability >= config.threshold:
                named[verdict.kind] += 1
        wrong = {kind: count for kind, count in named.items() if kind not in (right, CLOTH)}
        cells = [name, EACH[args.part], named.total(), named[right], named[CLOTH], wrong]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
