"""Work that is done a block at a time gives what the whole would give."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from roadcast.core import sampling
from roadcast.core.readings import Quantity, Readings
from roadcast.prepare.cleaning import STUCK, Cleaner
from roadcast.prepare.outages import own_gaps
from roadcast.prepare.setting_aside import set_aside


def readings_of(values):
    sensors, quantities = map(str, range(values.shape[1])), (Quantity(kind="count"),) * values.shape[2]
    return Readings(values.astype("f4"), tuple(sensors), pd.Timestamp("2024-01-01"), pd.Timedelta("1h"), quantities)


@pytest.mark.parametrize("seed", range(20))
def test_cleaning_in_blocks_follows_the_rules_exactly(seed, monkeypatch):
    rng, shape = np.random.default_rng(seed), (8, 2)
    monkeypatch.setattr(sampling, "_BLOCK_CELLS", int(rng.integers(100, 1000)))
    values, shortest = rng.integers(-1, 60, (150, *shape)).astype(float), rng.integers(6, 10)
    for first, sensor, channel in rng.integers((150, *shape), size=(25, 3)):
        values[first : first + shortest + rng.integers(4), sensor, channel] = rng.choice([7, 20])
    values[rng.random(values.shape) < 0.05] = np.nan
    levels = (np.full(shape, level, "f4") for level in (50, 57, 0, 30))
    limits = rng.choice([0, shortest, shortest + 2], (2, *shape))
    cleaner = Cleaner(
        rng.random((48, *shape)) < 0.5, np.ones(2), *levels, limits[0], np.full(shape, 7, "f4"), limits[1]
    )
    raw = readings_of(values)

    cleaned, counts = set_aside(raw, cleaner, cut=100)

    expected = raw.values.copy()
    for fault, mask in cleaner.faults(raw.values, raw.calendar_of(np.arange(150)), raw.quantities).items():
        new = mask & ~np.isnan(expected)
        expected[new] = np.nan
        np.testing.assert_array_equal(counts.get(fault, 0), [new[:100].sum(axis=0), new[100:].sum(axis=0)])
    np.testing.assert_array_equal(cleaned.values, expected)
    assert STUCK in counts


def test_an_outage_is_followed_across_blocks_and_silent_steps(monkeypatch):
    monkeypatch.setattr(sampling, "_BLOCK_CELLS", 6)
    values = np.ones((11, 3, 1))
    values[1:8, 0] = values[[0, 1, 6, 7, 8], 1] = values[4] = np.nan
    share, longest = own_gaps(readings_of(values))
    assert (share.tolist(), longest.tolist()) == ([0.6, 0.5, 0], [6, 3, 0])


def test_one_sensor_among_many_makes_a_row_active():
    readings = readings_of(np.full((3, 100, 1), np.nan))
    values = readings.values.copy()
    values[0, 0] = values[2, 37] = 1
    assert replace(readings, values=values).active_rows().tolist() == [0, 2]
