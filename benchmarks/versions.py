"""Whole commands under the present code or an earlier commit's, and a key that stands for the present code."""

import hashlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
PRESENT = ROOT / "src"
RELEASED = "cd323f7"
_SAMPLING_SECONDS = 0.05


def code_version():
    """A digest of the package's code and starting weights, committed or not."""
    digest = hashlib.sha256()
    for path in sorted([*PRESENT.rglob("*.py"), *PRESENT.rglob("*.safetensors")]):
        digest.update(path.relative_to(PRESENT).as_posix().encode() + path.read_bytes())
    return digest.hexdigest()[:12]


@contextmanager
def source_of(commit=RELEASED):
    """That commit's `src` folder, for `measure`."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit, "src"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        yield Path(folder) / "src"


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float
    seconds: float
    resident_gib: float
    anonymous_gib: float  # Without mapped files, which the system can drop when it needs the room.


def measure(*arguments, source=PRESENT):
    """Run `roadcast ARGUMENTS` on one thread. Memory is sampled twenty times a second. It needs Linux."""
    environment = os.environ | {"PYTHONPATH": str(source), "OMP_NUM_THREADS": "1"}
    command, started = [sys.executable, "-m", "roadcast", *map(str, arguments)], time.monotonic()
    process = psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    samples, ended = [(0, 0)], threading.Event()

    def sample():
        with suppress(psutil.NoSuchProcess):
            while not ended.wait(_SAMPLING_SECONDS):
                memory = process.memory_info()
                samples.append((memory.rss, memory.rss - memory.shared))

    threading.Thread(target=sample).start()
    _, status, used = os.wait4(process.pid, 0)
    ended.set()
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    resident, anonymous = (max(column) / 2**30 for column in zip(*samples, strict=True))
    return Cost(used.ru_utime + used.ru_stime, time.monotonic() - started, resident, anonymous)
