"""The one error that users are meant to see."""

import difflib
import importlib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType

from roadcast.core.spelling import spelled


class InputError(ValueError):
    """Anything the user can fix. `problem` gives the place and the cause, and `hint` says what to do.

    An option in them is a flag on the command line, and a keyword in Python.
    """

    def __init__(self, problem: str, hint: str = "") -> None:
        self.problem, self.hint = spelled(problem), spelled(hint)
        super().__init__(f"{self.problem} {self.hint}".strip())


def listed(names: Iterable[object], most: int = 8) -> str:
    """Names for a message, cut short when there are many. One that could be taken for a flag is quoted."""
    texts = [f"'{text}'" if re.match(r"(?!')(.*[ (])?--[a-z]", text) else text for text in map(str, names)]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def suggestion(name: str, known: Iterable[str]) -> str:
    """The hint for a name that is not among the known ones."""
    choices = list(known)
    close = difflib.get_close_matches(name, choices, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"The choices are {listed(choices, most=60)}."


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Around imports of optional dependencies, to say what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs the package '{error.name}', which is not installed.",
            hint=f"Install roadcast's '{extra}' extra: pip install \".[{extra}]\" in the roadcast folder.",
        ) from error


def import_extra(module: str, extra: str) -> ModuleType:
    with needing_extra(extra):
        return importlib.import_module(module)
