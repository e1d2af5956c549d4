"""The notebook runs in a real kernel, and runs and comparisons display themselves."""

import ast
from pathlib import Path

import media
import nbclient
import nbformat
import pytest

TESTS = Path(__file__).parent
NOTEBOOK = TESTS.parent / "examples/first_model.ipynb"

TINY_MODEL = f"""
import sys
sys.path[:0] = {[str(TESTS), str(TESTS.parent)]}
import tiny_backbone, vidjax
load_config, tiny = vidjax.load_config, {{"model.backbone": "tiny", "model.weights": "random"}}
vidjax.load_config = lambda name, keys: load_config(name, tiny | keys | {{"train.epochs": 4}})
"""


def test_the_notebook_goes_from_clips_to_a_report_a_comparison_and_an_export(tmp_path):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(TINY_MODEL))
    nbclient.execute(notebook, cwd=tmp_path, timeout=600)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = [output.data for output in outputs if output.output_type == "execute_result"]
    run, report, comparison = (data["text/html"] for data in shown[:3])
    (folder,) = tmp_path.glob("runs/statistics-*")
    accuracy = media.document(folder / "metrics.json")["test"]["accuracy"]
    assert "falls, rises, rolls" in run and f"{accuracy:.1%} (95% interval" in run
    assert f'src="runs/{folder.name}/report.html"' in report and (folder / "report.html").exists()
    assert f"{folder.name} minus mean-" in comparison and f"{accuracy:.1%}" in comparison
    predicted, exported = (ast.literal_eval(data["text/plain"]) for data in shown[3:])
    assert exported["probabilities"] == pytest.approx(predicted[1], abs=1e-3)
    assert (tmp_path / "model.onnx").exists()


def test_a_run_without_scores_displays_itself(worded):
    shown = worded._repr_html_()
    assert "blue, green, red" in shown and "interval" not in shown and "report.html" not in shown
