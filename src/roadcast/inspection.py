"""How files were read, and how healthy their sensors and graph are. Nothing here needs torch."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from roadcast import report
from roadcast.errors import InputError, listed
from roadcast.graph import Graph
from roadcast.graphs import GraphHealth, assess_graph, build_graph
from roadcast.graphs.building import GivenGraph
from roadcast.health import Health, assess, fit_cleaner, sensors_to_drop
from roadcast.ingest import Source, read_readings, readings_table
from roadcast.options.base import format_duration
from roadcast.options.config import Config, load_config
from roadcast.readings import Readings
from roadcast.report.panel import Sections
from roadcast.task import Task

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


@dataclass(frozen=True, eq=False)
class Inspection:
    """Cleaned readings and their graph, as training would get them. Both were fitted on the first `training_rows`."""

    readings: Readings
    graph: Graph
    training_rows: int
    health: Health
    graph_health: GraphHealth
    reading_notes: tuple[str, ...]
    cleaning_notes: tuple[str, ...]
    graph_notes: tuple[str, ...]
    warnings: tuple[str, ...]

    def __repr__(self) -> str:
        parts = self.sections() | {"Warnings": list(self.warnings)}
        return "\n\n".join("\n  ".join([title, *lines]) for title, lines in parts.items() if lines)

    def table(self) -> pd.DataFrame:
        """The readings table: `time`, then a column a sensor, with nothing filled."""
        return readings_table(self.readings)

    def sections(self) -> dict[str, list[str]]:
        """Plain sentences under their headings, without the warnings."""
        readings = self.readings
        first, last, fitted = readings.times_of(np.array([0, len(readings) - 1, self.training_rows - 1]))
        target, *inputs = (
            f"{each.name} ({', '.join(filter(None, [each.kind or 'kind not known', each.unit]))})"
            for each in readings.quantities
        )
        summary = [
            f"Sensors: {len(readings.sensors):,} ({listed(readings.sensors, 5)}).",
            f"Steps: {len(readings):,} of {format_duration(readings.interval)}, from {first} to {last}.",
            f"To forecast: {target}." + (f" Further inputs: {listed(inputs)}." if inputs else ""),
        ]
        basis = "all the readings" if self.training_rows == len(readings) else f"the training part, up to {fitted}"
        return {
            "Readings": [*summary, *self.reading_notes],
            "Sensor health": [f"The cleaning rules come from {basis}.", *self.cleaning_notes, *self.health.lines()],
            "Graph": [*self.graph_notes, *self.graph_health.lines()],
        }

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON."""
        readings = self.readings
        return {
            "sensors": list(readings.sensors),
            "steps": len(readings),
            "interval": format_duration(readings.interval),
            "first": readings.start.isoformat(),
            "last": readings.times[-1].isoformat(),
            "quantities": [asdict(quantity) for quantity in readings.quantities],
            "training_steps": self.training_rows,
            "notes": [*self.reading_notes, *self.cleaning_notes, *self.graph_notes],
            "warnings": list(self.warnings),
            "health": self.health.to_dict(),
            "graph": self.graph_health.to_dict(),
        }

    def figures(self) -> dict[str, "Figure"]:
        """The map, the links and the gaps as Plotly figures, by name."""
        return report.plotly_figures(self._panels())

    def plot(self, path: Path | str) -> None:
        """Write the figures and findings as one HTML file."""
        report.write_page(report.inspection_page(self._panels(), self.sections(), self.warnings), Path(path))

    def _panels(self) -> Sections:
        missing, is_speed = self.health.sensors["missing"].to_numpy(), self.readings.quantities[0].kind == "speed"
        return report.data_sections(self.graph, report.overview(self.readings), missing, is_speed)


def inspect(
    readings: Source,
    *,
    sensors: pd.DataFrame | Path | str | None = None,
    graph: GivenGraph | Path | str | None = None,
    config: Config | Path | str | None = None,
    **options: Any,
) -> Inspection:
    """Read, clean and link readings as `train` would with the same arguments, and judge the result."""
    if "out" in options:
        raise InputError("inspect writes nothing itself.", "Save the result's table(), or call its plot(path).")
    if isinstance(sensors, Path | str):
        options["sensors"], sensors = sensors, None
    if isinstance(graph, Path | str):
        options["graph"], graph = graph, None
    config = load_config(config, options).with_protocol()
    ingested = read_readings(readings, config)
    raw = ingested.readings
    share = _training_rows(raw, config)
    rows = share or len(raw)
    cleaner = fit_cleaner(raw.rows(0, rows), config)
    cleaned, cleaning_notes = cleaner.apply(raw)
    training = cleaned.rows(0, rows)
    built = build_graph(training, config, sensors=sensors, graph=graph, inline=ingested.sensor_table, seed=config.seed)
    road_graph = built.graph

    if dropped := sensors_to_drop(training, config):
        kept = [sensor for sensor in raw.sensors if sensor not in dropped]
        if not kept:
            raise InputError("Every sensor would be dropped.", "Raise --max-missing or --max-outage.")
        raw, cleaned, road_graph = raw.select(kept), cleaned.select(kept), road_graph.select(kept)
        cleaner = fit_cleaner(raw.rows(0, rows), config)
        names = listed(f"{name} ({why})" for name, why in dropped.items())
        cleaning_notes += (f"Dropped {len(dropped)} sensors: {names}.",)

    health, graph_health = assess(raw, cleaner, training_rows=rows), assess_graph(road_graph, cleaned.rows(0, rows))
    too_short = () if share else ("The readings are too short to train on with this --history, --horizon and --split.",)
    return Inspection(
        readings=cleaned,
        graph=road_graph,
        training_rows=rows,
        health=health,
        graph_health=graph_health,
        reading_notes=ingested.notes,
        cleaning_notes=cleaning_notes,
        graph_notes=built.notes,
        warnings=(*too_short, *health.warnings, *graph_health.warnings),
    )


def _training_rows(readings: Readings, config: Config) -> int | None:
    """Where `data.split`, which needs torch, ends the training part. None if a part could hold no window."""
    task, active = Task.from_options(config, readings.interval.to_pytimedelta()), readings.active_rows()
    _, day_starts = np.unique(readings.times_of(active).tz_localize(None).normalize(), return_index=True)
    protocol = None if "split" in config.given() else config.protocol
    split = f"{max(len(day_starts) - 10, 1)}d/5d/5d" if protocol == "stgcn" else config.split
    sizes = np.cumsum([float(part.removesuffix("d")) for part in split.split("/")])
    if "d" not in split:
        ends = np.floor(sizes / sizes[-1] * len(active) + 1e-6).astype(int)
    elif sizes[-1] <= len(day_starts):
        ends = np.append(day_starts, len(active))[sizes.astype(int)]
    else:
        return None
    if ends[0] < task.history + task.horizon or ends[1] - ends[0] < task.horizon:
        return None
    if protocol == "dcrnn":
        return task.history + round(0.7 * (len(readings) - task.history - task.horizon + 1))
    return int(active[ends[0]])
