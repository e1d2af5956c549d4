"""Reading every example once: damaged cache entries, contradictions and stretches."""

import dataclasses
import shutil

import media
import numpy as np
import pytest

import vidjax
from vidjax.base.errors import UserError
from vidjax.data import splits, survey
from vidjax.data.checking import checked_dataset
from vidjax.data.examples import Example, Listing
from vidjax.data.sampler import Sampler
from vidjax.video import find_media


def listed(folder):
    return [Example(f"{p.parent.name}/{p.name}", str(p), p.parent.name) for p in find_media(folder)]


def checked(examples, **fields):
    return checked_dataset(Listing(examples, **fields), vidjax.load_config("folder").data)


@pytest.mark.parametrize("kept", [0, 5, 100, -1])
def test_a_truncated_cache_entry_is_computed_again(colours, own_cache, kept):
    before = checked(listed(colours))
    entry = next((own_cache / "surveys").iterdir())
    whole = entry.read_bytes()
    entry.write_bytes(whole[:kept])
    assert checked(listed(colours)) == before and entry.read_bytes() == whole


@pytest.mark.parametrize("generated", [False, True])
def test_each_file_is_decoded_once_for_the_split_and_the_baseline(
    colours, own_cache, monkeypatch, generated
):
    reads, read = [], Sampler.read
    monkeypatch.setattr(Sampler, "read", lambda *a, **k: reads.append(a[1]) or read(*a, **k))
    dataset = checked(listed(colours), generated=generated)
    sampler = survey.thumbnail_sampler(dataset, Sampler.of(vidjax.load_config("folder").data))
    assert {survey.thumbnails(e, sampler).shape for e in dataset.examples} == {(8, 32, 32, 3)}
    assert len(reads) == 30


def test_identical_files_in_two_classes_are_left_out_and_counted_like_damaged_ones(tmp_path, cli):
    data = media.colour_videos(tmp_path / "data", each=14)
    shutil.copy(data / "red/red0.mp4", data / "blue/copy.mp4")
    dataset = checked(listed(data))
    assert len(dataset.examples) == 41
    assert [file.reason for file in dataset.unreadable] == [
        "is labelled blue, and identical to red/red0.mp4 in red",
        "is labelled red, and identical to blue/copy.mp4 in blue",
    ]
    assert len(checked(listed(data), generated=True).examples) == 43

    _, found, _ = cli("inspect", data, "--out", tmp_path / "sheet.png")
    assert found["unreadable"] == list(map(dataclasses.asdict, dataset.unreadable))
    assert not found["groups_are_independent"]
    assert found["groups_used"].startswith("The data gives no groups.")
    assert "assumes unrelated clips" in found["qualifications"][0]

    shutil.copy(data / "red/red1.mp4", data / "blue/another.mp4")
    with pytest.raises(UserError, match="4 of 44 files cannot be read or used"):
        checked(listed(data))


def test_stretches_of_one_file_share_a_split_and_have_their_own_thumbnails(tmp_path):
    examples = []
    for n in range(8):
        path = media.joined(tmp_path / f"{n}.mp4", [("red", 1), ("blue", 1 + n / 5)])
        for start, label in enumerate(("red", "blue")):
            examples.append(Example(f"{n} {label}", str(path), label, start=start, end=start + 1))
    dataset = checked(examples)
    assert len(dataset.examples) == 16
    assert len({(example.path, example.split) for example in dataset.examples}) == 8
    for example in dataset.examples:
        colour = survey.thumbnails(example, survey.OVERVIEW).mean(axis=(0, 1, 2))
        np.testing.assert_allclose(colour, media.COLOURS[example.label], atol=6)


def test_a_given_split_that_divides_a_recording_loses_the_training_part():
    early = Example("early", "a.mp4", "x", split="train", digest="d", end=2)
    late = Example("late", "a.mp4", "y", split="test", digest="d", start=2)
    kept, (dropped,) = splits.drop_leaks([early, late])
    assert kept == [late]
    assert str(dropped) == (
        "a.mp4 (0 s to 2 s): is in train, and from the same recording as late in test"
    )
