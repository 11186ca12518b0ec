"""Progress of long loops, as a line in the log now and then. A short loop says nothing."""

import logging
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

log = logging.getLogger(__name__)
_SECONDS_APART = 10
Item = TypeVar("Item")


def with_progress(work: str, items: Iterable[Item]) -> Iterator[Item]:
    """The `items`, which are listed first. They should be light, such as slices, and cost about the same each."""
    listed = list(items)
    started = logged = time.monotonic()
    for done, item in enumerate(listed):
        if done and (now := time.monotonic()) - logged >= _SECONDS_APART:
            left = (now - started) * (len(listed) - done) / done
            log.info("%s: %.0f%%, about %.0f s left.", work, 100 * done / len(listed), left)
            logged = now
        yield item
