from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """Real public data, which is not part of the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data sets are not beside this checkout")
    return folder


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """No test writes to the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROADCAST_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
