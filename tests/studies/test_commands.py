import json

import pytest
from typer.testing import CliRunner

from roadcast.cli.main import app
from roadcast.core.numbers import number

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("command", "first_column", "rows"),
    [
        ("compare --model gcn,lstm --model window-mean --seeds 1", "model", 6),
        ("ablate --model gcn --seeds 1,2 --variants no-graph", "variant", 2),
        ("tune --model gcn --trials 2 --max-time 1h", "trial", 2),
    ],
)
def test_a_study_prints_its_table_and_the_same_as_json(speeds, tmp_path, monkeypatch, command, first_column, rows):
    pytest.importorskip("optuna")
    monkeypatch.chdir(tmp_path)
    speeds.to_csv("speeds.csv")
    words = f"{command} speeds.csv --out study --epochs 1 --batch-size 200 --horizon 2 --set hidden=3".split()

    text, data = (CliRunner().invoke(app, words + extra, catch_exceptions=False).stdout for extra in ([], ["--json"]))

    summary = json.loads(data)
    assert summary == json.loads((tmp_path / "study" / f"{words[0]}.json").read_text())
    assert len(summary["table"]) == rows
    assert summary["verdict"] in text
    for row in summary["table"]:
        assert any(str(row[first_column]) in line and number(row["mae"]) in line for line in text.splitlines())
