"""Runs the tutorial's commands in an empty folder, and writes their output into the page. It takes about two minutes.

Only standard output is shown, in the block after `<!-- output: N lines -->`.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

PAGE = Path(__file__).with_name("tutorial.md")
_STEP = re.compile(
    r"```sh\nroadcast (?!serve)(?P<command>.*)\n```\n"
    r"(?:\n<!-- output: (?P<most>\d+) lines -->\n```text\n(?P<shown>(?s:.*?))```)?"
)


def with_output(page, folder):
    def run(step):
        command = [sys.executable, "-m", "roadcast", *shlex.split(step["command"])]
        terminal = os.environ | {"COLUMNS": "110", "PYTHONUTF8": "1"}
        output = subprocess.check_output(command, cwd=folder, env=terminal, encoding="utf-8")
        if not step["most"]:
            return step[0]
        lines, most = [line.rstrip() for line in output.strip("\n").splitlines()], int(step["most"])
        shown = lines[:most] + ["..."] * (len(lines) > most)
        return page[step.start() : step.start("shown")] + "\n".join([*shown, "```"])

    return _STEP.sub(run, page)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        PAGE.write_text(with_output(PAGE.read_text(encoding="utf-8"), folder), encoding="utf-8")
