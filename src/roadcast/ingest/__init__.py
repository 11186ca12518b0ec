"""Detector files, as agencies export them, to readings on a regular grid."""

from roadcast.ingest.read import Ingested, read_readings, readings_table
from roadcast.ingest.recipe import Recipe
from roadcast.ingest.sources import Source
from roadcast.ingest.zones import parse_time

__all__ = ["Ingested", "Recipe", "Source", "parse_time", "read_readings", "readings_table"]
