"""`vidjax build`'s records: writing them, and reading them once their sources are gone."""

import dataclasses
import math
import shutil
import tarfile
from pathlib import Path

import media
import pytest
import tensorflow_datasets as tfds

import vidjax
from vidjax.base.errors import UnreadableFileError, UserError
from vidjax.data import layouts, records, shards
from vidjax.data.builder import load_builder
from vidjax.data.formats import records as record_format
from vidjax.data.recordings import is_at_hand, recording
from vidjax.data.sampler import Sampler
from vidjax.video import Encoded

FIXTURE = Path(__file__).parent / "fixtures/records-1.tar.xz"

PLUGIN = """
from pathlib import Path
from vidjax.data.builder import VideoBuilder
from vidjax.data.examples import Example, Listing

class Builder(VideoBuilder):
    @classmethod
    def list_examples(cls, data):
        names = {"red": " 01", "green": "1", "blue": "犬"}
        examples = [
            Example(
                path.stem, str(path), names[path.parent.name], f"person {path.stem[-1]}",
                parameters={"mass": 0.1}, value=1 / 3,
            )
            for path in Path(data.path).glob("*/*.mp4")
        ]
        return Listing(examples, class_order=("犬", "1", " 01"), grouped_by="the person")
"""


def settings(config="folder", **keys):
    overrides = {f"data.{key}": str(value) for key, value in ({"num_frames": 4} | keys).items()}
    return vidjax.load_config(config, overrides).data


def dataset(data):
    builder = load_builder(data.builder)
    return builder.build(data, builder.listing(data))


def without_paths(examples):
    return [dataclasses.replace(example, path="") for example in examples]


def counts(found):
    return {split: len(found.split(split)) for split in ("train", "validation", "test")}


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.fixture(scope="module")
def packed(colours, tmp_path_factory):
    """Records of the colour videos, moved after their sources were deleted."""
    home = tmp_path_factory.mktemp("records")
    source = shutil.copytree(colours, home / "source")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shards, "SHARD_BYTES", 10_000)
        summary = records.build(settings(path=source), home / "built")
    assert summary["examples"] == counts(dataset(settings(path=source)))
    assert summary["shards"] > 3
    shutil.rmtree(source)
    return (home / "built").rename(home / "moved [v2]")


@pytest.mark.parametrize(
    "config", ["folder", "cloth_wild", "cloth_vgg19_tf", "ucf101_lrcn", "cricket_resnet152_fc"]
)
def test_any_config_reads_the_same_examples_from_records(packed, colours, config, own_cache):
    from_files = dataset(settings(path=colours))
    from_records = dataset(settings(config, path=packed))
    assert without_paths(from_records.examples) == without_paths(from_files.examples)
    assert not (own_cache / "cloth").exists()


def test_a_record_holds_its_files_bytes(packed, colours):
    for example in layouts.discover(packed).examples:
        assert recording(example) == Encoded(example.path, (colours / example.id).read_bytes())
        assert is_at_hand(example)
    elsewhere = dataclasses.replace(example, path=example.path.replace("moved", "built"))
    assert not is_at_hand(elsewhere) and not is_at_hand(dataclasses.replace(example, digest="0"))
    with pytest.raises(UnreadableFileError, match="no longer at"):
        recording(elsewhere)


def test_listing_reads_no_record(packed, tmp_path):
    copy = shutil.copytree(packed, tmp_path / "copy")
    for shard in copy.glob("*.array_record-*"):
        shard.write_bytes(bytes(shard.stat().st_size))
    listing = layouts.discover(copy)
    assert without_paths(listing.examples) == without_paths(layouts.discover(packed).examples)
    with pytest.raises(UnreadableFileError, match="damaged"):
        recording(listing.examples[0])


def test_plain_tfds_reads_records_without_tensorflow_or_network(packed, colours, tmp_path):
    folder = shutil.copytree(packed, tmp_path / "records")
    code = f"""
import os, sys
from pathlib import Path
NETWORK = ("socket.connect", "socket.getaddrinfo")
sys.addaudithook(lambda event, _: event in NETWORK and os._exit(3))
import tensorflow_datasets as tfds
builder = tfds.builder_from_directory({str(folder)!r})
for split, source in builder.as_data_source().items():
    for record in source:
        name = record["id"].decode()
        assert record["video"] == Path({str(colours)!r}, name).read_bytes()
        assert name.startswith(builder.info.features["label"].int2str(record["label"]))
    print(split, len(source))
assert not {{"tensorflow", "vidjax"}} & set(sys.modules)
sys.exit()
"""
    out, _ = media.finish(media.start([], code))
    expected = counts(dataset(settings(path=colours)))
    assert out.splitlines() == [f"{split} {count}" for split, count in expected.items()]


