"""From a user's files to all that training needs. Whatever is fitted here sees the training rows alone."""

import hashlib
import logging
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from roadcast.data.calendar import calendar_of
from roadcast.data.split import Split, cut_parts, split_windows
from roadcast.errors import InputError, listed
from roadcast.graph import Graph
from roadcast.graphs import assess_graph, build_graph
from roadcast.health import Cleaner, assess, fit_cleaner, sensors_to_drop
from roadcast.ingest import Ingested, Recipe
from roadcast.options.config import Config
from roadcast.readings import Readings
from roadcast.task import Task

log = logging.getLogger(__name__)

GraphSource = pd.DataFrame | np.ndarray | sparse.sparray | Graph


@dataclass(frozen=True, eq=False)
class Dataset:
    """Cleaned readings with their graph and split. `notes` say what was inferred and changed."""

    readings: Readings
    recipe: Recipe
    cleaner: Cleaner
    graph: Graph
    task: Task
    split: Split
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    @cached_property
    def sha256(self) -> str:
        """Of the readings with their ids and times."""
        readings = self.readings
        digest = hashlib.sha256(repr((readings.sensors, readings.start.isoformat(), readings.interval.value)).encode())
        for first in range(0, len(readings), 1024):
            digest.update(np.nan_to_num(readings.values[first : first + 1024], nan=-1).tobytes())
        return digest.hexdigest()


def prepare_dataset(
    ingested: Ingested, config: Config, sensors: pd.DataFrame | None = None, graph: GraphSource | None = None
) -> Dataset:
    """`sensors` and `graph` stand in for the files that the config may name."""
    config, raw = config.with_protocol(), ingested.readings
    task = Task.from_options(config, raw.interval.to_pytimedelta())
    calendar_of(raw.times[:1], task.country)  # An unknown country is refused before any long work.
    cuts = cut_parts(raw, task, config)
    split_windows(raw, cuts, task, config.protocol)  # So are too few rows.
    cleaner = fit_cleaner(raw.rows(0, cuts.validation), config)
    readings, cleaning_notes = cleaner.apply(raw)
    training = readings.rows(0, cuts.validation)
    built = build_graph(training, config, sensors=sensors, graph=graph, inline=ingested.sensor_table, seed=config.seed)
    notes, road_graph = [*ingested.notes, *cleaning_notes, *built.notes], built.graph

    if dropped := sensors_to_drop(training, config):
        kept = [sensor for sensor in raw.sensors if sensor not in dropped]
        if not kept:
            raise InputError("Every sensor would be dropped.", "Raise --max-missing or --max-outage.")
        raw, readings, road_graph = raw.select(kept), readings.select(kept), road_graph.select(kept)
        cleaner = fit_cleaner(raw.rows(0, cuts.validation), config)
        notes.append(f"Dropped {len(dropped)} sensors: {listed(f'{name} ({why})' for name, why in dropped.items())}.")

    warnings = [
        *assess(raw.rows(0, cuts.validation), cleaner).warnings,
        *assess_graph(road_graph, readings.rows(0, cuts.validation)).warnings,
    ]
    split = split_windows(readings, cuts, task, config.protocol)
    for note in notes:
        log.info("%s", note)
    for warning in warnings:
        log.warning("%s", warning)
    return Dataset(readings, ingested.recipe, cleaner, road_graph, task, split, tuple(notes), tuple(warnings))
