"""Building the road graph from coordinates, an edge list, a matrix or the readings, and judging its health."""

from roadcast.graphs.assessment import GraphHealth, assess_graph
from roadcast.graphs.building import BuiltGraph, GivenGraph, GraphSource, SensorsSource, build_graph, split_sources

__all__ = [
    "BuiltGraph",
    "GivenGraph",
    "GraphHealth",
    "GraphSource",
    "SensorsSource",
    "assess_graph",
    "build_graph",
    "split_sources",
]
