"""Messages are written with flags, such as `--max-age 15min`. In Python they read `max_age="15min"`."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

_KEYWORDS = {"from": "first", "to": "last", "set": "model"}
_SWITCHES = {"overwrite", "resume", "whole_span"}
_CHOICES = "count|speed|rate|mph|cpu|mse|inverse|distances|day-first|month-first|samples|y"

_QUOTED = r"""(?<!\w)(?:'[^\n]*?'|"[^\n]*?")(?!\w)|`[^\n]*?`"""
_END = r"(?=[.,;:)]*(?:\s|$))"
_VALUE = rf"""{_QUOTED}|(?:{_CHOICES}|[\dA-Z]\S*?|\w+=\w+){_END}|\S+(?= is | cannot )"""
_IN_A_FILE_NAME = r"(?<=.)--\S+ \S+(?:\.[a-z]{2,7}\b|[/\\]\S+\.\w)"
_OPTION = re.compile(rf"{_QUOTED}|{_IN_A_FILE_NAME}|(?<![^\s(])--(?P<flag>[a-z][a-z-]*){_END}(?: (?P<value>{_VALUE}))?")

_is_command_line = False


@contextmanager
def on_command_line() -> Iterator[None]:
    """Around a command, whose messages keep their flags. It holds in every thread, for the service's sake."""
    global _is_command_line
    before, _is_command_line = _is_command_line, True
    try:
        yield
    finally:
        _is_command_line = before


def spelled(message: str) -> str:
    """The message with its options as the caller writes them. Quoted text and file names are the user's, and stay."""
    return message if _is_command_line else _OPTION.sub(_as_keyword, message)


def spelled_name(keyword: str) -> str:
    """The bare name of an option or a setting."""
    return keyword.replace("_", "-") if _is_command_line else keyword


def _as_keyword(found: re.Match[str]) -> str:
    if not (flag := found["flag"]):
        return found[0]
    keyword, value = _KEYWORDS.get(flag, flag.replace("-", "_")), found["value"] or ""
    if keyword in _SWITCHES:
        return f"{keyword}=True {value}".rstrip()
    if flag == "set" and value:
        setting, _, given = value.partition("=")
        return f'model={{"{setting}": {given or "..."}}}'
    is_text = value and not re.fullmatch(rf"[\d.]+|{_QUOTED}", value)
    return f'{keyword}="{value}"' if is_text else f"{keyword}={value}"


class SpellingHandler(logging.Handler):
    """Respells the package's log on its way to the user's handlers. A logger's filter would miss its children."""

    def emit(self, record: logging.LogRecord) -> None:
        if (text := spelled(record.getMessage())) != record.getMessage():
            record.msg, record.args = text, ()
        # Python prints a warning by itself only if it met no handler, and it has now met this one.
        logger, fallback = logging.getLogger("roadcast"), logging.lastResort
        is_alone = logger.handlers == [self] and not (logger.propagate and logging.root.handlers)
        if is_alone and fallback and record.levelno >= fallback.level:
            fallback.handle(record)
