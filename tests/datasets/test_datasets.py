"""The real addresses are never tried: a server on the loopback stands in, with made-up files of the same layouts."""

import hashlib
import io
import json
import shlex
import threading
import time
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import h5py
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from roadcast import datasets
from roadcast.cli.main import app
from roadcast.config.run import Config
from roadcast.core.errors import InputError
from roadcast.datasets import DATASETS
from roadcast.datasets.download import blob_id
from roadcast.prepare.dataset import prepare_dataset

IDS = ["773869", "767541", "767542", "717447"]


def speeds(rows):
    return np.random.default_rng(0).uniform(40, 70, (rows, 4)).round(1)


def csv(values, header=False):
    return pd.DataFrame(values).to_csv(index=False, header=header).encode()


def made_up(name):
    """In each graph, only the first two sensors and the last two are near one another."""
    buffer, near = io.BytesIO(), np.kron(np.eye(2), np.ones((2, 2)))
    places = {"Latitude": [34, 34.01, 34.2, 34.21], "Longitude": -118.0}
    if name.endswith("_speed.csv"):
        return csv(speeds(600), IDS)
    if name.endswith("_adj.csv"):
        return csv(near)
    if name == "graph_sensor_locations.csv":
        return pd.DataFrame({"sensor_id": IDS} | places).rename(columns=str.lower).to_csv(index_label="index").encode()
    if name == "PeMSD7_M_Station_Info.csv":
        return pd.DataFrame({"ID": IDS, "Fwy": 5, "Dir": "S", "District": 7} | places).to_csv().encode()
    if name == "distances_la_2012.csv":
        pairs = [IDS[:2], IDS[1::-1], IDS[2:], IDS[:1:-1], *([1201050 + n, 1201051 + n] for n in range(30))]
        return csv([[*pair, 900.5] for pair in pairs], ["from", "to", "cost"])
    if name.endswith(".csv"):
        return b"from,to,cost\n0,1,352.6\n2,3,347.2\n"
    if name.endswith(".npz"):
        np.savez(buffer, data=np.stack([speeds(600), np.zeros((600, 4)), np.ones((600, 4))], axis=-1))
    elif name.endswith(".h5"):
        with h5py.File(buffer, "w") as file:
            file["df/axis0"] = file["df/block0_items"] = np.array(IDS, dtype="S")
            file["df/axis1"] = pd.date_range("2012-03-01", periods=600, freq="5min", unit="ns").asi8
            file["df/axis1"].attrs["kind"] = np.bytes_("datetime64")
            file["df/block0_values"] = speeds(600)
    else:
        with zipfile.ZipFile(buffer, "w") as archive:
            for size, folder in ((228, ""), (1026, "PeMSD7_Full/")):
                archive.writestr(f"{folder}PeMSD7_V_{size}.csv", csv(speeds(44 * 288)))
                archive.writestr(f"{folder}PeMSD7_W_{size}.csv", csv(np.where(near, 900.0, 9000) * (1 - np.eye(4))))
    return buffer.getvalue()


class Mirror(HTTPServer):
    """Serves `files` by path, and notes what was asked for."""

    def __init__(self, monkeypatch):
        super().__init__(("127.0.0.1", 0), Handler)
        self.monkeypatch, self.files, self.asked, self.missing_bytes = monkeypatch, {}, [], 0
        self.refusals, self.waits = [], []  # A refusal is a status and its Retry-After; 200 is cut short.
        self.address = f"http://127.0.0.1:{self.server_port}"

    def stock(self, name):
        """Offer a made-up set, and pin its files in place of the real ones."""
        remotes = []
        for remote in DATASETS[name].remotes:
            content = self.files[f"/{remote.path}"] = made_up(remote.name)
            remotes.append(replace(remote, blob_id=hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()))
        self.monkeypatch.setitem(DATASETS, name, replace(DATASETS[name], remotes=tuple(remotes)))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.path not in self.server.files:
            return self.send_error(404)
        content = self.server.files[self.path]
        if self.server.refusals:
            status, wait = self.server.refusals.pop(0)
            self.send_response(status)
            self.send_header("Retry-After", wait)
            self.send_header("Content-Length", "9")
            return self.end_headers()
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: len(content) - self.server.missing_bytes])

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Mirror(monkeypatch) as server:
        monkeypatch.setattr(time, "sleep", server.waits.append)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("name", "first", "last"),
    [
        ("los-loop", "2012-03-01", "2012-03-03 01:55"),
        ("sz-taxi", "2015-01-01", "2015-01-07 05:45"),
        ("metr-la", "2012-03-01", "2012-03-03 01:55"),
        ("pemsd7-m", "2012-05-01", "2012-06-29 23:55"),
        ("pemsd7-l", "2012-05-01", "2012-06-29 23:55"),
        ("pems04", "2018-01-01", "2018-01-03 01:55"),
        ("pems08", "2016-07-01", "2016-07-03 01:55"),
    ],
)
def test_each_set_is_ready_with_its_times_and_graph(mirror, tmp_path, name, first, last):
    mirror.stock(name)

    ready = datasets.get(name, tmp_path, mirror.address)

    dataset = prepare_dataset(ready.readings, Config.parse(ready.options))
    table = dataset.readings.to_frame().dropna()
    assert table.index[[0, -1]].tolist() == [pd.Timestamp(first), pd.Timestamp(last)]
    np.testing.assert_allclose(table, speeds(len(table)), rtol=1e-6)
    assert np.argwhere(dataset.graph.weights.toarray()).tolist() == [[0, 1], [1, 0], [2, 3], [3, 2]]
    assert (dataset.graph.coordinates is not None) == ("sensors" in ready.options)
    if name.startswith("pemsd7"):
        assert table.index.day_of_week.max() == 4
        assert [dataset.split.cuts.validation, dataset.split.cuts.test] == [48 * 288, 55 * 288]  # 18 and 25 June.
        assert dataset.graph.weights[0, 1] == pytest.approx(np.exp(-(0.09**2) / 0.1), rel=1e-3)


