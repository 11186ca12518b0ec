"""The real pip and uv choose among empty wheels. A server on the loopback stands in for every index."""

import functools
import importlib
import os
import socket
import sys
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

STOCK = {
    "default": ["9.2.0"],
    "mirror": ["9.2.0"],
    "wheels": ["9.0.0+cpu"],
    "cpu": ["1.13.0+cpu", "9.1.0+cpu", "9.2.0+cpu"],
}


def write_wheel(folder, version):
    folder.mkdir(parents=True, exist_ok=True)
    about = f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\nRequires-Dist: sympy\n"
    with zipfile.ZipFile(folder / f"torch-{version}-py3-none-any.whl", "w") as wheel:
        for name, text in {"METADATA": about, "WHEEL": "Wheel-Version: 1.0\n", "RECORD": ""}.items():
            wheel.writestr(f"torch-{version}.dist-info/{name}", text)


def stand_in(address):
    """uv's options for another index, and for a folder in place of the environment that runs the tests."""
    return ["--default-index", address, "--target", "site", "--no-cache"]


class Handler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        self.server.asked.add(self.path.split("/")[1])


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Linux with no GPU and no torch. Its function `choose` takes the text of pip's configuration file."""
    cpu_torch = importlib.import_module("cpu_torch")
    for index, versions in STOCK.items():
        for version in versions:
            write_wheel(tmp_path / index / "torch", version)
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    # Else pip would read this machine's own files too.
    for name in ("HOME", "XDG_CONFIG_DIRS", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "test.conf"))
    monkeypatch.setenv("PIP_TARGET", str(tmp_path / "site"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cpu_torch, "has_gpu", lambda: False)
    monkeypatch.setattr(cpu_torch, "is_installed", lambda _: False)

    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path)) as server:
        server.asked, address, real_pip = set(), f"http://127.0.0.1:{server.server_port}", cpu_torch.pip
        monkeypatch.setattr(cpu_torch, "CPU_INDEX", stand_in(f"{address}/cpu"))

        def choose(settings="", pins=()):
            def pip(command, *arguments, **options):
                is_default = command != "config" and "index-url" not in settings
                return real_pip(command, *[f"--index-url={address}/default"] * is_default, *arguments, **options)

            monkeypatch.setattr(cpu_torch, "pip", pip)
            blanks = "[global]\nindex-url =\nextra-index-url =\nfind-links =\n"
            (tmp_path / "test.conf").write_text(blanks + settings.format(address=address))
            cpu_torch.main(list(pins))
            return [path.stem for path in tmp_path.glob("site/*.dist-info")]

        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield SimpleNamespace(choose=choose, asked=server.asked, script=cpu_torch)
        server.shutdown()


pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a choice of builds")


@pytest.mark.slow
def test_the_newest_cpu_build_that_the_constraints_allow_is_taken_without_its_needs(machine, tmp_path):
    (tmp_path / "limits.txt").write_text("torch<9.2")

    assert machine.choose("constraint = limits.txt") == ["torch-9.1.0+cpu"]


@pytest.mark.slow
def test_a_cpu_build_among_the_users_wheels_comes_before_a_newer_one_anywhere(machine):
    assert machine.choose("[install]\nfind-links = wheels/torch") == ["torch-9.0.0+cpu"]
    assert machine.asked == {"default"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "asked"), [("[install]\nindex-url = {address}/mirror", {"mirror"}), ("no-index = true", set())]
)
def test_a_user_who_chose_the_index_is_led_to_no_other(machine, capsys, settings, asked):
    assert machine.choose(settings) == []
    assert machine.asked == asked
    assert "set TORCH" in capsys.readouterr().err


@pytest.mark.slow
def test_an_index_that_never_answers_is_given_up(machine, monkeypatch, capsys):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setattr(machine.script, "CPU_INDEX", stand_in(f"http://127.0.0.1:{silent.getsockname()[1]}"))
        monkeypatch.setattr(machine.script, "PATIENCE_SECONDS", 2)

        assert machine.choose("timeout = 3600") == []

    assert "the usual one" in capsys.readouterr().err


@pytest.mark.parametrize("reason", ["has_gpu", "is_installed"])
def test_a_gpu_or_a_torch_that_fits_leaves_the_choice_alone(machine, monkeypatch, reason):
    monkeypatch.setattr(machine.script, reason, lambda *_: True)

    assert machine.choose() == []
    assert not machine.asked
