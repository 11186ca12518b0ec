"""Where each data set lives, how its rows map to times, and the options of its paper."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from roadcast.datasets import layouts
from roadcast.datasets.download import Remote

_TGCN = "lehaifeng/T-GCN/219a2346f5bf68d54d91a948e7a41a08f9edc46b"
_STGCN = "VeritasYin/STGCN_IJCAI-18/747007ab01d56762c1a6bad89b255700cedf204d"
_ASTGNN = "guoshnBJTU/ASTGNN/9c2e19b98c4cedf1f35214d8789685b6381b3aad"
_METR_LA = f"{_TGCN}/STGC-GNN/data/METR-LA"

_LA_PLACES = Remote(f"{_METR_LA}/graph_sensor_locations.csv", "d0bb95872860d274678d2dff4ab52ce51f74b706")
_PEMSD7 = Remote(f"{_STGCN}/dataset/PeMSD7_Full.zip", "cdd7a6f80f6a33826bf25646e21d68cf0420b584")

_MPH = {"quantity": "speed", "unit": "mph"}
# The paper's kernel, exp(−(d / 10 km)² / 0.1) cut at 0.5, for distances in metres.
_STGCN_OPTIONS = _MPH | {"graph_values": "distances", "kernel_width": 3162, "min_weight": 0.5, "protocol": "stgcn"}
_PEMS_OPTIONS = {"quantity": "count", "undirected": True, "split": "60/20/20", "zeros": "missing"}


@dataclass(frozen=True)
class PublicSet:
    """`files` names the readings, graph and sensors in the set's folder. `convert` writes any that is not fetched."""

    about: str
    credit: str
    remotes: tuple[Remote, ...]
    files: dict[str, str]
    options: dict[str, Any]
    convert: Callable[[Path], None] | None = None


def _pems(name: str, about: str, start: str, readings_id: str, graph_id: str) -> PublicSet:
    folder = f"{_ASTGNN}/data/{name}"
    return PublicSet(
        about,
        "Caltrans, prepared by Guo et al.",
        (Remote(f"{folder}/{name}.npz", readings_id), Remote(f"{folder}/{name}.csv", graph_id)),
        {"readings": layouts.READINGS, "graph": f"{name}.csv"},
        _PEMS_OPTIONS,
        partial(layouts.time_flows, name=f"{name}.npz", start=start),
    )


DATASETS = {
    "los-loop": PublicSet(
        "Speeds at 207 Los Angeles sensors, every 5 minutes, 1 to 7 March 2012.",
        "LA County, prepared by Zhao et al.",
        (
            Remote(f"{_TGCN}/data/los_speed.csv", "9bd844e313205d354e27c3b2517b5b89f1c7c715"),
            Remote(f"{_TGCN}/data/los_adj.csv", "578c2576a29b8546b35bafd37382e1539b8ebb09"),
            _LA_PLACES,
        ),
        {"readings": layouts.READINGS, "graph": "los_adj.csv", "sensors": _LA_PLACES.name},
        _MPH | {"protocol": "tgcn"},
        partial(layouts.time_table, name="los_speed.csv", start="2012-03-01", interval="5min"),
    ),
    "sz-taxi": PublicSet(
        "Taxi speeds on 156 Shenzhen roads, every 15 minutes, January 2015.",
        "Zhao et al.",
        (
            Remote(f"{_TGCN}/data/sz_speed.csv", "9f6331326e34f1e323b84fb91b781250c77a232c"),
            Remote(f"{_TGCN}/data/sz_adj.csv", "b9dd5d9d22f2a8aa65cccd3019c194a8cd088ef7"),
        ),
        {"readings": layouts.READINGS, "graph": "sz_adj.csv"},
        {"quantity": "speed", "unit": "km/h", "protocol": "tgcn"},
        partial(layouts.time_table, name="sz_speed.csv", start="2015-01-01", interval="15min"),
    ),
    "metr-la": PublicSet(
        "Speeds at 207 Los Angeles sensors, every 5 minutes, March to June 2012.",
        "LA County, prepared by Li et al.",
        (
            Remote(f"{_METR_LA}/metr-la.h5", "7df0003054d1bccd255d38949b2ef011dcadad3f"),
            Remote(f"{_METR_LA}/distances_la_2012.csv", "759d2bc751c89b91fd63dc1fc8ceba904a85b1c2"),
            _LA_PLACES,
        ),
        {"readings": "metr-la.h5", "graph": "distances_la_2012.csv", "sensors": _LA_PLACES.name},
        _MPH | {"protocol": "dcrnn"},
    ),
    "pemsd7-m": PublicSet(
        "Speeds at 228 Los Angeles stations, every 5 minutes, the 44 weekdays of May and June 2012.",
        "Caltrans, prepared by Yu, Yin and Zhu",
        (_PEMSD7, Remote(f"{_STGCN}/dataset/{layouts.STATIONS}", "fabbb5ef5b8a7a8215354994d915805ea2f70e5f")),
        {"readings": layouts.READINGS, "graph": layouts.DISTANCES, "sensors": layouts.STATIONS},
        _STGCN_OPTIONS,
        partial(layouts.time_weekdays, name=_PEMSD7.name, stations=228, has_ids=True),
    ),
    "pemsd7-l": PublicSet(
        "Speeds at 1,026 Los Angeles stations, on the same days.",
        "Caltrans, prepared by Yu, Yin and Zhu",
        (_PEMSD7,),
        {"readings": layouts.READINGS, "graph": layouts.DISTANCES},
        _STGCN_OPTIONS,
        partial(layouts.time_weekdays, name=_PEMSD7.name, stations=1026, has_ids=False),
    ),
    "pems04": _pems(
        "PEMS04",
        "Flows at 307 Bay Area sensors, every 5 minutes, January and February 2018.",
        "2018-01-01",
        "a1a39eac4b86963b1ac22874fd1cc693eb642cd2",
        "2569623e29fa9685ae230246a20f31741ee6cf01",
    ),
    "pems08": _pems(
        "PEMS08",
        "Flows at 170 San Bernardino sensors, every 5 minutes, July and August 2016.",
        "2016-07-01",
        "f5f3e84a00417573aa8487fe1e9e8cd13c6026c8",
        "cf11bea3ff4229d2d900fdcf1085828d25429c88",
    ),
}
