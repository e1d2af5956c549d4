import json
import shutil
import tarfile
from pathlib import Path

import pytest
from media import document, table

import vidjax
from vidjax.base import storage
from vidjax.cli import printing


def answer(file, wrong):
    """Rewrites stored predictions, so that those in these rows are wrong and the others right."""
    rows = table(file)
    for number, row in enumerate(rows):
        other = "red" if row["label"] == "blue" else "blue"
        row["predicted"] = other if number in wrong else row["label"]
    storage.write_csv(file, [list(rows[0]), *(list(row.values()) for row in rows)])


def made_up(trained, folder, numbers, wrong, group=str, name="{}.mp4"):
    """Returns a copy of a run whose test split has an example for each number."""
    shutil.copytree(trained, folder)
    data = document(folder / "data.json")
    test = [
        dict(id=name.format(n), label=["red", "blue"][n % 2], group=group(n), digest=f"d{n}")
        for n in numbers
    ]
    others = [example for example in data["examples"] if example["split"] != "test"]
    data["examples"] = others + [example | {"split": "test"} for example in test]
    (folder / "data.json").write_text(json.dumps(data))
    rows = [[example["id"], example["label"], ""] for example in test]
    storage.write_csv(folder / "predictions.csv", [["id", "label", "predicted"], *rows])
    answer(folder / "predictions.csv", wrong)
    return folder


def test_a_gap_is_paired_over_groups_and_split_by_class(trained, tmp_path, cli):
    # Both miss 40 of 100, and the first misses 10 more: too few for their own intervals to part.
    worse = made_up(trained, tmp_path / "a", range(100), [*range(40), *range(40, 60, 2)])
    better = made_up(trained, tmp_path / "b", range(100), range(40), name="=<i>{}")
    _, found, _ = cli("compare", worse, better)
    (gap,), runs = found["gaps"], found["runs"]
    assert [run["accuracy"] for run in runs] == [0.5, 0.6]
    assert runs[0]["accuracy_interval"][1] > runs[1]["accuracy_interval"][0]
    assert (gap["run"], gap["mean"], gap["better"]) == ("b", 0.1, "b")
    assert gap["interval"] == pytest.approx([0.045, 0.17], abs=0.01)
    assert {name: own["mean"] for name, own in gap["classes"].items()} == {"blue": 0, "red": 0.2}
    assert [one["id"] for one in found["disagreements"]] == [f"{n}.mp4" for n in range(40, 60, 2)]
    assert "b minus a: +10.0" in printing.compared(found)

    # The same gap is no evidence if it all lies in one person, whom only one run knows of.
    grouped = made_up(trained, tmp_path / "c", range(100), range(40), lambda n: f"p{n // 20}")
    found = vidjax.compare([worse, grouped])
    assert found["groups"] == 5 and found["gaps"][0]["better"] is None

    vidjax.compare([better, worse], tmp_path / "out")
    row = table(tmp_path / "out/disagreements.csv")[0]
    assert (row["id"], row["predicted by a"], row["predicted by b"]) == ("'=<i>40", "blue", "red")
    assert "<i>" not in (tmp_path / "out/comparison.html").read_text()
    shown = vidjax.compare([worse, better.rename(tmp_path / "<i>")])._repr_html_()
    assert "&lt;i&gt; is better" in shown and "+10.0" in shown and "<i>" not in shown


def test_runs_whose_test_splits_differ_are_compared_on_what_they_share(trained, tmp_path, cli):
    first = made_up(trained, tmp_path / "a/run", range(10), range(6))
    second = made_up(trained, tmp_path / "b/run", range(6, 20), [0])
    found = vidjax.compare([first, second])
    assert [(run["name"], run["accuracy"]) for run in found["runs"]] == [
        ("a/run", 1),
        ("b/run", 0.75),
    ]
    assert "a/run has 10, b/run has 14. Only the 4" in found["qualifications"][0]
    assert "no test example in common" in cli("compare", first, trained)[2]
    assert "from 2 to 20 runs" in cli("compare", first)[2]
    assert "named twice" in cli("compare", first, first / "../run")[2]
    assert "not a run folder" in cli("compare", first, tmp_path)[2]
    (second / "predictions.csv").write_text("my notes")
    assert "is damaged" in cli("compare", first, second)[2]
    (second / "metrics.json").unlink()
    assert "not finished" in cli("compare", first, second)[2]


def test_runs_of_formats_1_and_2_are_compared(tmp_path):
    for version in "12":
        with tarfile.open(Path(__file__).parent / f"fixtures/format-{version}.tar.xz") as archive:
            archive.extractall(tmp_path / version, filter="data")
    for runs in (list(tmp_path.glob("1/sweep/*-seed0")), [tmp_path / "2/fc", tmp_path / "2/rbm"]):
        expected = [document(run / "metrics.json")["test"]["accuracy"] for run in runs]
        assert [run["accuracy"] for run in vidjax.compare(runs)["runs"]] == expected


def test_evaluate_says_that_it_scores_an_average(trained, cli, tmp_path):
    twin = shutil.copytree(trained, tmp_path / "twin")
    text = printing.evaluated(cli("evaluate", trained, twin)[1])
    assert text.startswith(f"The average of {trained} and {twin}: 100.0%")
