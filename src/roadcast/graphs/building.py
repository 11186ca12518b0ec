"""One way from whatever the user has to a graph over the readings' sensors."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from roadcast.errors import InputError
from roadcast.graph import Graph
from roadcast.graphs.edge_list import find_edge_header, parse_edge_list
from roadcast.graphs.links import Links, check_fit, link_values, weigh_links
from roadcast.graphs.locations import Locations, inline_locations, parse_locations, read_locations
from roadcast.graphs.matching import SensorIndex, cells_of
from roadcast.graphs.matrix import Matrix, is_matrix, load_array, matrix_links, parse_matrix, without_margins
from roadcast.graphs.similarity import link_by_profile, link_correlated
from roadcast.graphs.spatial import link_nearby
from roadcast.options.graph import GraphOptions
from roadcast.options.reading import ReadOptions
from roadcast.readings import Readings
from roadcast.tables import read_cells

GivenGraph: TypeAlias = pd.DataFrame | Matrix | Graph
SensorsSource: TypeAlias = pd.DataFrame | Path | str | None
GraphSource: TypeAlias = GivenGraph | Path | str | None


@dataclass(frozen=True)
class BuiltGraph:
    """A graph, and notes on where it came from and what was assumed."""

    graph: Graph
    notes: tuple[str, ...]


def split_sources(
    sensors: SensorsSource, graph: GraphSource
) -> tuple[dict[str, Path | str], pd.DataFrame | None, GivenGraph | None]:
    """Those given as files, which are options, and then the sensors and the graph that were given as objects."""
    files = {name: given for name, given in (("sensors", sensors), ("graph", graph)) if isinstance(given, Path | str)}
    return files, None if isinstance(sensors, Path | str) else sensors, None if isinstance(graph, Path | str) else graph


def build_graph(
    training: Readings,
    options: GraphOptions,
    *,
    sensors: pd.DataFrame | None = None,
    graph: GivenGraph | None = None,
    inline: pd.DataFrame | None = None,
    seed: int = 0,
) -> BuiltGraph:
    """The graph over `training.sensors`, which must be cleaned and in the file's column order.

    `sensors` and `graph` stand in for the files of the same names in `options`. In a matrix, row i and column j hold
    the link from i to j; a `Graph` keeps its own convention. `inline` is the sensor table found in the readings.
    """
    index = SensorIndex(training.sensors)
    given = graph if graph is not None else options.graph
    encoding = options.encoding if isinstance(options, ReadOptions) else None
    locations = _locate(index, sensors if sensors is not None else options.sensors, inline, encoding)
    notes = list(locations.notes) if locations else []
    if locations is not None and not locations.placed.any():
        locations = None

    kind = options.graph_kind
    if kind == "none":
        weights, note = Graph.empty(index.sensors).weights, "No graph: the sensors have no links."
    elif kind == "dtw":
        weights, note = link_by_profile(training, options, seed)
    elif given is not None and kind in ("auto", "shuffled"):
        links = _given_links(given, index, options.graph_values, encoding)
        weights, note = weigh_links(links, options)
        notes += links.notes
    elif locations is not None and kind != "correlation":
        weights, note = link_nearby(locations, options)
    elif kind == "coordinates":
        raise InputError("A graph from coordinates was asked for, but no sensor has any.", "Give them with --sensors.")
    else:
        weights, note = link_correlated(training, options, seed)
    if kind == "shuffled":
        order = np.random.default_rng(seed).permutation(len(index))
        weights, note = sparse.csr_array(weights[order][:, order]), f"{note} Its sensors were then shuffled."

    weights.sort_indices()
    coordinates = locations.points if locations is not None and locations.in_degrees else None
    if coordinates is None and isinstance(given, Graph):
        coordinates = given.select(index.sensors).coordinates
    return BuiltGraph(Graph(index.sensors, weights, coordinates), (note, *notes))


def _locate(
    index: SensorIndex, sensors: pd.DataFrame | Path | None, inline: pd.DataFrame | None, encoding: str | None
) -> Locations | None:
    if sensors is None:
        return None if inline is None else inline_locations(inline, index)
    if isinstance(sensors, Path):
        locations = read_locations(sensors, index, encoding)
    else:
        locations = parse_locations([cells_of(sensors)], index, "the sensors table")
    if not locations.placed.any():
        raise InputError(
            f"{locations.place} has usable coordinates for none of the sensors in the readings.",
            hint="Give latitude and longitude in decimal degrees, or metres in columns named x and y.",
        )
    return locations


def _given_links(given: GivenGraph | Path, index: SensorIndex, meaning: str, encoding: str | None) -> Links:
    place = str(given) if isinstance(given, Path) else "'graph'"
    if isinstance(given, Graph):
        names = pd.Series(given.nodes, dtype="str")
        positions, edges = index.find(names), given.weights.tocoo()
        values = link_values(positions[edges.col], positions[edges.row], edges.data.astype(np.float64), len(index))
        return Links(values, False, "the one given", "it is a Graph", check_fit(names, index, place))
    if isinstance(given, Path):
        if given.suffix.lower() in (".pkl", ".pickle", ".pt", ".pth"):
            raise InputError(
                f"{given} is a pickle, which is never loaded because loading one can run code.",
                hint="Give the distances or coordinates that it was made from, or save its matrix as CSV or NPY.",
            )
        if given.suffix.lower() in (".npy", ".npz"):
            return matrix_links(load_array(given), index, place, meaning)
        cells = read_cells(given, encoding=encoding)
    elif isinstance(given, pd.DataFrame):
        cells = cells_of(given)
    else:
        return matrix_links(given if sparse.issparse(given) else np.asarray(given), index, place, meaning)
    if not (cells != "").any(axis=None):
        raise InputError(f"{place} is empty.", "Give an edge list or a matrix.")
    if find_edge_header(cells, index) is None and is_matrix(body := without_margins(cells), index):
        return parse_matrix(body, index, place, meaning)
    return parse_edge_list(cells, index, place, meaning)
