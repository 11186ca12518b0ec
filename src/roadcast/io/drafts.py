"""Files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tenacity import retry, retry_if_exception, stop_after_attempt, wait_fixed

from roadcast.core.errors import InputError

CLOSE_IT = "Close any program that has it open, such as Excel"


def is_held_open(error: BaseException) -> bool:
    """Windows denies access (5) to a file that a program has open, and to its folder, or names the conflict (32)."""
    return getattr(error, "winerror", None) in (5, 32)


@retry(retry=retry_if_exception(is_held_open), wait=wait_fixed(0.2), stop=stop_after_attempt(10), reraise=True)
def move(source: Path, target: Path) -> None:
    """Rename, over any file at `target`. A reader or a virus scanner is given two seconds to let go."""
    source.replace(target)


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """A place to write, which replaces `path` if the block succeeds and is removed if not."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        yield draft
        move(draft, path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def output_draft(path: Path, hint: str = "Choose another place.") -> Iterator[Path]:
    """As `draft_of`, with a failure of the disk told in the user's terms."""
    try:
        with draft_of(path) as draft:
            yield draft
    except OSError as error:
        hint = f"{CLOSE_IT}, and repeat the command." if is_held_open(error) else hint
        raise InputError(f"{path} cannot be written: {error.strerror}.", hint) from error
