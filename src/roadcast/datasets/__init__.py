"""The standard public data sets, fetched from pinned addresses and made ready for `train`."""

from roadcast.datasets.cache import Ready, get
from roadcast.datasets.catalogue import DATASETS

__all__ = ["DATASETS", "Ready", "get"]
