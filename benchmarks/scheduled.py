"""What a scheduled `forecast` and `update` cost on a folder with a file for each five minutes, beside one file.

The run has seen all but the last hour: through an earlier `forecast`, an `update`, or its training. Each command is
then timed with another hour of files for each repeat. The readings are made up and the mixer is barely trained,
as neither changes the time taken.

    python benchmarks/scheduled.py [--days 7] [--count 207] [--repeats 3] [--seen-by update] [--no-released]
"""

import argparse
import json
import os
import shutil
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from versions import PRESENT, measure, source_of

DAY, HOUR = 288, 12
EARLIER = 7 * DAY


def made_up_speeds(count, steps):
    """Two rush hours a day, a drift that persists, and noise."""
    rng = np.random.default_rng(0)
    rush = np.sin(2 * np.pi * np.arange(steps) / DAY)[:, None] ** 8
    drift = pd.DataFrame(rng.normal(0, 20, (steps, count))).ewm(span=40).mean().to_numpy()
    speeds = (100 - rush * rng.uniform(0, 60, count) + drift + rng.normal(0, 1, (steps, count))).clip(5).round(1)
    times = pd.date_range("2025-03-03", periods=steps, freq="5min", name="time")
    return pd.DataFrame(speeds, times, [f"s{n}" for n in range(count)])


def deliver(folder, speeds):
    folder.mkdir(exist_ok=True)
    for time, row in speeds.iterrows():
        lines = (f"{time},{sensor},{speed}\n" for sensor, speed in row.items())
        (folder / f"{time:%Y%m%d-%H%M}.csv").write_text("time,sensor,speed\n" + "".join(lines))


def train(readings, run, source=PRESENT):
    """The mixer is put into use even if so short a training loses to a baseline, whose forecasts cost less."""
    cost = measure("train", readings, "--max-time", "2s", "--quantity", "speed", "--out", run, source=source)
    record = run / "run.json"
    record.write_text(json.dumps(json.loads(record.read_bytes()) | {"chosen": "mixer"}))
    return cost


def hourly(command, run, folder, hours, source=PRESENT):
    """CPU seconds on the folder, and on one file that holds the last day."""
    seconds = []
    for new, last_day in hours:
        deliver(folder, new)
        last_day.to_csv(one := folder.with_name("one.csv"))
        twin = shutil.copytree(run, run.with_name("twin"), dirs_exist_ok=True)
        out = ("--out", folder.with_name("forecast.csv")) * (command == "forecast")
        pair = (run, folder), (twin, one)
        seconds.append([measure(command, *each, *out, source=source).cpu_seconds for each in pair])
    for time in (time for new, _ in hours for time in new.index):
        (folder / f"{time:%Y%m%d-%H%M}.csv").unlink()
    return [median(column) for column in zip(*seconds, strict=True)]


def report(code, seen_by, command, seconds, first=None):
    print(f"| {code} | {seen_by} | `{command}` | {seconds[0]:.1f} | {seconds[1]:.1f} | ", end="")
    print(f"{seconds[0] / seconds[1]:.1f} | {f'{first.cpu_seconds:.0f}' if first else ''} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--days", type=int, default=7)
    parser.add_argument("--count", type=int, default=207)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seen-by", nargs="+", default=["forecast", "update", "train"])
    parser.add_argument("--no-released", action="store_true")
    arguments = parser.parse_args()
    seen = EARLIER + arguments.days * DAY - HOUR
    speeds = made_up_speeds(arguments.count, seen + arguments.repeats * HOUR)
    ends = range(seen + HOUR, len(speeds) + 1, HOUR)
    hours = [(speeds[end - HOUR : end], speeds[end - DAY : end]) for end in ends]
    with tempfile.TemporaryDirectory() as scratch:
        folder, earlier, trained = (Path(scratch) / name for name in ("feed", "earlier.csv", "trained"))
        speeds[:EARLIER].to_csv(earlier)
        deliver(folder, speeds[EARLIER:seen])
        train(earlier, trained)
        print("| Code | Seen by | Command | The folder | One file | Ratio | Seeing the folder |\n" + "|---" * 7 + "|")
        for seen_by in arguments.seen_by:
            os.environ["ROADCAST_CACHE"] = str(Path(scratch) / f"cache-{seen_by}")
            run = Path(scratch) / seen_by
            if seen_by == "train":
                first = train(folder, run)
            else:
                first = measure(seen_by, shutil.copytree(trained, run), folder)
            report("Present", f"`{seen_by}`", "forecast", hourly("forecast", run, folder, hours), first)
            if seen_by == "update":
                report("Present", "`update`", "update", hourly("update", run, folder, hours))
        if not arguments.no_released:
            with source_of() as released:
                train(earlier, run := Path(scratch) / "released", released)
                report("Released", "", "forecast", hourly("forecast", run, folder, hours[:1], released))


if __name__ == "__main__":
    main()
