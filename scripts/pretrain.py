"""Make the starting weights in src/roadcast/models/pretrained; docs/explanation/short-history.md explains them.

One mixer learns from many episodes. An episode is a network with profiles from its first few days, and windows from
the days after, which is how a run with a short history is used.
"""

import argparse
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import nn
from torch.func import functional_call

from roadcast.config.run import Config
from roadcast.config.training import TrainingOptions
from roadcast.datasets.simulation import STEPS, place_sensors
from roadcast.datasets.varied_cities import varied_city
from roadcast.engine.loop import TrainingProblem, train
from roadcast.models.forecaster import Setup
from roadcast.models.mixer.model import MixerConfig
from roadcast.models.pretrained.weights import FOLDER, STARTS, save_shared, shared_weights, zero_sensor_weights
from roadcast.models.profile.usual import UsualProfile
from roadcast.models.series import Series
from roadcast.prepare.dataset import prepare_dataset
from roadcast.runs.problem import forecasting_problem

OPTIONS = TrainingOptions(optimiser="muon", learning_rate=6e-3, schedule="linear", weight_decay=0.05, clip=1.0)
PROFILE_DAYS = (1, 2, 2, 3, 3, 4, 6)
LATER_DAYS = 5
EPISODES_A_STEP, SAMPLES_AN_EPISODE = 2, 1024
CITIES, REAL_SPEED_SHARE = 130, 0.1


@dataclass(frozen=True)
class Source:
    """A set, and the only days of it that may be used: nothing in the project is scored on them."""

    file: str
    first: str
    last: str
    country: str

    def read(self, data: Path) -> pd.DataFrame:
        return pd.read_parquet(data / self.file)[self.first : self.last]


UTAH_SPEEDS = Source("utah-i15/speed.parquet", "2019-08-05", "2019-08-13", "US-UT")
# Each with its number of episodes, and the intervals that it is binned to.
COUNTS = {
    Source("muenster-cars/counts.parquet", "2015-01-01", "2015-12-31", "DE-NW"): (20, ["1h"]),
    Source("auckland-walkers/counts.parquet", "2023-01-01", "2024-12-31", "NZ-AUK"): (24, ["1h"]),
    Source("berlin-cars/counts.parquet", "2023-04-01", "2023-12-31", "DE-BE"): (20, ["1h"]),
    Source("la-flows/flow.parquet", "2014-05-01", "2014-05-31", "US-CA"): (36, ["5min", "15min", "15min", "30min"]),
    Source("utah-i15/flow.parquet", "2019-08-05", "2019-08-13", "US-UT"): (10, ["5min", "15min"]),
}


class Episode:
    """`table` has at least a day more than `days`, from which the profiles come."""

    def __init__(self, table: pd.DataFrame, days: int, sensors: pd.DataFrame | None = None, **options: str) -> None:
        later = len(table.index.normalize().unique()) - days
        dataset = prepare_dataset(table, Config.parse(options | {"split": f"{days}d/{later}d/0"}), sensors)
        settings, split = MixerConfig(), dataset.split
        self.model = settings.build(Setup(dataset.task, dataset.graph))
        series = Series(dataset.readings, dataset.task, self.model.lookback)
        self.model.prepare(series.until(split.cuts.validation))
        self.model.finish()
        zero_sensor_weights(self.model)
        self.issues, self.windows = split.validation, round(SAMPLES_AN_EPISODE / len(dataset.graph))
        self.loss = forecasting_problem(self.model, (series, self.issues), None, settings.budget(), OPTIONS).objective
        for module in self.model.train().requires_grad_(False).modules():
            if isinstance(module, UsualProfile):
                module.eval()  # The windows lie after its days, so none needs to be held out.


def real_episode(table: pd.DataFrame, rng: np.random.Generator, **options: str) -> Episode:
    """From a random stretch with few gaps, and most of the sensors."""
    days, dates = int(rng.choice(PROFILE_DAYS)), table.index.normalize()
    while True:
        first = rng.choice(dates.unique()[: -days - 1])
        part = table[(dates >= first) & (dates < first + pd.Timedelta(days=days + LATER_DAYS))]
        part = part.loc[:, (part.notna().mean() > 0.9) & (rng.random(part.shape[1]) < 0.85)]
        if part.shape[1] >= 14:
            return Episode(part, days, **options)


