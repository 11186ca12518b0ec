"""Statistics of `[time, sensor]` readings that stay quick on a year of a large network."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from roadcast.core.calendar import DAY, day_slot
from roadcast.core.readings import Readings
from roadcast.core.sampling import blocks

_SAMPLE_ROWS = 8_064  # Four weeks of 5-minute steps.
_SAMPLE_WEEKS = 8
ONE_DAY = pd.Timedelta(days=1)


def steps_in(duration: pd.Timedelta, interval: pd.Timedelta) -> int:
    """How many steps it takes to cover a duration."""
    return int(np.ceil(duration / interval))


def sample_rows(readings: Readings) -> NDArray[np.int64]:
    """The rows that have readings or, if they are many, a few whole weeks spread evenly over them."""
    active = readings.active_rows()
    week = steps_in(7 * ONE_DAY, readings.interval)
    weeks = int(np.clip(_SAMPLE_ROWS // week, 2, _SAMPLE_WEEKS))
    if len(active) <= weeks * week:
        return active
    firsts = np.linspace(0, len(active) - week, weeks).astype(np.int64)
    return active[(firsts[:, None] + np.arange(week)).ravel()]


def runs(mask: NDArray[np.bool_]) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
    """The column, first row and length of each unbroken run of True down the columns."""
    padded = np.zeros((mask.shape[1], len(mask) + 2), dtype=bool)
    padded[:, 1:-1] = mask.T
    edges = np.flatnonzero(padded[:, 1:] != padded[:, :-1])
    columns, firsts = np.divmod(edges[::2], len(mask) + 1)
    return columns, firsts, edges[1::2] - edges[::2]


def positive_quantiles(values: NDArray[np.float32], *shares: float) -> NDArray[np.float32]:
    """`[share, column]` quantiles of the values above zero, NaN where there is none. `nanquantile` is far slower."""
    if not len(values):
        return np.full((len(shares), values.shape[1]), np.nan, dtype=np.float32)
    ordered = np.ascontiguousarray(np.where(values > 0, values, np.inf).T)
    ordered.sort(axis=1)
    last = np.isfinite(ordered).sum(axis=1) - 1
    picked = ordered[np.arange(len(ordered)), np.outer(shares, last.clip(min=0)).astype(np.int64)]
    return np.where(last >= 0, picked, np.nan).astype(np.float32)


def slot_sums(values: NDArray[np.float32 | np.bool_], slots: NDArray[np.int64], count: int) -> NDArray[np.float32]:
    """`[slot, column]` sums over each slot's rows."""
    member = sparse.csr_array(
        (np.ones(len(slots), dtype=np.float32), (slots, np.arange(len(slots)))), shape=(count, len(slots))
    )
    return np.asarray(member @ values.astype(np.float32, copy=False))


def slot_means(values: NDArray[np.float32], slots: NDArray[np.int64], count: int) -> NDArray[np.float32]:
    """`[slot, column]` means of the observed values in each slot's rows, NaN where there is none."""
    seen = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return slot_sums(np.where(seen, values, 0), slots, count) / slot_sums(seen, slots, count)


def departures(readings: Readings, rows: NDArray[np.int64], columns: NDArray[np.int64]) -> NDArray[np.float32]:
    """`[sensor, row]` departures from the daily profile, of length 1, so that a dot product is a correlation.

    Gaps are 0, which shrinks a correlation that rests on few shared readings. A sensor that never departs is all 0.
    """
    calendar = readings.calendar_of(rows)
    slots = 1 + day_slot(calendar, 15)
    days = pd.Series(calendar[:, DAY]).groupby(slots).transform("nunique").to_numpy()
    slots[days < 2] = 0  # One day is no profile: such rows are measured from their plain mean.
    result = np.zeros((len(columns), len(rows)), dtype=np.float32)
    for block in blocks(len(columns) if len(rows) else 0, len(rows)):
        values = readings.target[np.ix_(rows, columns[block])]
        away = values - slot_means(values, slots, 193)[slots]
        seen = ~np.isnan(away)
        away = np.where(seen, away, 0)
        spread = np.sqrt(np.square(away).sum(axis=0) / seen.sum(axis=0, dtype=np.float32).clip(min=1))
        spread[spread <= 1e-4 * np.fmax.reduce(values, axis=0)] = 0  # Only rounding is left.
        away = away.clip(-5 * spread, 5 * spread)  # One spike must not decide a correlation.
        result[block] = (away / np.linalg.norm(away, axis=0).clip(min=1e-30)).T
    return result
