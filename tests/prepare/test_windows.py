import numpy as np
import pandas as pd
import pytest

from roadcast.config.task import TaskOptions
from roadcast.core.calendar import HOLIDAY, MINUTE, Calendar
from roadcast.core.errors import InputError
from roadcast.core.sampling import thinned
from roadcast.models.inputs import last_steps
from roadcast.models.series import Series, stretch_starts, windows_of
from roadcast.prepare.split import Cuts, cut_parts, split_windows
from tests.made_up import readings_of, task_of


def split_of(readings, task, **options):
    options = TaskOptions.parse(options)
    return split_windows(readings, cut_parts(readings, task, options), task, options.protocol)


def test_targets_stay_in_their_part_and_history_may_reach_back():
    split = split_of(readings_of(range(20)), task_of(3, 2), split="50/25/25")
    assert split.cuts == Cuts(10, 15, 20)
    assert split.training.tolist() == [2, 3, 4, 5, 6, 7]
    assert split.validation.tolist() == [9, 10, 11, 12]
    assert split.test.tolist() == [14, 15, 16, 17]


def test_days_and_shares_skip_days_without_readings():
    values = np.ones(6 * 24)
    values[24:72] = np.nan
    readings, task = readings_of(values, "1h"), task_of(2, 1, minutes=60)
    assert split_of(readings, task, split="2d/1d/1d").cuts == Cuts(96, 120, 144)
    assert split_of(readings, task, split="50/25/25").cuts == Cuts(96, 120, 144)


def test_the_two_sides_of_a_gap_are_not_neighbours():
    series = Series(readings_of([1, 2, np.nan, np.nan, 5, 6]), task_of(3, 2), lookback=3)
    readings = series.inputs(np.array([0, 4]), last_steps(3)).readings
    np.testing.assert_array_equal(readings[..., 0, 0], [[np.nan, np.nan, 1], [np.nan, np.nan, 5]])
    np.testing.assert_array_equal(series.targets(np.array([1, 4]))[..., 0], [[np.nan, np.nan], [6, np.nan]])


def test_a_week_is_enough_to_forecast_a_day_ahead():
    split = split_of(readings_of(np.ones(168), "1h"), task_of(12, 24, minutes=60))
    assert (split.cuts, len(split.validation)) == (Cuts(98, 134, 168), 13)


def test_the_test_share_may_be_zero():
    assert len(split_of(readings_of(range(40)), task_of(3, 2), split="80/20/0").test) == 0


@pytest.mark.parametrize(
    ("protocol", "rows", "horizon", "windows"),
    [
        ("stgcn", 44 * 288, 9, (9112, 1340, 1340)),
        ("tgcn", 2016, 3, (1397, 199, 389)),
        ("dcrnn", 34272, 12, (23963, 3414, 6850)),
    ],
)
def test_protocols_have_their_papers_test_windows(protocol, rows, horizon, windows):
    split = split_of(readings_of(np.ones(rows), "5min"), task_of(12, horizon, minutes=5), protocol=protocol)
    assert (len(split.training), len(split.validation), len(split.test)) == windows


@pytest.mark.parametrize(
    ("rows", "split", "cause"),
    [(10, "70/10/20", "only 10"), (60, "72/8/20", "validation part"), (96, "5d/1d/1d", "7 days")],
)
def test_too_few_rows_are_refused(rows, split, cause):
    with pytest.raises(InputError, match=cause):
        split_of(readings_of(np.ones(rows)), task_of(12, 12), split=split)


@pytest.mark.parametrize("seed", range(5))
def test_stretches_cover_each_window_once(seed):
    rng = np.random.default_rng(seed)
    issues, stretch = np.flatnonzero(rng.random(200) < 0.6), int(rng.integers(1, 10))
    covered = windows_of(stretch_starts(issues, stretch, int(rng.integers(stretch))), stretch)
    assert covered[np.isin(covered, issues)].tolist() == issues.tolist()


def test_thinning_keeps_every_hour_of_the_day():
    kept = thinned(np.arange(24 * 200), most=200)
    assert len(kept) <= 200
    assert len(set(kept % 24)) == 24


def test_calendar_is_local_across_a_clock_change_and_knows_regional_holidays():
    times = pd.date_range("2023-03-26 01:00", periods=2, freq="h", tz="Europe/Berlin")
    assert Calendar().rows(times)[:, MINUTE].tolist() == [60, 180]
    womens_day = pd.DatetimeIndex(["2023-03-08 12:00"])
    assert [Calendar(country).rows(womens_day)[0, HOLIDAY] for country in ("DE-BE", "DE", None)] == [1, 0, 0]
    with pytest.raises(InputError, match="ISO 3166"):
        Calendar("Atlantis").rows(womens_day)


def test_durations_become_steps():
    interval = task_of(minutes=15).interval
    assert TaskOptions.parse({"horizon": "24h", "history": "8"}).task(interval).horizon == 96
    with pytest.raises(InputError, match='horizon="30min"'):
        TaskOptions.parse({"horizon": "20min"}).task(interval)
