"""Labels in scripts that the default font lacks."""

import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib.figure import Figure
from PIL import Image, ImageDraw

from vidjax.evaluation import pages
from vidjax.video import draw, fonts

CHINESE, HINDI = "跑", "क"


def block_font(path, letter):
    """Writes a font that draws its one letter as a solid square."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    for corner in [(0, 800), (800, 800), (800, 0)]:
        pen.lineTo(corner)
    pen.closePath()
    builder = FontBuilder(1000)
    builder.setupGlyphOrder([".notdef", "block"])
    builder.setupCharacterMap({ord(letter): "block"})
    builder.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "block": pen.glyph()})
    builder.setupHorizontalMetrics({".notdef": (1000, 0), "block": (1000, 0)})
    builder.setupHorizontalHeader(ascent=900, descent=-100)
    builder.setupNameTable({"familyName": path.stem, "styleName": "Regular", "psName": path.stem})
    builder.setupOS2()
    builder.setupPost()
    builder.save(path)
    return str(path)


@pytest.fixture(autouse=True)
def two_fonts(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("fonts")
    (folder / "broken.ttf").write_bytes(b"no font")
    paths = [block_font(folder / f"Block{ord(c)}.ttf", c) for c in (CHINESE, HINDI)]
    monkeypatch.setattr(fonts, "_system_fonts", lambda: [str(folder / "broken.ttf"), *paths])
    yield
    fonts._system_font_for.cache_clear()
    fonts._ask_for_font.cache_clear()


def test_each_letter_on_a_frame_comes_from_a_font_that_has_it(caplog):
    strip = Image.new("L", (100, 80))
    draw.write(ImageDraw.Draw(strip), (0, 40), CHINESE + HINDI, 50)
    assert np.asarray(strip).sum() / 255 == pytest.approx(2 * 40 * 40, rel=0.05)
    assert not caplog.text


def test_the_ticks_of_a_figure_use_the_systems_fonts(tmp_path):
    def ink(label):
        figure = Figure(layout="constrained")
        axes = figure.subplots()
        axes.barh([label], [0])
        axes.tick_params(axis="y", labelsize=72, labelcolor="red")
        pages.save_figure(tmp_path / "a.png", figure)
        return (np.asarray(Image.open(tmp_path / "a.png"))[..., :3] == (255, 0, 0)).all(-1).sum()

    assert ink(CHINESE + HINDI) == pytest.approx(2 * (0.8 * 110) ** 2, rel=0.05)


def test_a_font_to_install_is_named_once(caplog):
    draw.bars("달리기", [("걷기", 0.5), ("ஓடு", 0.5)], 12)
    assert caplog.text.count("Noto Sans CJK") == caplog.text.count("Noto Sans Tamil") == 1
