"""Runs the accuracy benchmarks, and rewrites their tables in docs/benchmarks.md.

Each training takes one thread. Results are kept in --results, so several copies of this script can share the work,
and an interrupted one carries on. Delete that folder to measure afresh.
"""

import hashlib
import json
import re
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from sets import load_set, parser

from roadcast.fitting.fit import fit
from roadcast.models.catalogue import BASELINES, MODELS

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
SEEDS = (0, 1, 2)
TABLE_BUDGET = "15s"
PEMS, LOS, LOS_3 = "pemsd7-34d", "los-loop-12", "los-loop-3"
HEADLINE = {PEMS: SEEDS, LOS: SEEDS, "metr-la-29": SEEDS, "sz-taxi-40": [0], "scats": [0], "berlin": [0]}
INGREDIENTS = {
    "Nothing": {},
    "The final pass": {"final_pass": False},
    "All neighbours": {"model": {"neighbours": 0}},
    "The road graph": {"graph_kind": "none"},
    "The usual profile": {"model": {"profile": False}},
    "Earlier hours and yesterday": {"model": {"earlier": False}},
    "Simulated outages": {"model": {"outages": 0}},
    "Averaging, for a falling rate": {"averaging": 0, "schedule": "linear"},
    "Muon, for Adam": {"optimiser": "adam", "learning_rate": 3e-3},
}


class Results:
    """Trains on demand, and remembers. A result is None while another process works on it, or with --tables-only."""

    def __init__(self, data, folder, trains):
        self.data, self.folder, self.trains = data, folder, trains
        folder.mkdir(parents=True, exist_ok=True)

    def __call__(self, name, outage=False, **options):
        key = json.dumps([name, outage, options], sort_keys=True)
        path = self.folder / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.json"
        if self.trains and not path.exists():
            path.touch()
            try:
                path.write_text(json.dumps({"job": key, **self._measure(name, outage, options)}))
            except BaseException:
                path.unlink()
                raise
        return json.loads(path.read_text() or "null") if path.exists() else None

    def _measure(self, name, outage, options):
        print(name, options, flush=True)
        dataset, config = load_set(self.data, name, **options)
        started = time.process_time()
        run = fit(dataset, config)
        result = {"seconds": time.process_time() - started, **run.record.model_dump(mode="json")}
        return result | {"outage": outage_scores(run, dataset, config.seed)} if outage else result


def outage_scores(run, dataset, seed):
    """A fifth of the sensors are blank throughout the test days, and are scored against what they really read."""
    readings, test = dataset.readings, run.record.test
    dead = np.random.default_rng(seed).permutation(len(readings.sensors)) < round(len(readings.sensors) / 5)
    values = readings.values.copy()
    values[dataset.split.cuts.test :, dead] = np.nan
    tables = [run.backtest(each, test.first, test.last).table for each in (readings, replace(readings, values=values))]
    whole = tables[0][tables[0].issued.isin(tables[1].issued)].reset_index(drop=True)
    errors = [(table.forecast - whole.actual).abs() for table in (whole, tables[1])]
    is_dead = whole.sensor.isin(np.array(readings.sensors)[dead])
    average = replace(run, record=run.record.model_copy(update={"chosen": "historical-average"}))
    usual = average.backtest(readings, test.first, test.last).table
    usual = usual[usual.issued.isin(tables[1].issued)].reset_index(drop=True)
    covered = whole.actual.between(tables[1].lower, tables[1].upper)
    return {
        "others": errors[1][~is_dead].mean().item() / errors[0][~is_dead].mean().item() - 1,
        "dead": 1 - errors[1][is_dead].mean().item() / (usual.forecast - usual.actual).abs()[is_dead].mean().item(),
        "coverage": covered[is_dead & whole.actual.notna()].mean().item(),
    }


def mean_of(results, pick, form=".3f"):
    return format(np.mean([pick(result) for result in results]), form)


def scores(result, model=None):
    return result["test"]["models"][model or result["model"]]


def at_steps(results, model=None, form=".3f"):
    """MAE at steps 3, 6 and the last."""
    return " / ".join(
        mean_of(results, lambda r, s=step: scores(r, model)["steps"][s]["mae"], form) for step in (2, 5, -1)
    )


def pooled(results, model=None, form=".3f"):
    return " / ".join(
        mean_of(results, lambda r, n=name: scores(r, model)["pooled"][n], form) for name in ("mae", "rmse")
    )


