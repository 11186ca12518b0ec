"""Small made-up feeds, and ways to post them."""

import functools
import os
import re
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

import roadcast

STEP = pd.Timedelta("15min")


@functools.cache
def city():
    """Five days of six sensors' speeds, every quarter of an hour."""
    simulated = roadcast.simulate_city(5)
    return simulated.speeds.iloc[::3, :6], simulated.sensors.iloc[:6]


def speeds():
    return city()[0].copy()


@functools.cache
def trained(model="autoregression", **options):
    options = {"quantity": "speed", "unit": "km/h", "horizon": 4, "epochs": 1} | options
    return roadcast.train(speeds(), sensors=city()[1], model=model, **options)


def rows_of(frame):
    """A wide table as the service takes it, with null for NaN."""
    return [
        {"sensor": sensor, "time": time.isoformat(), "value": None if np.isnan(value) else value}
        for time, values in zip(frame.index, frame.to_numpy(float).tolist(), strict=True)
        for sensor, value in zip(frame.columns, values, strict=True)
    ]


def post(client, readings):
    reply = client.post("/readings", json=rows_of(readings) if isinstance(readings, pd.DataFrame) else readings)
    assert reply.status_code == 200, reply.text
    return reply.json()


def assert_same_forecast(rows, expected):
    found = pd.DataFrame(rows)
    for name in ("issued", "time"):
        assert found[name].tolist() == [time.isoformat() for time in expected[name]]
    for name in ("sensor", "status"):
        assert found[name].tolist() == expected[name].tolist()
    numbers = ["forecast", "lower", "upper"]
    assert found[numbers].to_numpy() == pytest.approx(expected[numbers].to_numpy(), rel=1e-4, abs=1e-3)


@contextmanager
def served(*arguments, **environment):
    """The real command on a free loopback port: its process and its address."""
    command = [sys.executable, "-m", "roadcast", "serve", "--port", "0", *map(str, arguments)]
    environment = os.environ | {"ROADCAST_TOKEN": ""} | environment
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            said = ""
            while not (address := re.search(r"http://127\.0\.0\.1:\d+", said)):
                said += (line := process.stderr.readline())
                assert line, said
            yield process, address[0]
        finally:
            process.kill()
