import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"


@pytest.fixture(autouse=True)
def scripts(monkeypatch):
    """They import one another, as they can when they are run."""
    monkeypatch.syspath_prepend(SCRIPTS)
    yield SCRIPTS
    for name in ("environment", "cpu_torch"):
        sys.modules.pop(name, None)