def test_classes_and_folds_work_and_the_other_keys_are_named(packed):
    assert dataset(settings(path=packed, classes="red,blue")).classes == ["blue", "red"]
    folds = [dataset(settings(path=packed, folds=2, fold=fold)) for fold in range(2)]
    assert folds[0].split("test") == folds[1].split("test")
    assert {e.id for e in folds[0].split("train")} == {e.id for e in folds[1].split("validation")}
    data, builder = settings("cloth_vgg19_tf", path=packed), load_builder("cloth")
    unused = builder.unused_keys(data, builder.listing(data))
    for key in "test_fraction validation_fraction group_pattern split scene protocol mesh".split():
        assert f"data.{key}" in unused


def test_a_plugins_classes_groups_and_values_are_kept_exactly(colours, tmp_path):
    (tmp_path / "people.py").write_text(PLUGIN)
    data = settings(path=colours, builder=tmp_path / "people.py")
    records.build(data, tmp_path / "out")
    listing = layouts.discover(tmp_path / "out")
    assert without_paths(listing.examples) == without_paths(dataset(data).examples)
    assert listing.classes == ["犬", "1", " 01"] and "the person" in listing.grouped_by
    builder = tfds.builder_from_directory(tmp_path / "out")
    record = builder.as_data_source(split="train")[0]
    assert builder.info.metadata["classes"] == listing.classes
    assert (record["value"], record["parameters"]["mass"]) == (1 / 3, 0.1)


def test_generated_data_keeps_all_that_its_listing_says(tmp_path):
    keys = dict(mesh=8, size=32, duration=0.3, train_videos=5, validation_videos=5, test_videos=5)
    data = settings("cloth_wild", **keys)
    records.build(data, tmp_path / "out")
    original, stored = load_builder("cloth_wild").listing(data), layouts.discover(tmp_path / "out")
    apart = {"examples": [], "reading": ""}
    assert dataclasses.replace(stored, **apart) == dataclasses.replace(original, **apart)
    assert {e.id: e.parameters for e in stored.examples} == {
        e.id: e.parameters for e in original.examples
    }
    with pytest.raises(UserError, match=r"data\.classes cannot be used"):
        dataset(settings(path=tmp_path / "out", classes=",".join(stored.classes[:2])))


def stretches_and_stills(folder):
    """Writes three videos of 20 numbered frames, with four stretches each, and three stills."""
    rows = ["path,label,start,end,split,subject"]
    for number, split in enumerate(["train", "val", "test"]):
        frames = media.numbered(60, 32, 32)[20 * number :][:20]
        media.encode(folder / f"{split}.mp4", frames, rate=5)
        media.still(folder / f"{split}.jpg", number)
        rows += [f"{split}.mp4,{'ab'[n % 2]},{n},{n + 1},{split},{number}" for n in range(4)]
        rows += [f"{split}.jpg,a,,,{split},{number}"]
    (folder / "labels.csv").write_text("\n".join(rows))
    return settings(path=folder, near_duplicates=0)


def check_stretches_and_stills(folder):
    listing = layouts.discover(folder)
    assert (listing.classes, len(listing.examples)) == (["a", "b"], 15)
    by_id = {example.id.partition(" ")[0]: example for example in listing.examples}
    stretch, still = by_id["val.mp4@2-3"], by_id["test.jpg"]
    assert (stretch.label, stretch.group, stretch.split) == ("a", "1", "validation")
    assert media.numbers(Sampler(5).read_example(stretch, 32).frames) == [30, 31, 32, 33, 34]
    assert still.is_still and len(Sampler(5).read_example(still, 8).frames) == 1
    return stretch