def test_a_second_call_fetches_nothing(mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("ROADCAST_CACHE", str(tmp_path))
    mirror.stock("pems04")
    seen = []
    first = datasets.get("PEMS04", mirror=mirror.address, progress=lambda *done_and_size: seen.append(done_and_size))

    assert datasets.get("pems04", mirror=mirror.address) == first
    assert first.readings.parent == tmp_path / "pems04"
    assert len(mirror.asked) == 2
    assert seen[-1] == (len(made_up("PEMS04.csv")),) * 2


@pytest.mark.parametrize("fault", ["absent", "cut short", "another file"])
def test_a_failed_download_leaves_nothing_and_a_file_put_by_hand_is_taken(mirror, tmp_path, fault):
    mirror.stock("sz-taxi")
    if fault == "cut short":
        mirror.missing_bytes = 9
    else:
        mirror.files = {} if fault == "absent" else dict.fromkeys(mirror.files, b"<html>Please sign in</html>")

    with pytest.raises(InputError, match="Cannot fetch") as caught:
        datasets.get("sz-taxi", tmp_path, mirror.address)

    folder = tmp_path / "sz-taxi"
    assert not list(folder.iterdir())
    assert f"by hand as {folder / 'sz_speed.csv'}" in caught.value.hint
    for name in ("sz_speed.csv", "sz_adj.csv"):
        (folder / name).write_bytes(made_up(name))
    assert datasets.get("sz-taxi", tmp_path, mirror.address).readings.exists()


def test_a_busy_server_is_asked_again_after_the_wait_that_it_names(mirror, tmp_path):
    mirror.stock("sz-taxi")
    mirror.refusals = [(429, "60"), (503, "soon"), (200, "")]

    datasets.get("sz-taxi", tmp_path, mirror.address)

    assert mirror.waits == [60, 4, 8]
    assert (tmp_path / "sz-taxi" / "sz_speed.csv").read_bytes() == made_up("sz_speed.csv")


@pytest.mark.parametrize(
    ("refusal", "waits", "cause"),
    [
        ((429, ""), [2, 4, 8, 16, 32], "Too Many Requests"),
        ((429, "3600"), [], "Too Many"),
        ((403, "1"), [], "Forbidden"),
    ],
)
def test_a_refusal_that_will_not_pass_ends_the_download(mirror, tmp_path, refusal, waits, cause):
    mirror.stock("sz-taxi")
    mirror.refusals = [refusal] * 99

    with pytest.raises(InputError, match=cause):
        datasets.get("sz-taxi", tmp_path, mirror.address)

    assert mirror.waits == waits


def test_a_wrong_file_in_the_cache_is_named_and_kept(mirror, tmp_path):
    mirror.stock("sz-taxi")
    mine = tmp_path / "sz-taxi" / "sz_speed.csv"
    mine.parent.mkdir()
    mine.write_text("edited")

    with pytest.raises(InputError, match="is not the published file"):
        datasets.get("sz-taxi", tmp_path, mirror.address)

    assert mine.read_text() == "edited"


def test_a_misspelt_name_gets_a_suggestion(mirror, tmp_path):
    with pytest.raises(InputError, match="Did you mean 'los-loop'"):
        datasets.get("los-lop", tmp_path, mirror.address)


@pytest.mark.slow
def test_the_printed_command_trains(mirror, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mirror.stock("pems08")

    def run(*words):
        return CliRunner().invoke(app, words, catch_exceptions=False).stdout

    assert all(name in run("datasets", "list") for name in DATASETS)
    _, *command = shlex.split(run("datasets", "get", "pems08", "--cache", "my data", "--mirror", mirror.address))

    assert (
        json.loads(run(*command, "--model", "last-value", "--json"))["periods"]["test"]["first"]
        == "2016-07-02T16:00:00"
    )


def test_the_pinned_ids_are_those_of_the_real_files(shared_data):
    for remote in DATASETS["los-loop"].remotes:
        assert blob_id(shared_data / "los-loop" / remote.name) == remote.blob_id
    stations = DATASETS["pemsd7-m"].remotes[1]
    assert blob_id(shared_data / "pemsd7m-34d" / stations.name) == stations.blob_id
