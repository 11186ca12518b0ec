"""Makes a virtual environment, installs roadcast into it and runs a program there, on any system.

An old Python can run this file, because the variable PYTHON may name a newer one for the environment.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"


def install(extras="", folder=VENV, pins=()):
    """The variable TORCH may hold pip's arguments for a particular torch. `pins` are further requirements."""
    if not folder.exists():
        _create(folder)
    python = python_in(folder)
    if not Path(python).exists():
        sys.exit(f"{folder} has no Python that works. Remove that folder, and repeat the command.")
    print(f"Installing roadcast into {folder}. The first time takes a few minutes.", file=sys.stderr)
    pip_install = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    torch = os.environ.get("TORCH", "").split()
    _run(pip_install + torch if torch else [python, str(ROOT / "scripts" / "cpu_torch.py"), *pins])
    _run([*pip_install, "--editable", f".[{extras}]" if extras else ".", *pins])


def python_in(folder):
    return str(folder / "Scripts" / "python.exe" if sys.platform == "win32" else folder / "bin" / "python")


def run_module(arguments, folder=VENV):
    """Never returns. The module gets Ctrl+C, and its exit status is the script's."""
    command = [python_in(folder), "-P", "-m", *arguments]
    if sys.platform != "win32":
        os.execv(command[0], command)
    signal.signal(signal.SIGINT, lambda *_: None)  # Windows has no exec, and sends the signal to both processes.
    sys.exit(subprocess.call(command))


def run_tests(arguments, folder=VENV):
    os.chdir(ROOT)
    os.environ["OMP_NUM_THREADS"] = "1"  # The tests' tensors are tiny, so a process for each core beats threads.
    if sys.platform == "win32":
        os.environ["PYTHONUTF8"] = "1"  # The tests write their files without naming an encoding.
    in_parallel = ["--numprocesses", "auto", "--maxprocesses", "4", "--dist", "worksteal"]
    run_module(["pytest", "-q", *in_parallel, *arguments], folder)


def _create(folder):
    python = os.environ.get("PYTHON") or sys.executable
    project = (ROOT / "pyproject.toml").read_text(encoding="utf-8")
    major, minor = re.search(r'requires-python = ">=(\d+)\.(\d+)', project).groups()
    refusal = f"roadcast needs Python {major}.{minor} or later. Set the variable PYTHON to the path of one."
    _run([python, "-c", f"import sys; sys.exit({refusal!r} if sys.version_info < ({major}, {minor}) else 0)"])
    try:
        _run([python, "-m", "venv", str(folder)])
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)  # The next try would take half an environment for a whole one.
        raise


def _run(command):
    """A command that fails has said why, so the script just ends with it."""
    try:
        status = subprocess.call(command, cwd=str(ROOT))
    except OSError as error:
        sys.exit(f"{command[0]} cannot be run: {error.strerror}.")
    except KeyboardInterrupt:
        sys.exit(130)
    if status:
        sys.exit(status)
