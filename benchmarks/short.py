"""Two days of readings, and then five days of forecasts an hour ahead. docs/benchmarks-in-use.md has the results."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sets import SETS, hardware, parser

import roadcast
from roadcast.models.forecaster import Setup
from roadcast.models.predict import predict
from roadcast.models.registry import model_config
from roadcast.models.series import Series

FIRST_DAYS = {"pemsd7-34d": "2012-06-07", "metr-la-29": "2012-06-04"}
TRAINING_DAYS, SCORED_DAYS = 2, 5
CELL = ["issued", "sensor"]


def command(source, *arguments):
    """Run roadcast's command line, from another `source` folder if there is one."""
    environment = os.environ | ({"PYTHONPATH": str(source)} if source else {})
    line = [sys.executable, "-m", "roadcast", *map(str, arguments)]
    if (done := subprocess.run(line, env=environment, capture_output=True, text=True)).returncode:
        sys.exit(done.stderr)


def write_readings(data, name, folder):
    """Returns the first day that is scored. Days without readings are not counted."""
    table = pd.read_csv(data / SETS[name][0], index_col=0, parse_dates=True)[FIRST_DAYS[name] :].replace(0, np.nan)
    days = table.dropna(how="all").index.normalize().unique()
    for file, count in {"training": TRAINING_DAYS, "all": TRAINING_DAYS + SCORED_DAYS}.items():
        table[: str(days[count - 1].date())].to_parquet(folder / f"{file}.parquet")
    return days[TRAINING_DAYS].date()


def forecasts(data, name, folder, released):
    """Each rival's label, and its backtest."""
    first = write_readings(data, name, folder)
    training = [folder / "training.parquet", "--sensors", data / SETS[name][1]["sensors"], "--split", "85/15/0"]
    rivals = {"Default": ("run", None, [], []), "Default, `--frozen`": ("run", None, [], ["--frozen"])}
    rivals["`--no-pretrained`"] = ("plain", None, ["--no-pretrained"], [])
    if released:
        rivals["The earlier release's default"] = ("released", released, [], [])
    for label, (run, source, to_train, to_score) in rivals.items():
        if not (folder / run).exists():
            command(source, "train", *training, "--out", folder / run, *to_train)
        out = folder / "backtest.parquet"
        command(source, "backtest", folder / run, folder / "all.parquet", "--from", first, "--out", out, *to_score)
        table = pd.read_parquet(out, columns=[*CELL, "time", "forecast", "lower", "upper", "actual"])
        yield label, table.astype({"sensor": "category"}).dropna()


def drawn_cells(table, count):
    """Pairs of an issue time and a sensor, each with a reading to be scored on."""
    cells = table[CELL].drop_duplicates()
    return cells.sample(min(count, len(cells)), random_state=0).sort_values(CELL)


def chronos_errors(folder, cells):
    """The sum and the count of the absolute errors in each cell. Silenced sensors cost no forecast."""
    run = roadcast.load(folder / "run")
    readings, model = run.read(folder / "all.parquet"), model_config({"name": "chronos"})
    forecaster = model.build(Setup(run.record.task, run.graph))
    series, rows = Series(readings, run.record.task, forecaster.lookback), []
    forecaster.prepare(Series(run.read(folder / "training.parquet"), run.record.task))
    for issued, sensor in cells.itertuples(index=False):
        issue, node = np.array([readings.times.get_loc(issued)]), readings.sensors.index(sensor)
        point = predict(forecaster, series, issue, torch.arange(len(run.graph)) != node).point
        errors = (point.clamp(min=0) - series.targets(issue)).abs()[0, :, node]
        rows.append((float(errors.nansum()), int(errors.isfinite().sum())))
    return pd.DataFrame(rows, pd.MultiIndex.from_frame(cells), ["sum", "count"])


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--released", type=Path, help="The src folder of an earlier release, to score it too.")
    arguments.add_argument("--chronos", type=int, default=0, help="On how many forecasts to score Chronos-2.")
    given = arguments.parse_args()
    print(hardware(), "\n\n| Set | Model | MAE | 90% cover | MAE on the sample |\n|---|---|---|---|---|")
    for name in FIRST_DAYS:
        with tempfile.TemporaryDirectory() as place:
            folder, cells, sampled = Path(place), None, {}
            for label, table in forecasts(given.data, name, folder, given.released):
                cells = drawn_cells(table, given.chronos or 400) if cells is None else cells
                table["error"] = (table.forecast - table.actual).abs()
                own = sampled[label] = table.merge(cells).groupby(CELL, observed=True).error.agg(["sum", "count"])
                figures = table.error.mean(), table.actual.between(table.lower, table.upper).mean()
                on_sample = own["sum"].sum() / own["count"].sum()
                print(f"| {name} | {label} | {figures[0]:.3f} | {figures[1]:.1%} | {on_sample:.2f} |", flush=True)
            if given.chronos:
                own = chronos_errors(folder, cells)
                spread = (own["sum"] - sampled["Default"]["sum"]).sem() / own["count"].mean()
                print(f"| {name} | Chronos-2 | | | {own['sum'].sum() / own['count'].sum():.2f} ± {spread:.2f} |")


if __name__ == "__main__":
    main()
