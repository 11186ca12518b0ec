"""Memory and time of `roadcast train` on a five-minute archive in monthly Parquet files, through the store on disk.

The sensors' places are real and their speeds simulated, with gaps, error codes and stuck values. A year of 8,600
sensors needs about 15 GB of free disk in wide files, and 30 GB in long ones.
"""

import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from sets import hardware, parser
from versions import measure

STEPS_A_DAY = 288


def simulated_speeds(times, depths, rng):
    """`[sensor, step]`: rush hours of each sensor's own depth, 2% gaps, a few error codes, and some stuck days."""
    hours = (times.hour + times.minute / 60).to_numpy(np.float32)
    rush = (np.exp(-((hours - 8) ** 2) / 2) + np.exp(-((hours - 17) ** 2) / 3)) * (times.day_of_week < 5)
    speeds = (62 + 6 * rng.random((len(depths), len(times)), np.float32) - depths[:, None] * rush).round(1)
    for share, value in ((0.02, np.nan), (0.0002, 255)):
        speeds.ravel()[rng.integers(speeds.size, size=int(share * speeds.size))] = value
    for sensor in rng.integers(len(depths), size=len(depths) // 20):
        first = rng.integers(len(times))
        speeds[sensor, first : first + STEPS_A_DAY] = speeds[sensor, first]
    return speeds


def write_archive(folder, sensors, months, layout):
    """Gives the number of readings."""
    rng, steps = np.random.default_rng(0), 0
    depths = rng.uniform(5, 35, len(sensors)).astype(np.float32)
    folder.mkdir()
    for month in pd.period_range("2023-01", periods=months, freq="M"):
        times = pd.date_range(month.start_time, periods=month.days_in_month * STEPS_A_DAY, freq="5min")
        speeds, steps = simulated_speeds(times, depths, rng), steps + len(times)
        if layout == "wide":
            columns = {"time": times, **dict(zip(sensors, speeds, strict=True))}
        else:
            codes = np.tile(np.arange(len(sensors), dtype=np.int32), len(times))
            ids = pa.DictionaryArray.from_arrays(codes, sensors)
            columns = {"time": times.repeat(len(sensors)), "sensor": ids, "speed": speeds.T.ravel()}
        options = {"use_dictionary": ["time", "sensor"], "store_schema": False}  # The ids are read back as plain text.
        pyarrow.parquet.write_table(pa.table(columns), folder / f"{month}.parquet", **options)
    return steps * len(sensors)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--sensors", type=int, default=8600)
    arguments.add_argument("--months", type=int, default=12)
    arguments.add_argument("--layout", choices=["wide", "long"], default="wide")
    arguments.add_argument("--split", help="In place of the default split.")
    arguments.add_argument("commands", nargs="*", default=["inspect", "inspect", "train"], help="Run in this order.")
    options = arguments.parse_args()
    places = options.data / "largest-sensors/ca_meta.csv"
    sensors = pd.read_csv(places, dtype=str)["ID"][: options.sensors].tolist()
    print(hardware())
    print("| Files | Readings | Command | Store | CPU s | Anonymous GiB | Store, GB |\n|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        files, cache, run = (Path(name) / part for part in ("files", "cache", "run"))
        os.environ["ROADCAST_CACHE"] = str(cache)
        count = write_archive(files, sensors, options.months, options.layout)
        for command in options.commands:
            more = ["--out", run, "--overwrite", "--max-time", "15s"] if command == "train" else []
            more += ["--split", options.split] if options.split else []
            store = "reused" if cache.exists() else "made"
            cost = measure(command, files, "--sensors", places, *more)
            size = sum(file.stat().st_size for file in cache.rglob("*.npy"))
            print(
                f"| {options.months} {options.layout} | {count:,} | `{command}` | {store} | {cost.cpu_seconds:.0f} "
                f"| {cost.anonymous_gib:.2f} | {size / 1e9:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
