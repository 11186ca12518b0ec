"""The real command, in its own process."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.service.feeds import assert_same_forecast, post, rows_of, served, speeds, trained

httpx = pytest.importorskip("httpx")
pytestmark = pytest.mark.slow


def test_a_kill_loses_nothing_that_was_acknowledged(tmp_path):
    trained().save(tmp_path / "run")
    readings, acknowledged, midway = speeds().ffill().bfill(), [], threading.Event()
    readings.iloc[:40].to_csv(tmp_path / "earlier.csv")
    arguments = tmp_path / "run", "--prime", tmp_path / "earlier.csv"
    options = {"headers": {"Authorization": "Bearer secret"}, "trust_env": False, "timeout": 60}

    def send(address, sensor):
        with contextlib.suppress(httpx.TransportError), httpx.Client(base_url=address, **options) as client:
            for row in rows_of(readings.iloc[40:][[sensor]]):
                post(client, [row])
                acknowledged.append(row)
                if len(acknowledged) >= 100:
                    midway.set()

    with ThreadPoolExecutor(6) as pool, served(*arguments, ROADCAST_TOKEN="secret") as (process, address):
        assert httpx.get(f"{address}/health", trust_env=False, timeout=60).status_code == 401
        senders = [pool.submit(send, address, sensor) for sensor in readings]
        assert midway.wait(60)
        process.kill()
    assert [sender.result() for sender in senders] == [None] * 6
    assert len(acknowledged) < readings.iloc[40:].size

    with served(*arguments) as (_, address), httpx.Client(base_url=address, **options) as client:
        stored = {(row["sensor"], row["time"]): row["value"] for row in client.get("/readings").json()}
        for row in rows_of(readings.iloc[:40]) + acknowledged:
            assert stored[row["sensor"], row["time"]] == pytest.approx(row["value"])
        post(client, readings)
        assert_same_forecast(client.get("/forecast").json(), trained().forecast(readings))
    assert (tmp_path / "run.sqlite").is_file()
