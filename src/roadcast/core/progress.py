"""Progress of long loops, as a line in the log now and then. A short loop says nothing."""

import ctypes
import logging
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

log = logging.getLogger(__name__)
_SECONDS_APART, _SECONDS_BETWEEN_TRIMS = 10, 3
Item = TypeVar("Item")


def with_progress(work: str, items: Iterable[Item]) -> Iterator[Item]:
    """The `items`, which are listed first. They should be light, such as slices, and cost about the same each."""
    listed = list(items)
    started = logged = trimmed = time.monotonic()
    for done, item in enumerate(listed):
        if done and (now := time.monotonic()) - logged >= _SECONDS_APART:
            left = (now - started) * (len(listed) - done) / done
            log.info("%s: %.0f%%, about %.0f s left.", work, 100 * done / len(listed), left)
            logged = now
        if time.monotonic() - trimmed >= _SECONDS_BETWEEN_TRIMS:
            _trim_heap()
            trimmed = time.monotonic()
        yield item


def _trim_heap() -> None:
    """glibc keeps the freed memory between a loop's small results, which in a long loop comes to gigabytes."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
