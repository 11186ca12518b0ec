"""What the default model promises beyond its accuracy."""

import numpy as np
import pandas as pd
import pytest
import torch

import roadcast
from roadcast.data.series import Series
from roadcast.graph import Graph
from roadcast.models.forecaster import Setup
from roadcast.models.mixer.model import MixerConfig
from roadcast.models.predict import predict
from roadcast.models.ranges import Ranged
from tests.made_up import MONDAY, readings_of, speeds, task_of

SMALL = {"name": "mixer", "members": 1, "width": 24, "blocks": 2}


def counts(days, level=1):
    """Hourly counts at six sensors, whose means are a daily wave times `level[hour, sensor]`."""
    times = pd.date_range(MONDAY, periods=24 * days, freq="1h")
    means = (600 - 300 * np.cos(2 * np.pi * times.hour.to_numpy()[:, None] / 24)) * np.linspace(1, 2, 6) * level
    return pd.DataFrame(np.random.default_rng(0).poisson(means), times, list("abcdef")).astype(float)


def with_dead_sensor(table, fault):
    """The test days' forecasts of sensor `a` when it is dead throughout, and the run."""
    run = roadcast.train(table, model=SMALL | {"outages": 0.1}, history=6, horizon=3, epochs=12)
    broken = table.assign(a=table.a.mask(table.index >= run.record.test.first, fault))
    rows = run.backtest(broken, first=pd.Timestamp(run.record.test.first) + pd.Timedelta("30h")).table
    rows = rows[rows.sensor == "a"]
    return rows.assign(actual=table.a.reindex(rows.time).to_numpy()).dropna(), run


def test_a_dead_sensor_follows_the_others_and_says_so():
    weather = np.repeat(np.random.default_rng(1).uniform(0.7, 1.3, 60), 24)[:, None]
    rows, run = with_dead_sensor(counts(60, weather), fault=0)
    assert (rows.status == "no recent readings").all()
    assert (rows.forecast - rows.actual).abs().mean() < 0.7 * run.sensor_scores()["historical-average"]["a"]


def test_a_dead_sensor_stays_at_the_level_that_it_had_lately():
    level = np.ones((24 * 30, 6))
    level[24 * 20 :, 0] = 0.6  # A lane closes four days before the test days.
    rows, _ = with_dead_sensor(counts(30, level), fault=np.nan)
    assert (rows.forecast / rows.actual).mean() == pytest.approx(1, abs=0.25)  # Its average would give 1.55.


def test_learning_from_the_calibration_days_keeps_the_ranges_as_wide():
    readings = readings_of(speeds().to_numpy())
    setup = Setup(task_of(), Graph.empty(readings.sensors))
    torch.manual_seed(0)
    ranged = Ranged(MixerConfig(members=1).build(setup), setup).eval()
    series, issues = Series(readings, setup.task, ranged.lookback), np.arange(100, 150)
    ranged.prepare(series)

    def width():
        return predict(ranged, series, issues).diff().abs().mean().item()

    def narrow():
        ranged.inner.members[0].head.bias.data[9:15] -= 1

    before = width()
    with ranged.widths_kept(series, issues):
        narrow()
        assert width() < before / 2
    assert width() == pytest.approx(before, rel=0.02)
