"""The clock follows the feed, and not a stray reading."""

from datetime import timedelta

import pandas as pd
import pytest

from tests.service.feeds import STEP, assert_same_forecast, post, rows_of, speeds, trained

HISTORY = speeds().iloc[100:140].ffill().bfill()
END = HISTORY.index[-1]


def later(by, steps=1, sensors=slice(None)):
    return HISTORY.iloc[:steps, sensors].set_axis(pd.date_range(END + pd.Timedelta(by), periods=steps, freq=STEP))


@pytest.mark.parametrize("ahead", ["2h", "3D", "100D", "30000D"])
@pytest.mark.parametrize("order", ["after", "before", "together"])
def test_a_stray_reading_changes_nothing(client, ahead, order):
    history, stray = rows_of(HISTORY), rows_of(later(ahead, sensors=[0]))
    batches = {"after": [history, stray, stray], "before": [stray, stray, history], "together": [stray + history]}
    for batch in batches[order]:
        receipt = post(client, batch)
    assert receipt["clock"] == END.isoformat()
    assert_same_forecast(client.get("/forecast").json(), trained().forecast(HISTORY))


def test_a_stray_first_reading_is_outvoted_after_a_restart(start, tmp_path):
    post(start(store=tmp_path / "s"), later("100D", sensors=[0]))
    assert post(start(store=tmp_path / "s"), HISTORY)["clock"] == END.isoformat()


def test_a_stray_reading_in_a_priming_file_is_held(client):
    client.live.prime(trained().read(pd.concat([HISTORY, later("100D", sensors=[0])])))
    assert_same_forecast(client.get("/forecast").json(), trained().forecast(HISTORY))


def test_a_sensor_whose_own_clock_stays_wrong_never_takes_over(client):
    post(client, HISTORY)
    right, wrong = later(STEP, 15, slice(1, None)), later("100D", 15, [0])
    for row in range(15):
        post(client, right.iloc[[row]])
        receipt = post(client, wrong.iloc[[row]])
    assert (receipt["clock"], receipt["held"]) == (right.index[-1].isoformat(), 1)
    assert "Rows: 1." in receipt["notes"][0]


def test_no_number_of_sensors_moves_the_clock_past_the_wall_clock(client):
    post(client, HISTORY)
    receipt = post(client, later("30000D", 3))
    assert (receipt["clock"], receipt["future"]) == (END.isoformat(), 18)


@pytest.mark.parametrize("gap", ["3D", "100D"])
def test_the_feed_resumes_after_an_outage_one_reading_at_a_time(client, gap):
    post(client, HISTORY)
    for row in rows_of(later(gap)):
        post(client, [row])
    assert_same_forecast(client.get("/forecast").json(), trained().forecast(later(gap)))


def test_a_backfill_crosses_a_weekend(client):
    both = pd.concat([HISTORY, later("3D", 20)])
    assert post(client, both)["accepted"] == both.size
    assert_same_forecast(client.get("/forecast").json(), trained().forecast(both))


def test_one_sensor_that_resumes_alone_is_believed_in_time(client):
    post(client, HISTORY)
    alone = later("3D", 12, [0])
    clocks = [post(client, alone.iloc[[row]])["clock"] for row in range(12)]
    assert clocks == [END.isoformat()] * 11 + [alone.index[-1].isoformat()]


def test_expiry_follows_the_clock(start):
    client = start(keep=timedelta(days=2))
    post(client, HISTORY)
    post(client, later("2D"))
    assert {row["time"] for row in client.get("/readings").json()} == {
        END.isoformat(),
        (END + pd.Timedelta("2D")).isoformat(),
    }
    assert post(client, HISTORY.iloc[[0]])["expired"] == 6
