"""Windows moves neither a file that a program has open nor a folder that holds one. Its refusal is imitated here."""

import os
import time
from pathlib import Path

import numpy as np
import pytest

from roadcast.core.errors import InputError
from roadcast.io.drafts import output_draft
from roadcast.io.run_folder import read_folder, write_folder


@pytest.fixture
def held(monkeypatch):
    """The files that are open."""
    files, real = set(), os.replace

    def replace(source, target):
        if any(file.is_relative_to(path) for file in files for path in (source, target)):
            error = PermissionError(13, "Access is denied")
            error.winerror = 5
            raise error
        real(source, target)

    for name in ("rename", "replace"):
        monkeypatch.setattr(Path, name, replace)
    monkeypatch.setattr(time, "sleep", lambda _: None)
    return files


def write(folder, number):
    write_folder(folder, "test", {"number": number}, {"a": np.full(2, number)}, lambda: f"report {number}", True)


def contents(folder):
    record, arrays = read_folder(folder, "test")
    return record["number"], arrays["a"][0], (folder / "report.html").read_text()


def test_a_run_is_overwritten_while_another_file_in_its_folder_is_open(held, tmp_path):
    write(run := tmp_path / "run", 1)
    (run / "forecast.csv").write_text("mine")
    held.add(run / "forecast.csv")

    write(run, 2)

    assert contents(run) == (2, 2, "report 2")
    assert (run / "forecast.csv").read_text() == "mine"
    assert list(tmp_path.iterdir()) == [run]


@pytest.mark.parametrize("name", ["run.json", "model.safetensors"])
def test_a_run_whose_own_file_is_open_stays_whole(held, tmp_path, name):
    write(run := tmp_path / "run", 1)
    held.add(run / name)

    with pytest.raises(InputError, match="Cannot write the run") as caught:
        write(run, 2)

    assert caught.value.hint.startswith("Close any program")
    assert contents(run) == (1, 1, "report 1")
    assert list(tmp_path.iterdir()) == [run]


def test_an_output_waits_for_a_short_reader_and_names_one_that_stays(held, tmp_path, monkeypatch):
    (table := tmp_path / "forecast.csv").write_text("old")
    held.add(table)
    with pytest.raises(InputError, match="cannot be written") as caught, output_draft(table) as draft:
        draft.write_text("new")
    assert (table.read_text(), caught.value.hint.startswith("Close any program")) == ("old", True)

    monkeypatch.setattr(time, "sleep", lambda _: held.clear())
    with output_draft(table) as draft:
        draft.write_text("new")
    assert table.read_text() == "new"
