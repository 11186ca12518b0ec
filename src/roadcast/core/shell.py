"""Commands that are printed for the user to paste."""

import re
import shlex
import sys
from collections.abc import Iterable


def command_line(words: Iterable[object], platform: str = sys.platform) -> str:
    """The words, quoted for the platform's shells."""
    texts = [str(word) for word in words]
    if platform != "win32":
        return shlex.join(texts)
    # cmd.exe keeps single quotes. Double ones serve PowerShell too, and no Windows path holds one.
    return " ".join(text if re.fullmatch(r"[\w.:/\\-]+", text) else f'"{text}"' for text in texts)
