"""On Linux without a GPU, installs torch's CPU build into the running environment.

The build that pip would pick there brings several gigabytes of CUDA. If no CPU build is at hand, pip still picks it.
The arguments are requirements, of which those for torch must hold as well as the project's own.
"""

import ast
import os
import re
import subprocess
import sys
import tomllib
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from environment import ROOT

CPU_INDEX = ["--torch-backend", "cpu"]  # uv knows where PyTorch keeps its CPU builds.
PATIENCE_SECONDS = 15  # For the answer of that index, which a firewall may swallow.


def main(pins: list[str]) -> None:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    wanted = [each for each in project["dependencies"] + pins if re.match(r"torch[<>=]", each)]
    if sys.platform != "linux" or is_installed(wanted) or has_gpu():
        return
    if not install_cpu_build(wanted):
        print(
            "No CPU build of torch was found, so pip takes the usual one, with several gigabytes of CUDA. To avoid "
            "that, press Ctrl+C and set TORCH to pip's arguments for a CPU build, such as the path of its wheel.",
            file=sys.stderr,
        )


def is_installed(wanted: list[str]) -> bool:
    try:
        version = metadata.version("torch")
    except metadata.PackageNotFoundError:
        return False
    return pip("install", "--dry-run", "--no-index", "--no-deps", f"torch=={version}", *wanted).returncode == 0


def has_gpu() -> bool:
    """Only NVIDIA's count, as the usual build can use no other."""
    with suppress(OSError):
        return subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True).returncode == 0
    return any(Path("/dev").glob("nvidia[0-9]*"))


def install_cpu_build(wanted: list[str]) -> bool:
    """From the places that pip is set to look in. Torch's own index is asked only in place of pip's default one."""
    settings = pip_settings()
    if install_newest(cpu_versions(settings), wanted):
        return True
    if settings.get("index-url") or settings.get("no-index", "").lower() in ("1", "true", "t", "yes", "y", "on"):
        return False
    return install_from_torchs_index(wanted, settings)


def install_from_torchs_index(wanted: list[str], settings: dict[str, str]) -> bool:
    """uv reads none of pip's settings, so it is handed pip's constraints, proxy and certificates."""
    pip("install", "uv>=0.8")
    variables = {"UV_HTTP_RETRIES": "0", "UV_HTTP_TIMEOUT": str(PATIENCE_SECONDS)}
    for setting, variable in {"proxy": "HTTPS_PROXY", "cert": "SSL_CERT_FILE"}.items():
        if settings.get(setting):
            variables[variable] = settings[setting]
    constraints = [f"--constraint={file}" for file in settings.get("constraint", "").split()]
    options = ["--no-config", "--no-deps", "--python", sys.executable, *CPU_INDEX, *constraints]
    command = [sys.executable, "-m", "uv", "pip", "install", *options, *wanted]
    if is_done := subprocess.run(command, env=os.environ | variables, capture_output=True).returncode == 0:
        print("There is no NVIDIA GPU here, so torch's CPU build is installed.", file=sys.stderr)
    return is_done


def pip_settings() -> dict[str, str]:
    """Those that hold for `pip install`, from its files and variables."""
    listed = re.findall(r"^(global|install|:env:)\.([\w-]+)=(.*)$", pip("config", "list").stdout, re.MULTILINE)
    return {
        name: ast.literal_eval(value)
        for rising_rank in ("global", "install", ":env:")
        for section, name, value in listed
        if section == rising_rank
    }


def cpu_versions(settings: dict[str, str]) -> list[str]:
    """Newest first. The settings go as variables, because `pip index` would not read those under [install]."""
    variables = {f"PIP_{name.upper().replace('-', '_')}": value for name, value in settings.items()}
    variables |= {"PIP_QUIET": "0", "PIP_VERBOSE": "0", "PIP_RETRIES": "0"}
    answer = pip("index", "versions", "torch", env=os.environ | variables).stdout
    versions = answer.partition("Available versions: ")[2].partition("\n")[0].split(", ")
    return [version for version in versions if version.endswith("+cpu")]


def install_newest(versions: list[str], wanted: list[str]) -> bool:
    """The first that the requirements and pip's constraints allow. What it needs comes later, from pip's own index."""
    for version in versions:
        attempt = pip("install", "--no-deps", f"torch=={version}", *wanted)
        if attempt.returncode == 0:
            print(f"There is no NVIDIA GPU here, so torch {version} is installed.", file=sys.stderr)
            return True
        if "ResolutionImpossible" not in attempt.stderr:  # The network or the disk failed, as they would again.
            print(attempt.stderr.strip().rpartition("\n")[2], file=sys.stderr)
            break
    return False


def pip(*arguments: str, **options) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-input", *arguments]
    return subprocess.run(command, capture_output=True, text=True, errors="replace", **options)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
