"""Forecast traffic on a road network with spatio-temporal graph networks."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from roadcast.api import train
    from roadcast.errors import InputError
    from roadcast.graph import Graph
    from roadcast.options.config import Config
    from roadcast.readings import Readings
    from roadcast.run import Backtest, Run, load
    from roadcast.simulation import simulate_city

# Names load on first use, so that `roadcast --help` does not wait for torch.
_HOMES = {
    "Backtest": "run",
    "Config": "options.config",
    "Graph": "graph",
    "InputError": "errors",
    "Readings": "readings",
    "Run": "run",
    "load": "run",
    "simulate_city": "simulation",
    "train": "api",
}
__all__ = ["Backtest", "Config", "Graph", "InputError", "Readings", "Run", "load", "simulate_city", "train"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'roadcast' has no attribute '{name}'")
    return getattr(importlib.import_module(f"roadcast.{_HOMES[name]}"), name)
