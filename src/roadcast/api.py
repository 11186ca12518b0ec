"""The verbs that the command line is a thin layer over."""

import hashlib
import json
import logging
from pathlib import Path
from typing import Any

import pandas as pd

from roadcast.errors import InputError
from roadcast.fitting.dataset import Dataset, prepare_dataset
from roadcast.fitting.fit import fit
from roadcast.fitting.refresh import refresh_config, seen_period
from roadcast.folder import MANIFEST, check_destination, checkpoint_path
from roadcast.graphs import GivenGraph
from roadcast.ingest import Source, read_readings
from roadcast.models.catalogue import model_config, model_name
from roadcast.options.config import Config, load_config
from roadcast.run import Run, load
from roadcast.training.checkpoint import Checkpoint
from roadcast.training.device import Team, choose_device, is_leader
from roadcast.training.loop import Diverged, Observer

log = logging.getLogger(__name__)


def train(
    readings: Source,
    *,
    sensors: pd.DataFrame | Path | str | None = None,
    graph: GivenGraph | Path | str | None = None,
    config: Config | Path | str | None = None,
    observer: Observer | None = None,
    **options: Any,
) -> Run:
    """Train a model, and score it beside the baselines.

    `readings` is a table, or paths. `options` are those of `roadcast train`, such as `model="stgcn"`, `horizon="1h"`
    or `out="runs/city"`; they override `config`, and a misspelt one is an error. `model` may be a dict of settings.
    """
    if isinstance(sensors, Path | str):
        options["sensors"], sensors = sensors, None
    if isinstance(graph, Path | str):
        options["graph"], graph = graph, None
    config = load_config(config, options)
    earlier = load(config.from_run) if config.from_run else None
    if earlier:
        config = refresh_config(config, earlier)
    model_config(config.model)  # Mistakes are reported before the readings are read.
    device = choose_device(config.device)
    if config.out is None and config.resume:
        raise InputError("There is nothing to resume from without --out.", "Name the interrupted run's folder.")
    if config.out:
        check_destination(config.out, config.overwrite or config.resume)

    ingested = read_readings(readings, config, earlier.record.recipe if earlier else None)
    if earlier and graph is None and sensors is None and not (config.graph or config.sensors):
        graph = earlier.graph.select(ingested.readings.sensors)
    dataset = prepare_dataset(ingested, config, sensors, graph, seen_period(earlier) if earlier else None)
    if config.out is None:
        return fit(dataset, config, None, observer, earlier)

    checkpoint = Checkpoint(checkpoint_path(config.out), _fingerprint(dataset, config))
    if config.resume and not config.overwrite and (config.out / MANIFEST).exists() and not checkpoint.path.exists():
        return _finished_run(config.out, dataset, config)
    checkpoint.claim(config.resume, config.overwrite)
    Team.join(device).wait()  # No process may write before all have looked at the folder.
    try:
        run = fit(dataset, config, checkpoint, observer, earlier)
    except Diverged:
        checkpoint.discard()  # Resuming would only diverge again.
        raise
    if is_leader():
        run.save(config.out, config.overwrite or config.resume)
        checkpoint.discard()
    return run


def _finished_run(folder: Path, dataset: Dataset, config: Config) -> Run:
    """`--resume` after the very job has finished changes nothing."""
    run = load(folder)
    stored = run.record.options | {"data": run.record.data_sha256, "model": [run.record.model, run.record.settings]}
    model = [model_name(config.model), model_config(config.model).model_dump(mode="json")]
    wanted = config.recorded() | {"data": dataset.sha256, "model": model}
    if different := [name for name, value in wanted.items() if name != "device" and stored.get(name) != value]:
        raise InputError(
            f"{folder} holds a finished run that differs in its {', '.join(different)}, so there is nothing to resume.",
            hint="Choose another --out, or add --overwrite.",
        )
    log.warning("%s is already finished, so nothing is trained.", folder)
    return run


def _fingerprint(dataset: Dataset, config: Config) -> str:
    """What a checkpoint must share with the command that resumes it. Only the device may change."""
    options = {name: value for name, value in config.recorded().items() if name != "device"}
    digest = hashlib.sha256(json.dumps([dataset.sha256, options], sort_keys=True).encode())
    for array in dataset.graph.arrays().values():
        digest.update(array.tobytes())
    return digest.hexdigest()
