"""Options for building the road graph."""

from pathlib import Path

from pydantic import Field

from roadcast.options.base import Options


class GraphOptions(Options):
    """Where the graph comes from, and how it is weighted and cut."""

    sensors: Path | None = Field(default=None, description="A file of sensor ids with coordinates.")
    graph: Path | None = Field(default=None, description="An edge list or a matrix, of weights or of distances.")