def disguised(speeds: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """The same road as another: its days shuffled and shifted, its jams longer or deeper, its detectors smoother."""
    days = speeds.to_numpy().reshape(-1, STEPS, speeds.shape[1]).copy()
    working = np.flatnonzero(speeds.index[::STEPS].day_of_week < 5)
    days[working] = days[rng.permutation(working)]
    # The clock runs slowly through the daytime, and catches up at night.
    steps, noon = np.arange(STEPS), STEPS * rng.uniform(0.45, 0.6)
    clock = steps - rng.uniform(0, 0.4) * STEPS / (2 * np.pi) * np.sin(2 * np.pi * (steps - noon) / STEPS)
    rows = (np.arange(len(days))[:, None] * STEPS + clock + rng.normal(0, 8)).ravel()
    table = pd.DataFrame(days.reshape(speeds.shape)).ewm(alpha=rng.uniform(0.4, 1)).mean()
    table = table.transform(lambda column: np.interp(rows, column.index, column)).set_axis(speeds.index)
    top = table.quantile(0.85)
    shares = (table / top) ** (rng.uniform(0.8, 1.7) * rng.uniform(0.8, 1.2, len(top)))
    return (top * shares.clip(0.05, 1.15) * rng.lognormal(0, 0.003 * 10 ** rng.random(), table.shape)).rename(
        columns=str
    )


def speed_episodes(data: Path, rng: np.random.Generator) -> Iterator[Episode]:
    for seed in range(CITIES):
        days = int(rng.choice(PROFILE_DAYS))
        city, interval = varied_city(days + LATER_DAYS, seed), rng.choice(["5min", "15min"], p=[0.88, 0.12])
        # Half are linked by their coordinates, and half by their readings.
        yield Episode(city, days, place_sensors() if seed % 2 else None, quantity="speed", interval=str(interval))
    utah = UTAH_SPEEDS.read(data)
    for _ in range(round(CITIES * REAL_SPEED_SHARE)):
        yield real_episode(disguised(utah, rng), rng, quantity="speed", country=UTAH_SPEEDS.country)


def count_episodes(data: Path, rng: np.random.Generator) -> Iterator[Episode]:
    for source, (count, intervals) in COUNTS.items():
        table = source.read(data)
        for _ in range(count):
            # Thinning makes a quieter road, whose counts are noisier.
            share = min(1, 10 ** rng.uniform(-1, 1))
            thinned = table.fillna(0).clip(lower=0).astype(int).transform(rng.binomial, p=share).where(table.notna())
            interval = str(rng.choice(intervals))
            yield real_episode(thinned, rng, quantity="count", interval=interval, country=source.country)


class SharedLoss(nn.Module):
    """The loss of some episodes, when each is forecast with the same weights."""

    def __init__(self, episodes: list[Episode]) -> None:
        super().__init__()
        self.episodes, self.model = episodes, MixerConfig().build(episodes[0].model.setup)

    def forward(self, batch: list[tuple[Episode, np.ndarray]]) -> torch.Tensor:
        weights = {f"forecaster.{name}": each for name, each in shared_weights(self.model).items()}
        return torch.stack([functional_call(episode.loss, weights, (issues,)) for episode, issues in batch]).mean()

    def batches(self, rng: np.random.Generator, count: int) -> list[list[tuple[Episode, np.ndarray]]]:
        drawn = rng.choice(self.episodes, (count, EPISODES_A_STEP))
        return [[(each, rng.choice(each.issues, each.windows)) for each in step] for step in drawn]


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("start", choices=STARTS)
    arguments.add_argument("--data", type=Path, required=True, help="The folder of data sets; see docs/benchmarks.md.")
    arguments.add_argument("--steps", type=int, required=True)
    arguments.add_argument("--out", type=Path, default=FOLDER)
    given = arguments.parse_args()
    logging.disable(logging.WARNING)
    torch.manual_seed(0)
    make = {"speeds": speed_episodes, "counts": count_episodes}[given.start]
    loss = SharedLoss(list(make(given.data, np.random.default_rng(0))))
    print(f"{len(loss.episodes)} episodes after {time.process_time():.0f} s of CPU time", flush=True)
    history = train(TrainingProblem(loss, loss.batches, given.steps, given.steps), OPTIONS, torch.device("cpu"))
    save_shared(loss.model, given.out / f"{given.start}.safetensors")
    print(f"Losses {[round(point.loss, 4) for point in history.points]} after {time.process_time():.0f} s")


if __name__ == "__main__":
    main()
