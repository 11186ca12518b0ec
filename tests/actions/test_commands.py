"""`actions train` and `actions predict`."""

import io
import json

import pandas as pd
from typer.testing import CliRunner

from roadcast.cli.actions import actions_app


def test_training_takes_a_config_file_under_the_command_line_and_the_run_predicts(clips, bones, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clips.to_csv("clips.csv", index=False)
    pd.DataFrame(bones).to_csv("bones.csv", index=False, header=False)
    (tmp_path / "gym").mkdir()
    (tmp_path / "gym" / "job.toml").write_text('epochs = 1\nseed = 3\ntest-subjects = [2, 4]\nout = "run"\n')

    trained = CliRunner().invoke(actions_app, "train clips.csv --bones bones.csv --config gym/job.toml --seed 5 --json")
    options = json.loads(trained.stdout)["options"]
    assert (options["epochs"], options["seed"], options["test_subjects"]) == (1, 5, ["2", "4"])

    predicted = pd.read_csv(io.StringIO(CliRunner().invoke(actions_app, "predict gym/run clips.csv").stdout))
    assert list(predicted.columns) == ["clip", "label", "probability"]
    assert set(predicted["clip"]) == set(clips["clip"])
