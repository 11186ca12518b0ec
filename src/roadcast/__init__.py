"""Forecast traffic on a road network with spatio-temporal graph networks."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from roadcast.api import train
    from roadcast.errors import InputError
    from roadcast.export import export_onnx
    from roadcast.graph import Graph
    from roadcast.inspection import inspect
    from roadcast.options.config import Config
    from roadcast.readings import Readings
    from roadcast.run import Backtest, Run, load
    from roadcast.simulation import simulate_city
    from roadcast.studies import ablate, compare, tune

# Names load on first use, so that `roadcast --help` does not wait for torch.
_HOMES = {
    "Backtest": "run",
    "Config": "options.config",
    "Graph": "graph",
    "InputError": "errors",
    "Readings": "readings",
    "Run": "run",
    "ablate": "studies",
    "compare": "studies",
    "export_onnx": "export",
    "inspect": "inspection",
    "load": "run",
    "simulate_city": "simulation",
    "train": "api",
    "tune": "studies",
}
__all__ = [
    "Backtest",
    "Config",
    "Graph",
    "InputError",
    "Readings",
    "Run",
    "ablate",
    "compare",
    "export_onnx",
    "inspect",
    "load",
    "simulate_city",
    "train",
    "tune",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'roadcast' has no attribute '{name}'")
    return getattr(importlib.import_module(f"roadcast.{_HOMES[name]}"), name)
