"""Starting a short job quickly."""

import gc
import importlib
import sys

_RUNS = "roadcast.runs.loading"


def import_runs() -> None:
    """Torch and pandas make many objects that last, and Python would search them for garbage again and again."""
    if _RUNS not in sys.modules:
        gc.disable()
        importlib.import_module(_RUNS)
        gc.freeze()
        gc.enable()
