"""What is to be forecast, in steps."""

from datetime import timedelta

from pydantic import BaseModel

from roadcast.errors import InputError
from roadcast.options.base import Duration, format_duration, parse_duration
from roadcast.options.task import TaskOptions

MAX_STEPS = 2016  # A week of five-minute readings.


class Task(BaseModel, frozen=True):
    """Forecast `horizon` steps of `interval` from the last `history`, with ranges that cover the share `level`."""

    interval: Duration
    history: int
    horizon: int
    level: float = 0.9
    country: str | None = None

    @classmethod
    def from_options(cls, options: TaskOptions, interval: timedelta) -> "Task":
        return cls(
            interval=interval,
            history=_steps("history", options.history, interval),
            horizon=_steps("horizon", options.horizon, interval),
            level=options.level,
            country=options.country,
        )

    def steps_in(self, duration: timedelta) -> int:
        """The nearest whole number of steps, and at least one."""
        return max(1, round(duration / self.interval))

    def lead(self, step: int) -> str:
        """How far ahead forecast step `step` (from 1) lies, such as `15min`."""
        return format_duration(step * self.interval)


def _steps(option: str, span: int | str, interval: timedelta) -> int:
    steps = span if isinstance(span, int) else parse_duration(span) / interval
    if steps != int(steps):
        raise InputError(
            f"--{option} {span} is not a whole number of the readings' {format_duration(interval)} steps.",
            hint=f"Use --{option} {format_duration((int(steps) + 1) * interval)}, or give a number of steps.",
        )
    if steps > MAX_STEPS:
        raise InputError(
            f"--{option} {span} is {int(steps):,} steps, and the limit is {MAX_STEPS:,}.",
            hint="Shorten it, or bin the readings with a longer --interval.",
        )
    return int(steps)
