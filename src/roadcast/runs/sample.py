"""Keeps a bounded part of the forecasts that are scored, for the diagnoses and the report."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from roadcast.control.outlook import USUAL
from roadcast.core.arrays import Arrays
from roadcast.core.forecast import Forecast
from roadcast.core.progress import with_progress
from roadcast.core.readings import Rows
from roadcast.core.sampling import thinned
from roadcast.evaluation.diagnoses import ForecastSample
from roadcast.evaluation.record import Record
from roadcast.evaluation.thresholds import Thresholds
from roadcast.models.conformal import Conformal
from roadcast.models.predict import batches_of
from roadcast.models.series import Series
from roadcast.report.arrays import Days, overview

_SAMPLED_VALUES = 200_000
_FEWEST_WINDOWS = 128


class SampleCollector:
    """The diagnoses judge the `model` that was trained. The report shows the `chosen` one, which forecasts."""

    def __init__(self, series: Series, issues: Rows, model: str, chosen: str) -> None:
        readings = series.readings
        self.readings, self.series, self.model, self.chosen = readings, series, model, chosen
        self.days = Days(readings, series.task, issues)
        self.sampled = thinned(issues, max(_FEWEST_WINDOWS, _SAMPLED_VALUES // len(readings.sensors)))
        self.steps = np.array([1, series.task.horizon])
        self.points: dict[str, list[NDArray[np.float32]]] = {model: [], USUAL: []}

    def add(self, name: str, issues: Rows, forecast: Forecast) -> None:
        """An `on_batch` for `evaluate`."""
        forecast = forecast.map(lambda part: part.cpu().numpy())
        if name == self.chosen:
            self.days.add(issues, forecast)
        if name in self.points:
            self.points[name].append(forecast.point[:, self.steps - 1][np.isin(issues, self.sampled)])

    def watch(self, forecasters: Mapping[str, Conformal]) -> None:
        """Make the forecasts that are needed, where no evaluation streams them all."""
        for name in {self.model, self.chosen, USUAL}:
            issues = np.union1d(self.sampled, self.days.issues) if name == self.chosen else self.sampled
            replay = forecasters[name].replay(self.series)
            for batch in with_progress("Forecasting for the report", batches_of(issues, self.series)):
                self.add(name, batch, replay(batch))

    def sample(self, thresholds: Thresholds) -> ForecastSample:
        truth = self.readings.target[self.sampled[:, None] + self.steps]
        return ForecastSample(
            forecast=np.concatenate(self.points[self.model]),
            usual=np.concatenate(self.points[USUAL]),
            truth=truth,
            last=self.readings.target[self.sampled],
            hours=self.readings.times_of(self.sampled + 1).hour.to_numpy(),
            peak=thresholds.congested(truth[:, 0]),
        )

    def report_arrays(self, record: Record) -> Arrays:
        return overview(self.readings) | self.days.arrays(record.evaluation.models[self.chosen].sensor_mae)
