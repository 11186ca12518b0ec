"""Recognise actions on a graph of joints, with the layers and the training loop that forecast traffic."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from roadcast.actions.api import train
    from roadcast.actions.run import ActionRun, load

# Names load on first use, so that `roadcast --help` does not wait for torch.
_HOMES = {"ActionRun": "run", "load": "run", "train": "api"}
__all__ = ["ActionRun", "load", "train"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'roadcast.actions' has no attribute '{name}'")
    return getattr(importlib.import_module(f"roadcast.actions.{_HOMES[name]}"), name)