@pytest.mark.parametrize("record_bytes", [shards.RECORD_BYTES, 700])
def test_stretches_share_one_copy_of_their_recording(
    tmp_path, monkeypatch, record_bytes, own_cache
):
    monkeypatch.setattr(shards, "RECORD_BYTES", record_bytes)
    records.build(stretches_and_stills(tmp_path / "source"), tmp_path / "out")
    files = contents(tmp_path / "source")
    shutil.rmtree(tmp_path / "source")
    stretch = check_stretches_and_stills(tmp_path / "out")

    sources = tfds.builder_from_directory(tmp_path / "out").as_data_source()
    sizes = [len(record["video"]) for source in sources.values() for record in source]
    assert sum(sizes) == sum(len(files[name]) for name in files if name != "labels.csv")
    assert max(sizes) <= record_bytes
    (record,) = (r for r in sources["validation"] if r["id"].startswith(b"val.mp4@2-3"))
    numbers = range(record["first_part"], record["first_part"] + record["num_parts"])
    assert b"".join(sources["recordings"][n]["video"] for n in numbers) == files["val.mp4"]
    assert (record["start"], record["end"], math.isnan(record["value"])) == (2, 3, True)

    if record_bytes < len(files["val.mp4"]):
        recording(stretch).write_bytes(b"cut short")
        assert recording(stretch).read_bytes() == files["val.mp4"]


def test_records_of_format_1_keep_opening(tmp_path):
    with tarfile.open(FIXTURE) as archive:
        archive.extractall(tmp_path, filter="data")
    check_stretches_and_stills(tmp_path / "records")
    assert len(tfds.builder_from_directory(tmp_path / "records").as_data_source("test")) == 5


def test_building_again_follows_the_source_and_leaves_nothing_stale(colours, tmp_path, monkeypatch):
    source = shutil.copytree(colours, tmp_path / "source")
    out = source / "records"
    with monkeypatch.context() as patch:
        patch.setattr(shards, "SHARD_BYTES", 10_000)
        records.build(settings(path=source), out)
    before = layouts.discover(out).examples
    media.colour_video(source / "red/red0.mp4", "red", seed=999)
    records.build(settings(path=source), out)
    assert len(list(out.glob("*.array_record-*"))) == 3
    (changed,) = (e for e in layouts.discover(out).examples if e.id == "red/red0.mp4")
    assert recording(changed).content == (source / "red/red0.mp4").read_bytes()
    assert [e.id for e in before if not is_at_hand(e)] == ["red/red0.mp4"]


def test_a_build_that_fails_leaves_the_earlier_one_or_nothing(
    packed, colours, tmp_path, monkeypatch
):
    def interrupt(*_):
        raise KeyboardInterrupt

    earlier = shutil.copytree(packed, tmp_path / "earlier")
    monkeypatch.setattr(shards, "_write_metadata", interrupt)
    for out in (earlier, tmp_path / "new"):
        with pytest.raises(KeyboardInterrupt):
            records.build(settings(path=colours, classes="red,blue"), out)
    assert contents(earlier) == contents(packed)
    assert not list(tmp_path.glob("new/*"))


def test_a_users_files_are_safe(colours, tmp_path):
    (tmp_path / "metadata.json").write_text("mine")
    with pytest.raises(UserError, match=r"metadata\.json exists"):
        records.build(settings(path=colours), tmp_path)
    assert contents(tmp_path) == {"metadata.json": b"mine"}
    with pytest.raises(UserError, match="is the data itself"):
        records.build(settings(path=colours), colours, overwrite=True)


def test_incomplete_damaged_or_newer_records_are_named(packed, tmp_path):
    copy = shutil.copytree(packed, tmp_path / "copy")
    index = copy / record_format.INDEX
    text = index.read_text()
    next(copy.glob("videos-test*")).unlink()
    for content, message in [
        (text, "videos-test.* is missing"),
        (text[:-9], "is damaged"),
        (text.replace('"format_version":1', '"format_version":22'), "Upgrade vidjax"),
    ]:
        index.write_text(content)
        with pytest.raises(UserError, match=message):
            layouts.discover(copy)
    index.unlink()
    with pytest.raises(UserError, match="incomplete"):
        layouts.discover(copy)


def test_inspecting_records(packed, cli, tmp_path):
    _, found, _ = cli("inspect", packed, "--out", tmp_path / "sheet.png")
    assert found["sizes"] == {"32x32": 30} and not found["unreadable"]


def test_training_and_scoring_on_records(packed, trained, cli, tmp_path, own_cache):
    status, _, messages = cli(*media.train_command(packed, tmp_path / "run"))
    assert status == 0, messages
    assert (tmp_path / "run/history.csv").read_text() == (trained / "history.csv").read_text()
    shutil.rmtree(own_cache)
    expected = media.document(trained / "metrics.json")["test"]["confusion"]
    assert cli("evaluate", tmp_path / "run")[1]["confusion"] == expected
    assert cli("evaluate", trained, "--data", packed)[1]["confusion"] == expected
