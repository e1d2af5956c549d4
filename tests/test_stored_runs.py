"""What earlier releases stored. The archives in fixtures/ must never be made again."""

import json
import shutil
import tarfile
from pathlib import Path

import media
import numpy as np
import pytest
from media import document, table

import vidjax

FIXTURES = Path(__file__).parent / "fixtures"
RUNS = [("1", f"sweep/{head}-*") for head in "rnn gru lstm transformer mean".split()]
RUNS += [("2", name) for name in "frames moments fc mlp maps lrcn conv3d rbm".split()]
RUNS += [("3", name) for name in "frozen tuned scratch".split()]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    for file in FIXTURES.glob("format-*.tar.xz"):
        with tarfile.open(file) as archive:
            version = file.name.removeprefix("format-").removesuffix(".tar.xz")
            archive.extractall(folder / version, filter="data")
    return folder


def with_its_data_at(run, data, copy):
    """Returns a copy of a run, as if it had been trained on this machine."""
    shutil.copytree(run, copy)
    config = document(copy / "config.json")
    config["data"]["path"] = str(data)
    (copy / "config.json").write_text(json.dumps(config))
    return copy


@pytest.mark.parametrize(("version", "pattern"), RUNS)
def test_stored_runs_still_give_their_numbers(stored, version, pattern):
    (folder,) = (stored / version).glob(pattern)
    run, rows = vidjax.load_run(folder), table(folder / "predictions.csv")
    assert len(rows) == len(run.folder.read_dataset().split("test")) == 3
    assert document(folder / "run.json")["format_version"] == int(version)
    for row in rows:
        expected = {name: float(row[f"p({name})"]) for name in run.classes}
        found = run.predict(stored / version / "data" / row["id"])["probabilities"]
        assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", ["class", "tags", "number", "words"])
def test_a_run_of_version_4_still_gives_its_answers(stored, name):
    run = vidjax.load_run(stored / "4" / name)
    for file, expected in document(stored / "4/expected.json")[name].items():
        found = run.predict(stored / "4/data" / file)
        assert found["probabilities"] == pytest.approx(expected["probabilities"], abs=1e-3)
        assert found.get("tags") == expected.get("tags")
        assert found.get("novelty") == pytest.approx(expected.get("novelty"), abs=0.05)
        if name == "number":
            for part in ("value", "interval"):
                assert found["estimate"][part] == pytest.approx(
                    expected["estimate"][part], abs=0.05
                )


@pytest.mark.parametrize("version", ["1-wild", "3-wild"])
def test_a_stored_run_still_gives_its_estimates(stored, version):
    run, rows = vidjax.load_run(stored / version / "run"), table(stored / version / "expected.csv")
    assert len(rows) == 3
    for row in rows:
        found = run.predict(stored / version / row["id"])["estimate"]
        assert [found["value"], *found["interval"], found["novelty"]] == pytest.approx(
            [float(row[column]) for column in ("estimate", "low", "high", "novelty")], rel=1e-4
        )


@pytest.mark.parametrize("name", ["frozen", "tuned", "scratch"])
def test_an_unfinished_run_of_version_2_ends_as_it_would_have(stored, cli, tmp_path, name):
    home = stored / "2-unfinished"
    run = with_its_data_at(home / name, home / "data", tmp_path / name)
    status, _, message = cli("train", "--config", run / "config.json", "--workdir", run)
    assert status == 0 and "Resuming after step 4 " in message
    expected = [list(map(float, row.values())) for row in table(home / f"{name}-history.csv")]
    np.testing.assert_allclose(media.losses(run), expected, atol=2e-4)


@pytest.mark.parametrize("name", ["2/moments", "2/frames", "3/frozen", "3/tuned"])
def test_a_finished_run_is_scored_repeated_and_continued(stored, cli, tmp_path, name):
    data = (stored / name).parent / "data"
    run = with_its_data_at(stored / name, data, tmp_path / "run")
    before = (run / "run.json").read_bytes()
    scores = cli("evaluate", run, "--data", data)[1]
    expected = document(run / "metrics.json")["test"]
    assert (scores["count"], scores["confusion"]) == (3, expected["confusion"])
    assert "already finished" in cli("train", "--config", run / "config.json", "--workdir", run)[2]
    _, longer, _ = cli("train", "--continue", run, "--config.train.epochs=5")
    splits = [
        [(e["id"], e["split"]) for e in document(Path(folder, "data.json"))["examples"]]
        for folder in (run, longer["run"])
    ]
    assert splits[0] == splits[1] and (run / "run.json").read_bytes() == before


def test_the_kept_epochs_of_a_stored_run_are_scored(stored, cli, tmp_path):
    data = stored / "3/data"
    run = with_its_data_at(stored / "3/frozen", data, tmp_path / "run")
    listing, metrics = run / "data.json", document(run / "metrics.json")
    listing.write_text(listing.read_text().replace("/example/data", str(data)))
    scores = cli("evaluate", run, "--checkpoint", metrics["best_epoch"])[1]
    assert scores["confusion"] == metrics["test"]["confusion"]


def test_a_run_of_version_1_annotates(stored, cli, tmp_path):
    (folder,) = (stored / "1").glob("sweep/mean-*")
    video = media.joined(tmp_path / "a.mp4", [("red", 5)])
    _, found, message = cli("annotate", folder, video, "--out", tmp_path, "--threshold=0")
    (segment,), expected = found["segments"], vidjax.load_run(folder).predict(video)
    assert segment["confidence"] == pytest.approx(max(expected["probabilities"].values()), abs=0.01)
    assert "Assuming 4 s" in message


@pytest.mark.parametrize("name", ["1/sweep/mean-*", "2/maps", "3/tuned", "3/scratch", "3-wild/run"])
def test_any_kind_of_run_finds_an_example_again(stored, name, tmp_path):
    (folder,) = stored.glob(name)
    video = media.joined(tmp_path / "long.mp4", [("blue", 1), ("red", 1), ("green", 1)], rate=16)
    example = vidjax.Example(path=video, start=1, end=2)
    (best,) = vidjax.search(folder, video, like=example, top=1)["moments"]
    assert best["score"] == pytest.approx(1, abs=1e-3)
    if "wild" not in name:  # Its network sees only motion, of which these shots have none.
        assert (best["start"], best["end"]) == (1, 2)
