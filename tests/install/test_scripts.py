"""What the scripts ask of Python and pip, which are not really run."""

import importlib
import runpy
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def environment(monkeypatch):
    monkeypatch.delenv("TORCH", raising=False)
    monkeypatch.delenv("PYTHON", raising=False)
    return importlib.import_module("environment")


@pytest.fixture
def commands(environment, monkeypatch):
    noted = []

    def call(command, **_):
        noted.append(command)
        if "venv" in command:
            python = Path(environment.python_in(Path(command[-1])))
            python.parent.mkdir(parents=True)
            python.touch()
        return 0

    monkeypatch.setattr(subprocess, "call", call)
    return noted


@pytest.mark.parametrize(("system", "python"), [("darwin", "bin/python"), ("win32", "Scripts/python.exe")])
def test_the_variables_choose_python_and_torch(environment, commands, monkeypatch, tmp_path, system, python):
    monkeypatch.setattr(sys, "platform", system)
    monkeypatch.setenv("PYTHON", "python3.13")
    monkeypatch.setenv("TORCH", r"torch --find-links D:\wheels")
    folder = tmp_path / "my env"

    environment.install("dev", folder)

    _, create, torch, project = commands
    assert create == ["python3.13", "-m", "venv", str(folder)]
    assert torch[-3:] == ["torch", "--find-links", r"D:\wheels"]
    assert project[-2:] == ["--editable", ".[dev]"]
    assert torch[0] == project[0] == str(folder / python)


def test_a_python_that_is_too_old_is_refused_before_anything_is_made(environment, monkeypatch, tmp_path, capfd):
    (tmp_path / "pyproject.toml").write_text('requires-python = ">=3.99"')
    monkeypatch.setattr(environment, "ROOT", tmp_path)

    with pytest.raises(SystemExit, match="1"):
        environment.install(folder=tmp_path / "env")

    assert "needs Python 3.99 or later" in capfd.readouterr().err
    assert not (tmp_path / "env").exists()


def test_the_lowest_versions_come_from_the_project_and_its_nested_extras(scripts):
    extras = {"a": ["x>=1.2,<2"], "b": ["y>=3"], "other": ["z>=4"], "test": ["own[a, b]", "free"]}
    project = {"name": "own", "dependencies": ["w>=0.5"], "optional-dependencies": extras}

    lowest = runpy.run_path(str(scripts / "test-lowest"))["lowest"]

    assert lowest(project, "test") == ["w==0.5", "x==1.2,<2", "y==3"]
