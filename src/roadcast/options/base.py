"""What all groups of options share. The package imports neither torch nor pandas, so that `--help` is quick."""

import re
import tomllib
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer, ValidationError

from roadcast.errors import InputError, suggestion

_SECONDS = {"d": 86_400, "h": 3_600, "min": 60, "s": 1}
_SPELLINGS = {"d": "d|days?", "h": "h|hrs?|hours?", "min": "m|mins?|minutes?", "s": "s|secs?|seconds?"}


def parse_duration(value: object) -> timedelta:
    """Read `90s`, `5min`, `1.5h` or `2d`."""
    duration = value if isinstance(value, timedelta) else None
    for unit, spellings in _SPELLINGS.items():
        if found := re.fullmatch(rf"(\d{{1,6}}(?:\.\d+)?)\s*(?:{spellings})", str(value).strip().lower()):
            duration = timedelta(seconds=float(found[1]) * _SECONDS[unit])
    if duration is None or duration <= timedelta(0):
        raise ValueError("a duration is a positive number and a unit (s, min, h or d), such as 5min")
    return duration


def format_duration(duration: timedelta) -> str:
    """The shortest text that `parse_duration` reads back."""
    seconds = duration.total_seconds()
    unit = next((unit for unit, size in _SECONDS.items() if seconds % size == 0), "s")
    return f"{seconds / _SECONDS[unit]:.10g}{unit}"


Duration = Annotated[timedelta, BeforeValidator(parse_duration), PlainSerializer(format_duration, when_used="json")]
# One name or several: an option that may be repeated.
Names = Annotated[
    tuple[str, ...], BeforeValidator(lambda v: tuple(map(str, v)) if isinstance(v, list | tuple) else (str(v),))
]


class Options(BaseModel):
    """A frozen group of options. A field is at once a command-line option, a TOML key and a Python keyword."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, given: Mapping[str, Any], place: str = "") -> Self:
        """Validate what a user wrote; `place` names where, for the error."""
        where = f"{place}: " if place else ""
        try:
            return cls.model_validate({key.replace("-", "_"): value for key, value in given.items()})
        except ValidationError as error:
            first = error.errors()[0]
            name = str(first["loc"][0]) if first["loc"] else ""
            if first["type"] == "extra_forbidden":
                raise InputError(
                    f"{where}'{name}' is not a known option.", suggestion(name, cls.model_fields)
                ) from None
            cause = first["msg"].removeprefix("Value error, ").rstrip(".")
            subject = f"{name.replace('_', '-')} cannot be {first['input']!r}: " if name else ""
            raise InputError(f"{where}{subject}{cause}.") from None

    @classmethod
    def from_toml(cls, path: Path) -> Self:
        """The options in a file. Paths in it are relative to it."""
        try:
            table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.", "Check the path given to --config.") from None
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            hint = 'Save it as UTF-8, with text in "quotes".'
            raise InputError(f"{path} is not valid TOML: {error}.", hint) from None
        options = cls.parse(table, place=str(path))
        return options.model_copy(update={name: path.parent / file for name, file in options if isinstance(file, Path)})

    def given(self) -> dict[str, Any]:
        """The options that were set, as plain data that `parse` takes."""
        return self.model_dump(mode="json", exclude_unset=True, exclude_none=True)
