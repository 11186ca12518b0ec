from datetime import timedelta

import pytest

from roadcast import InputError
from roadcast.cli.options import with_model_settings
from roadcast.config.run import Config, config_from


def test_a_file_gives_options_and_the_caller_overrides_them(tmp_path):
    file = tmp_path / "job.toml"
    file.write_text(
        '\ufeffmax-time = "1.5min"\nepochs = 3\nsensors = "s.csv"\nfrom = "old"\n[model]\nname = "stgcn"\norder = 2\n'
    )
    config = config_from({"config": file} | with_model_settings({"epochs": "5"}, ["channels=8,4,8", "padding=causal"]))
    assert (config.max_time, config.epochs) == (timedelta(seconds=90), 5)
    assert (config.sensors, config.from_run) == (tmp_path / "s.csv", tmp_path / "old")
    assert config.model == {"name": "stgcn", "order": 2, "channels": [8, 4, 8], "padding": "causal"}
    assert config.changed({"model": "tgcn"}).model == {"name": "tgcn"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epocs = 3", "job.toml: 'epocs' is not a known option. Did you mean 'epochs'"),
        ("epochs = 0", "epochs cannot be 0"),
        ('split = "70/20/20"', "add up to 100"),
        ('split = "80/0/20"', "only the test part may be 0"),
        ('horizon = "soon"', "such as 5min"),
        ("learning_rate = nan", "learning_rate cannot be"),
        ("model = stgcn", "not valid TOML"),
    ],
)
def test_a_bad_file_names_the_cause(tmp_path, text, message):
    (tmp_path / "job.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        config_from({"config": tmp_path / "job.toml"} | {})


def test_a_protocol_gives_way_to_what_the_user_set():
    assert Config.parse({"protocol": "tgcn"}).with_protocol().horizon == 3
    assert Config.parse({"protocol": "tgcn", "horizon": 12}).with_protocol().horizon == 12
