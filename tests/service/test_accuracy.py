import numpy as np
import pytest

from tests.service.feeds import post, speeds, trained


def feed(client, readings, first):
    post(client, readings.iloc[:first])
    for row in range(first, len(readings)):
        post(client, readings.iloc[[row]])
    return client.get("/accuracy").json()


def test_live_scores_equal_the_backtest_even_when_the_truth_is_late(client):
    recent = speeds().iloc[-60:-20]
    early = recent.copy()
    early.iloc[-1, :3] = np.nan
    feed(client, early, 30)
    post(client, recent.iloc[[-1], :3])
    found = client.get("/accuracy").json()
    models = trained().backtest(recent, first=recent.index[29]).scores.models
    own = models["autoregression"]
    assert found["state"] == "too early"
    assert found["pooled"]["count"] == own.pooled.count
    assert found["pooled"]["mae"] == pytest.approx(own.pooled.mae, rel=1e-4)
    assert found["pooled"]["coverage"] == pytest.approx(own.pooled.coverage)
    assert found["leads"]["1h"]["mae"] == pytest.approx(own.steps[3].mae, rel=1e-4)
    assert found["pooled"]["last_value_mae"] == pytest.approx(models["last-value"].pooled.mae, rel=1e-4)
    assert found["pooled"]["test_mae"] == trained().record.test.mae("autoregression")


def test_the_runs_own_test_day_is_no_drift(client):
    assert feed(client, speeds().iloc[-90:], 30)["state"] == "ok"


def test_a_changed_road_is_a_drift_in_json_and_in_metrics(client):
    recent = speeds().iloc[-60:]
    found = feed(client, recent * np.random.default_rng(0).uniform(0.2, 1, recent.shape), 30)
    assert (found["state"], set(found["findings"])) == ("drifted", {"accuracy", "coverage"})
    assert client.get("/health").json()["warnings"] == list(found["findings"].values())
    metrics = client.get("/metrics").text.splitlines()
    assert 'roadcast_drift{of="accuracy"} 1.0' in metrics
    assert f'roadcast_readings_total{{fate="accepted"}} {recent.count().sum()}.0' in metrics
    assert "roadcast_stale 1.0" in metrics
