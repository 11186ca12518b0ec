"""A model and its ranges must be chosen on days like those that it will meet: working days, and rest days."""

from dataclasses import replace

import numpy as np

from roadcast.core.calendar import DAY, day_kind
from roadcast.core.readings import Readings
from roadcast.core.task import Task
from roadcast.prepare.split import Cuts

_NAMES = ("working days", "weekends or holidays")
_DAYS_LEFT_TO_TRAIN = 2


def lacking_kinds(readings: Readings, cuts: Cuts) -> list[int]:
    """The kinds of day of which the readings have half a day, and the validation part next to nothing."""
    active = readings.active_rows()
    calendar = readings.calendar_of(active)
    kinds, day_steps = day_kind(calendar).clip(max=1), np.bincount(calendar[:, DAY] - calendar[0, DAY]).max()
    own = (active >= cuts.validation) & (active < cuts.test)
    found = np.bincount(kinds[own | np.isin(active, cuts.lent)], minlength=2)
    exists = np.bincount(kinds, minlength=2) >= day_steps / 2
    return np.flatnonzero(exists & (found < min(day_steps, own.sum()) / 2)).tolist()


def with_every_kind_of_day(readings: Readings, cuts: Cuts, task: Task) -> Cuts:
    """If validation lacks a kind of day, training lends it the last full one, provided that it can spare one."""
    active = readings.rows(0, cuts.validation).active_rows()
    calendar = readings.calendar_of(active)
    _, firsts, steps = np.unique(calendar[:, DAY], return_index=True, return_counts=True)
    for kind in lacking_kinds(readings, cuts):
        full = np.flatnonzero((day_kind(calendar[firsts]).clip(max=1) == kind) & (steps >= 0.75 * steps.max()))
        if len(full) > _DAYS_LEFT_TO_TRAIN and steps[day := full[-1]] >= 2 * task.horizon:
            return replace(cuts, lent=range(active[firsts[day]], active[firsts[day] + steps[day] - 1] + 1))
    return cuts


def describe_lack(kinds: list[int]) -> str:
    return (
        f"The validation days hold no {' and no '.join(_NAMES[kind] for kind in kinds)}, so the ranges may not suit "
        "such days, and the model is used even if a baseline did better there. Bring more days, or change --split."
    )
