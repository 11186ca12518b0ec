"""Time and memory of `roadcast train` on real sensor locations with simulated 15-minute readings.

Each case is the real command in its own process, from reading the file to writing the report.
Run it with OMP_NUM_THREADS=1, so that processor time means the wait on one core.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sets import hardware, parser

import roadcast

START, STEPS_A_DAY = "2024-01-01", 96
# Sensors, days, options.
CASES = {
    "tenth": (860, 4, ["--model", "mixer", "--epochs", "1", "--split", "2d/1d/1d"]),
    "all": (8600, 4, ["--model", "mixer", "--epochs", "1", "--split", "2d/1d/1d"]),
    "month": (8600, 28, ["--model", "mixer", "--max-time", "15s"]),
    "year": (8600, 365, ["--model", "mixer", "--max-time", "15s", "--split", "362d/2d/1d"]),
    "stgcn": (8600, 28, ["--model", "stgcn", "--max-time", "10s", "--split", "26d/1d/1d"]),
    "tgcn": (8600, 28, ["--model", "tgcn", "--max-time", "10s", "--split", "26d/1d/1d"]),
}


def simulated_speeds(sensors, days, rng):
    """Rush hours of each sensor's own depth, a drift shared along the list of sensors, and 2% gaps."""
    times = pd.date_range(START, periods=days * STEPS_A_DAY, freq="15min", name="time")
    hours = (times.hour + times.minute / 60).to_numpy()
    rush = (np.exp(-((hours - 8) ** 2) / 2) + np.exp(-((hours - 17) ** 2) / 3)) * (times.day_of_week < 5)
    values = np.empty((len(sensors), len(times)), dtype=np.float32)
    for group in np.array_split(values, len(sensors) // 10):
        drift = lfilter([1], [1, -0.9], rng.normal(size=len(times)))
        speeds = 65 - rng.uniform(5, 35, (len(group), 1)) * rush + drift + rng.standard_normal(group.shape, np.float32)
        group[:] = np.where(rng.random(group.shape, np.float32) < 0.02, np.nan, speeds.clip(3).round(1))
    return pd.DataFrame(values.T, times, sensors, copy=False)


def run_case(name, places, folder):
    count, days, options = CASES[name]
    sensors = pd.read_csv(places, dtype=str)["ID"][:count]
    readings, run = folder / f"{count}-{days}.parquet", folder / name
    table = simulated_speeds(sensors, days, np.random.default_rng(0))
    table.to_parquet(readings, use_dictionary=False, compression=None)
    latest = table.iloc[-2 * STEPS_A_DAY :].copy()
    del table
    command = [sys.executable, "-m", "roadcast", "train", readings, "--sensors", places, "--out", run, *options]
    # The process that makes the readings is large, and a child of it would inherit that peak.
    measure = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
    measure += (
        "used = resource.getrusage(resource.RUSAGE_CHILDREN); print(used.ru_maxrss, used.ru_utime + used.ru_stime)"
    )
    peak, seconds = map(float, subprocess.check_output([sys.executable, "-c", measure, *command]).split())
    loaded, waits = roadcast.load(run), []
    for _ in range(3):
        started = time.process_time()
        loaded.forecast(latest)
        waits.append(time.process_time() - started)
    print(
        f"| {count:,} | {days} | `{' '.join(options)}` | {seconds:.0f} | "
        f"{peak / 2**20:.2f} | {np.median(waits):.2f} | {(run / 'report.html').stat().st_size / 1e6:.1f} |",
        flush=True,
    )


def main():
    arguments = parser(__doc__)
    arguments.add_argument("cases", nargs="*", default=list(CASES), help=f"Some of {', '.join(CASES)}.")
    options = arguments.parse_args()
    print(hardware())
    print("| Sensors | Days | Options | Whole command, CPU s | Peak GiB | A forecast, CPU s | Report, MB |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.cases:
            run_case(name, options.data / "largest-sensors/ca_meta.csv", Path(folder))


if __name__ == "__main__":
    main()
