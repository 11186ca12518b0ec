"""The example notebook runs from top to bottom in a real kernel."""

import json
from pathlib import Path

import pytest

NOTEBOOK = Path(__file__).parents[1] / "examples" / "first_forecast.ipynb"


def test_the_notebook_is_kept_without_outputs():
    assert not any(cell.get("outputs") for cell in json.loads(NOTEBOOK.read_bytes())["cells"])


@pytest.mark.slow
def test_the_notebook_goes_from_a_table_to_a_forecast_with_plots(tmp_path, monkeypatch):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    # Without the user's own kernels and settings, the kernel is this Python.
    for folder in ("JUPYTER_DATA_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(folder, str(tmp_path / "settings"))

    notebook = nbclient.execute(nbformat.read(NOTEBOOK, as_version=4), cwd=tmp_path)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = [output.get("data", {}).get("application/vnd.plotly.v1+json") for output in outputs]
    plots = [[trace.get("name") for trace in plot["data"]] for plot in shown if plot]
    assert len(plots) == 3
    assert plots[-1][1:] == ["90% range", "forecast", "measured"]
    assert any(output.get("text", "").startswith("mixer beats") for output in outputs)
    assert [output["text"] for output in outputs if output.get("name") == "stderr"] == []
    assert (tmp_path / "runs/notebook/report.html").exists()
