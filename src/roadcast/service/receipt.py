"""The answer to a post of readings."""

from collections.abc import Mapping
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from roadcast.core.errors import listed
from roadcast.service.batch import Batch

Outcomes = Mapping[str, NDArray[np.bool_]]  # Which rows were accepted, held, future or expired.


class Receipt(BaseModel, frozen=True):
    """What became of a batch. The `accepted` and the `held` readings are on disk."""

    accepted: int
    held: int = Field(description="Dated far ahead of the rest: unused until the clock gets there.")
    future: int = Field(description="Dated after the wall clock, and dropped.")
    expired: int = Field(description="Older than what is kept, and dropped.")
    missing: int = Field(description="Nulls and error codes. Each withdraws an earlier value.")
    unknown_sensors: list[str]
    clock: str | None
    notes: list[str]

    @classmethod
    def of(cls, batch: Batch, outcomes: Outcomes, clock: str | None) -> Self:
        has_value = ~np.isnan(batch.rows["value"])
        numbers = {outcome: batch.numbers[mask & has_value] for outcome, mask in outcomes.items()}
        notes = [
            f"{cls.model_fields[outcome].description} Rows: {listed(rows.tolist())}."
            for outcome, rows in numbers.items()
            if outcome != "accepted" and len(rows)
        ]
        counts = {outcome: len(rows) for outcome, rows in numbers.items()} | {"missing": batch.missing}
        return cls(**counts, unknown_sensors=batch.unknown_sensors, clock=clock, notes=[*notes, *batch.notes])

    @property
    def counts(self) -> dict[str, int]:
        """The readings of each outcome."""
        return {name: value for name, value in self if isinstance(value, int)}
