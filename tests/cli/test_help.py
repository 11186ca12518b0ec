import pytest
import typer
from typer.testing import CliRunner

from roadcast.cli.main import app
from roadcast.config.run import MODEL_NAMES
from roadcast.config.training import SET_BY_MODELS
from roadcast.models import registry


def commands(group, *words):
    yield " ".join(words), group
    for name, command in getattr(group, "commands", {}).items():
        yield from commands(command, *words, name)


COMMANDS = dict(commands(typer.main.get_command(app)))


def shown(line):
    result = CliRunner().invoke(app, line, env={"COLUMNS": "80"}, terminal_width=78)
    assert result.exit_code == 0
    return result.stdout


@pytest.mark.parametrize("name", COMMANDS)
def test_short_help_fits_80_lines_and_long_help_has_every_option(name):
    brief, words = shown(f"{name} -h").splitlines(), shown(f"{name} --help").replace(",", " ").split()
    assert len(brief) <= 80
    assert max(map(len, brief)) <= 80
    assert {flag for each in COMMANDS[name].params for flag in each.opts if flag.startswith("-")} <= set(words)


def test_short_help_has_the_defaults_and_the_models():
    brief, full = (" ".join(shown(f"train {flag}").split()) for flag in ("-h", "--help"))
    assert "such as 1h. Default: 12." in brief
    assert "Default: 70/10/20." in brief
    assert "One of: mixer, stgcn," in brief
    assert ("--learning-rate" in brief, "Cleaning:" in full) == (False, True)
    assert "The peak learning rate. Default: the model's own." in full


def test_help_knows_the_registry():
    assert (MODEL_NAMES[0], set(MODEL_NAMES)) == (registry.DEFAULT_MODEL, registry._BUILT_IN)
    configs = [registry.model_config({"name": name}) for name in MODEL_NAMES]
    assert {name for config in configs for name in config.training_defaults()} == SET_BY_MODELS