def finished(results):
    return [result for result in results if result]


def mixer_runs(results):
    runs = {
        name: finished([results(name, outage=True, model="mixer", seed=seed) for seed in seeds])
        for name, seeds in HEADLINE.items()
    }
    return {name: each for name, each in runs.items() if each}


def default_table(results):
    yield ["Set", "Seeds", "MAE at steps 3 / 6 / last", "Pooled MAE / RMSE", "Best baseline, pooled MAE", "CPU s"]
    for name, runs in mixer_runs(results).items():
        best = min(BASELINES, key=lambda baseline: scores(runs[0], baseline)["pooled"]["mae"])
        rival = f"{best}, {scores(runs[0], best)['pooled']['mae']:.3f}"
        yield [name, len(runs), at_steps(runs), pooled(runs), rival, mean_of(runs, lambda r: r["seconds"], ".0f")]


def ranges_table(results):
    yield [
        "Set",
        "Covered",
        "In congestion",
        "At its onset",
        "Others' MAE in an outage",
        "Dead sensors against their average",
        "Dead sensors covered",
    ]
    for name, runs in mixer_runs(results).items():
        covered = [
            mean_of(runs, lambda r, p=part: scores(r)[p]["coverage"], ".1%")
            for part in ("pooled", "congestion", "onset")
        ]
        outage = [("others", 1, "+.1%"), ("dead", -1, "+.1%"), ("coverage", 1, ".1%")]
        yield [
            name,
            *covered,
            *(mean_of(runs, lambda r, k=key, s=sign: s * r["outage"][k], form) for key, sign, form in outage),
        ]


def papers_table(results):
    yield ["Model", "Set", "Seeds", "Score", "CPU s"]
    for model, name, seeds, options in [
        ("stgcn", PEMS, [0], {}),
        ("tgcn", LOS_3, [0], {}),
        ("stid", PEMS, SEEDS, {}),
    ]:
        if runs := finished([results(name, model=model, seed=seed, **options) for seed in seeds]):
            score = f"MAE {at_steps(runs)}" if name == PEMS else f"MAE / RMSE {pooled(runs)}"
            yield [model, name, len(runs), score, mean_of(runs, lambda r: r["seconds"], ".0f")]


def ingredients_table(results):
    yield ["Taken away", "MAE at steps 3 / 6 / 9", "Pooled, against the whole"]
    whole = None
    for label, changes in INGREDIENTS.items():
        model = {"name": "mixer", "members": 1, **changes.get("model", {})}
        if run := results(PEMS, **changes | {"model": model, "epochs": 2, "split": "19d/5d/5d"}):
            error = scores(run)["pooled"]["mae"]
            whole = whole or error
            yield [label, at_steps([run]), f"{error / whole - 1:+.1%}"]


def models_table(results):
    yield ["Model", "PeMSD7-34d, MAE at 15 / 30 / 45 min", "Los-loop, MAE / RMSE pooled to 15 min"]
    for model in (name for name in MODELS if not name.startswith(("stgcn-", "tgcn-"))):  # Presets are left out.
        pems, los = (results(name, model=model, max_time=TABLE_BUDGET, final_pass=False) for name in (PEMS, LOS_3))
        if pems and los:
            yield [model, at_steps([pems], form=".2f"), pooled([los], form=".2f")]


TABLES = {
    "papers": papers_table,
    "default": default_table,
    "ranges": ranges_table,
    "ingredients": ingredients_table,
    "models": models_table,
}


def markdown(rows):
    lines = [f"| {' | '.join(map(str, row))} |" for row in rows]
    return "\n".join([lines[0], "|" + "---|" * len(rows[0]), *lines[1:]])


def main():
    arguments = parser(__doc__)
    arguments.add_argument("tables", nargs="*", default=list(TABLES), help=f"Some of {', '.join(TABLES)}.")
    arguments.add_argument("--results", type=Path, default=Path("runs/benchmarks"))
    arguments.add_argument("--tables-only", action="store_true", help="Train nothing; write what is finished.")
    options = arguments.parse_args()
    torch.set_num_threads(1)
    results = Results(options.data, options.results, trains=not options.tables_only)
    for name in options.tables:
        table = markdown(list(TABLES[name](results)))
        print(table)
        between = rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)"
        PAGE.write_text(re.sub(between, lambda _, text=table: f"{text}\n", PAGE.read_text(), count=1, flags=re.DOTALL))


if __name__ == "__main__":
    main()
