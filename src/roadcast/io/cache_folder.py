"""Where files are kept that can always be made again."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder(chosen: Path | str | None = None) -> Path:
    return Path(chosen or os.environ.get("ROADCAST_CACHE") or user_cache_path("roadcast")).expanduser().absolute()
