import media
import numpy as np
import pytest
from PIL import Image

import vidjax


def with_patch(path, colour, seed, left, top, frames=range(4)):
    """Writes a noisy grey video, 96 x 64, where only a patch in some frames tells the class."""
    pixels = np.random.RandomState(seed).randint(90, 160, (4, 8, 12, 1)).repeat(8, 1).repeat(8, 2)
    pixels = pixels.repeat(3, 3).astype(np.uint8)
    pixels[list(frames), top : top + 20, left : left + 20] = media.COLOURS[colour]
    return media.encode(path, pixels)


def write_patches(folder, each, lefts, tops, frames):
    random = np.random.RandomState(0)
    for number, colour in enumerate(list(media.COLOURS) * each):
        place = random.randint(*lefts), random.randint(*tops)
        with_patch(folder / colour / f"{number}.mp4", colour, number, *place, frames)
    return folder


@pytest.fixture(scope="module")
def patches(tmp_path_factory):
    return write_patches(tmp_path_factory.mktemp("patches"), 12, (16, 60), (0, 44), range(4))


@pytest.mark.parametrize(
    "model",
    [
        dict(model__backbone="twice"),
        dict(
            model__backbone="none",
            model__head="lrcn",
            model__standardize=False,
            model__width=4,
            model__hidden=16,
            model__dropout=0,
            train__learning_rate=0.003,
            train__epochs=12,
        ),
    ],
    ids=["backbone", "pixels"],
)
def test_explain_finds_the_place_and_the_frames_that_decide(patches, cli, tmp_path, model):
    is_lrcn = model.get("model__head") == "lrcn"
    if is_lrcn:  # It learns each place apart, and so few videos can teach it only one.
        patches = write_patches(tmp_path / "patches", 20, (54, 62), (0, 8), [2, 3])
    cli(*media.train_command(patches, tmp_path / "run", **model))
    video = with_patch(tmp_path / "a.mp4", "red", 99, left=58, top=4, frames=[2, 3])
    _, found, _ = cli("explain", tmp_path / "run", video, "--out", tmp_path, "--label=Red")
    assert found["predicted"] == "red"
    weights = [frame["weight"] for frame in found["frames"]]
    assert sum(weights) == pytest.approx(1) and sum(weights[2:]) > 0.7
    left, top, right, bottom = max(found["frames"], key=lambda frame: frame["weight"])["box"]
    assert left < 78 and right > 58 and top < 24 and bottom > 4  # The cell overlaps the patch.
    if not is_lrcn:  # whose cells are wider than the patch
        assert 54 < (left + right) / 2 < 82 and 0 < (top + bottom) / 2 < 28

    heated = vidjax.read_video(tmp_path / "explain.mp4").frames[-1, :448, 448:].astype(int)
    colourful = np.ptp(heated, axis=2)
    assert colourful[28:168, 294:434].mean() > 3 * colourful[224:, :224].mean()
    assert Image.open(tmp_path / "explain.png").width > 600
