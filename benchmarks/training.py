"""The default `roadcast train` on PeMSD7-34d under STGCN's protocol, beside the released version's."""

import json
import tempfile
from pathlib import Path

import numpy as np
from sets import SETS, hardware, parser
from versions import PRESENT, RELEASED, measure, source_of


def run(data, source, seed):
    """CPU seconds of the whole command, and the test MAE at 15, 30 and 45 minutes."""
    readings, options = SETS["pemsd7-34d"]
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "run"
        given = ["--sensors", data / options["sensors"], "--protocol", options["protocol"], "--seed", seed]
        cost = measure("train", data / readings, *given, "--out", out, source=source)
        steps = json.loads((out / "run.json").read_text())["test"]["models"]["mixer"]["steps"]
    return cost.cpu_seconds, *(steps[step]["mae"] for step in (2, 5, 8))


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=1)
    options = arguments.parse_args()
    print(hardware())
    print("| Code | Whole command, CPU s | MAE at 15 / 30 / 45 min |\n|---|---|---|")
    with source_of() as released:
        for name, source in [("Present", PRESENT), (f"Released ({RELEASED})", released)]:
            seconds, *errors = np.mean([run(options.data, source, seed) for seed in range(options.seeds)], axis=0)
            print(f"| {name} | {seconds:.0f} | {' / '.join(f'{error:.3f}' for error in errors)} |", flush=True)


if __name__ == "__main__":
    main()
