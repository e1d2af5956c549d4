"""The examples of docs/python.md run, and every link and command in the docs is right."""

import logging
import re
import shlex
from pathlib import Path

import media
import numpy as np
import pytest

import vidjax
from vidjax.base import plugins
from vidjax.cli import flags
from vidjax.config import loading

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """Returns the anchors that GitHub makes of a page's headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    links = re.findall(r"\]\((?!\w+:)([^)]+)\)", prose(page))
    assert [link for link in links if not resolves(page, link)] == []


def commands(page):
    """Yields the words of each vidjax command in a page's shell examples."""
    for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL):
        for line in block.replace("\\\n", " ").splitlines():
            line = line.replace("python launch.py", "vidjax train")
            if found := re.search(r"(?:^|\| |^srun .* )vidjax (\w.*?)(?: [|>] |$)", line):
                yield shlex.split(found[1], comments=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_has_flags_and_keys_that_exist(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    for words in commands(page):
        args = flags.parse(words)
        name = Path(getattr(args, "config", None) or "").stem.partition(":")[0]
        if name not in plugins.bundled("configs"):
            continue
        if args.command in ("garments", "zeroshot"):
            kind = {"garments": "garment", "zeroshot": "words"}[args.command]
            loading.load(args.config, args.overrides, kind=kind)
        else:
            vidjax.load_config(args.config, args.overrides)


@pytest.fixture
def tiny_models(monkeypatch):
    """Puts the tiny backbone in place of any that a page names, so that nothing is downloaded."""
    load_config, load_backbone = vidjax.load_config, vidjax.load_backbone

    def load_tiny_config(name, overrides=None):
        return load_config(name, media.keys("") | (overrides or {}))

    monkeypatch.setattr(vidjax, "load_config", load_tiny_config)
    monkeypatch.setattr(vidjax, "load_backbone", lambda name: load_backbone("tiny", "random"))


def test_the_python_page_runs_in_order(tiny_models, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.NOTSET, "vidjax")  # This undoes the page's own level afterwards.
    media.colour_videos(tmp_path / "clips")
    media.colour_video(tmp_path / "new.mp4", "red", seed=999, frames=75)
    page = ROOT / "docs/python.md"
    names = {}
    for block in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        exec(compile(block, page.name, "exec"), names)

    prediction = names["run"].predict("new.mp4")
    assert prediction["label"] == names["window"]["label"] == names["segment"]["label"] == "red"
    expected = list(prediction["probabilities"].values())
    np.testing.assert_allclose(names["probabilities"][0], expected, atol=1e-4)
    np.testing.assert_allclose(names["logits"], names["outputs"].logits, atol=1e-4)
    np.testing.assert_allclose(names["vector"], names["outputs"].embedding[0], atol=1e-4)
    assert names["point"]["epoch"] == 15
