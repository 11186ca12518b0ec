"""The mixer: a small residual network for each sensor, which exchanges short messages with a few others."""

from datetime import timedelta
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from roadcast.data.calendar import DAY, DAY_KINDS, clock_waves, day_kind
from roadcast.data.series import Series, thinned
from roadcast.models.forecaster import Budget, Forecaster, ModelConfig, Setup
from roadcast.models.gaps import carried_forward
from roadcast.models.mixer.neighbours import EDGE_FEATURES, HubMix, NeighbourMix, find_neighbours
from roadcast.models.mixer.outages import with_outages
from roadcast.models.profile import UsualProfile
from roadcast.models.scaling import fit_scaling
from roadcast.task import Task

_HARMONICS = 4
_PROFILE_POINTS = 6
_EARLIER_SAMPLES = 6
_SHARED_STEPS = 6


class MixerConfig(ModelConfig):
    """The default model; docs/mixer.md explains it."""

    width: int = Field(default=64, ge=4, description="Hidden channels of each sensor.")
    blocks: int = Field(default=3, ge=1, description="Residual blocks; messages pass between them.")
    neighbours: int = Field(default=12, ge=0, description="Sensors that each one listens to.")
    heads: int = Field(default=3, ge=1, description="Differently weighted means over the neighbours.")
    message: int = Field(default=16, ge=1, description="Channels of a message.")
    hubs: int = Field(default=8, ge=0, description="Hubs through which distant sensors hear of each other.")
    profile: bool = Field(default=True, description="See the usual profile.")
    earlier: bool = Field(default=True, description="See how the last hours, and yesterday, departed from the usual.")
    outages: float = Field(default=0.04, ge=0, le=0.25, description="Share of sensors silenced in training.")
    dropout: float = Field(default=0.0, ge=0, lt=1, description="Share of samples that lose their sensor's vector.")
    x: dict[str, Any] = {}

    def build(self, setup: Setup) -> Forecaster:
        return Mixer(self, setup)

    def budget(self) -> Budget:
        return Budget(batch=2048, total=16_000_000, epochs=30)

    def training_defaults(self) -> dict[str, Any]:
        return {"learning_rate": 5e-3, "optimiser": "muon", "weight_decay": 0.01, "clip": 1.0}


def _earlier_ages(task: Task) -> Tensor:
    """`[group, sample]` steps before the issue time: three spans of today, then yesterday around this time."""
    day, history, horizon = task.steps_in(timedelta(days=1)), task.history, task.horizon
    today = [(history, 2 * history), (2 * history, 4 * history), (4 * history, 12 * history)]
    yesterday = [(day, day + history / 2), (day - horizon / 2, day - 1), (day - horizon, day - horizon / 2)]
    ages = torch.stack([torch.linspace(first, last, _EARLIER_SAMPLES) for first, last in today + yesterday])
    return ages.round().long().clamp(0, day + history)


class Mixer(Forecaster):
    takes_stretches = False

    def __init__(self, config: MixerConfig, setup: Setup) -> None:
        super().__init__()
        task, nodes, width = setup.task, setup.nodes, config.width
        self.config, self.setup = config, setup
        earlier = _earlier_ages(task)[: None if config.earlier else 0]
        ages = torch.cat([earlier.flatten(), torch.arange(task.history - 1, -1, -1)])
        self.lookback = int(ages.max()) + 1
        self.taps = nn.Buffer(self.lookback - 1 - ages, persistent=False)
        points = torch.linspace(0, task.horizon - 1, min(task.horizon, _PROFILE_POINTS)).round().long()
        self.points = nn.Buffer(points, persistent=False)
        self.profile = UsualProfile(task, nodes)
        self.centre = nn.Buffer(torch.zeros(nodes, setup.quantities))
        self.scale = nn.Buffer(torch.ones(nodes, setup.quantities))

        count = min(config.neighbours, nodes - 1)
        heads = config.heads if count else 0
        self.neighbours = nn.Buffer(torch.zeros(nodes, count, dtype=torch.int64))
        self.edge_features = nn.Buffer(torch.zeros(nodes, count, EDGE_FEATURES))
        shared = min(task.history, _SHARED_STEPS)
        own = 2 * task.history + 4 + (len(points) + 1) * UsualProfile.STATISTICS + 2 * len(earlier)
        own += 2 * shared * (setup.quantities - 1)
        self.first_mix = NeighbourMix(nodes, count, heads) if count else None
        self.encode = nn.Linear(own + heads * (shared + 3), width)
        self.sensor = nn.Parameter(0.05 * torch.randn(nodes, 1, config.x.get("emb", 16)))
        self.sensor_map = nn.Linear(config.x.get("emb", 16), width, bias=False)
        self.clock = nn.Linear(2 * _HARMONICS + 1, width, bias=False)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(width, width), nn.ReLU(inplace=True), nn.Linear(width, width))
            for _ in range(config.blocks)
        )
        talks = config.blocks - 1 if count else 0
        self.exchanges = nn.ModuleList(_Exchange(config, nodes, count) for _ in range(talks))
        self.head = nn.Linear(width, 4 * task.horizon)
        with torch.no_grad():
            self.head.weight.mul_(0.1)
            self.head.bias.zero_()

    def prepare(self, training: Series) -> None:
        centre, scale = fit_scaling(training.values, "z-score-per-sensor")
        self.centre.copy_(centre)
        self.scale.copy_((scale + scale.median(0).values) / 2 if not self.config.x.get("glob") else scale.mean(0))
        self.profile.fit(training)
        if count := self.neighbours.shape[1]:
            lead = training.task.steps_in(timedelta(minutes=15))
            times = thinned(np.arange(len(training)), max(1500, 4_000_000 // self.setup.nodes))
            rows = times[:, None] + np.array([-lead, 0, lead])
            calendar = training.calendar_at(rows.clip(0, len(training) - 1))
            usual = torch.cat(
                [self.profile.eval()(part, part[:, 1, DAY])[:, :, UsualProfile.MEAN] for part in calendar.split(128)]
            )
            departures = training.values_at(rows)[..., 0] - usual
            departures = departures.masked_fill(departures.sum(1, keepdim=True).isnan(), 0).cpu()
            neighbours, features = find_neighbours(departures, self.setup.graph, count)
            self.neighbours.copy_(neighbours)
            self.edge_features.copy_(features)

    def update(self, longer: Series) -> None:
        self.profile.fit(longer)

    def forward(self, readings: Tensor, calendar: Tensor) -> Tensor:
        history, horizon = self.setup.task.history, self.setup.task.horizon
        readings = readings.index_select(1, self.taps)
        if self.training and self.config.outages:
            readings = with_outages(readings, history, self.config.outages)
        scaled = (readings - self.centre) / self.scale
        centre, scale = self.centre[:, 0], self.scale[:, 0]
        now = calendar[:, self.lookback - 1]
        steps = torch.cat([calendar.index_select(1, self.taps), calendar[:, self.lookback :]], dim=1)
        usual = self.profile(steps, now[:, DAY])
        is_level = torch.tensor([1.0, 1.0, 0.0, 1.0], device=usual.device)[:, None]
        usual = (usual - is_level * centre).mul_(self.config.profile / scale)
        median = usual[:, :, UsualProfile.MEDIAN]

        departures = scaled[..., 0] - median[:, :-horizon]
        observed = 1 - departures.isnan().float()
        reach = 2 ** (history - 1).bit_length() - 1
        recent = functional.pad(departures[:, -history:], (0, 0, reach, 0), value=torch.nan)
        recent = carried_forward(recent, reach).nan_to_num()
        values = recent + median[:, -horizon - history : -horizon]
        last, seen = values[:, -1:], observed[:, -history:]
        changes = values - last
        roughness = (values[:, 1:] - values[:, :-1]).abs().sum(1, keepdim=True) * (4 / history)
        ahead = usual[:, -horizon:].index_select(1, self.points) - usual[:, -horizon - 1, None]
        own = [2 * changes[:, :-1], last, recent, seen[:, -1:] - 1, seen.mean(1, keepdim=True) - 1, roughness]
        own += [seen.amax(1, keepdim=True) - 1, 2 * ahead.flatten(1, 2), usual[:, -horizon - 1]]
        if self.config.earlier:
            counts = observed[:, :-history].unflatten(1, (-1, _EARLIER_SAMPLES)).sum(2)
            sums = departures[:, :-history].nan_to_num().unflatten(1, (-1, _EARLIER_SAMPLES)).sum(2)
            own += [sums / counts.clamp(min=1), counts / _EARLIER_SAMPLES - 1]
        if self.setup.quantities > 1:
            others = scaled[:, -min(history, _SHARED_STEPS) :, :, 1:].transpose(2, 3).flatten(1, 2)
            own += [others.nan_to_num(), others.isnan().float()]
        features = [torch.cat(own, dim=1).permute(2, 0, 1)]
        if self.first_mix is not None:
            told = torch.cat(
                [2 * changes[:, -_SHARED_STEPS:-1], changes[:, :1], last, recent[:, -1:], seen[:, -1:] - 1], dim=1
            )
            features.append(self.first_mix(told.permute(2, 0, 1).contiguous(), self.neighbours, self.edge_features))

        clock = torch.cat([clock_waves(now, _HARMONICS), (day_kind(now) > 0).float()[:, None]], dim=1)
        hidden = self.encode(torch.cat(features, dim=2)) + self.sensor_map(self.sensor)
        if self.training and self.config.dropout:
            keep = 1 - self.config.dropout
            hidden = hidden * ((torch.rand(len(hidden), 1, hidden.shape[2]) < keep) / keep)
        hidden = hidden + self.clock(clock) * self.config.x.get("clock", 1)
        for index, block in enumerate(self.blocks):
            hidden = hidden + block(hidden)
            if index < len(self.exchanges):
                hidden = hidden + self.exchanges[index](hidden, self.neighbours, self.edge_features)

        change, pull, below, above = self.head(hidden).float().permute(1, 2, 0).contiguous().chunk(4, dim=1)
        target = (median[:, -horizon:] + usual[:, -horizon:, UsualProfile.WEEKDAY_MEAN]) / 2
        forecast = last + change + pull * (target - last)
        point = forecast.detach()
        bounds = [forecast, point - functional.softplus(below - 1), point + functional.softplus(above - 1)]
        return (torch.stack(bounds) * scale + centre).permute(1, 2, 3, 0)


class _Exchange(nn.Module):
    """One round of messages, over the candidate neighbours and through the hubs."""

    def __init__(self, config: MixerConfig, nodes: int, count: int) -> None:
        super().__init__()
        self.speak = nn.Linear(config.width, config.message)
        self.near = NeighbourMix(nodes, count, config.heads)
        self.far = HubMix(nodes, config.hubs) if config.hubs else None
        self.hear = nn.Linear((config.heads + bool(config.hubs)) * config.message, config.width, bias=False)

    def forward(self, hidden: Tensor, neighbours: Tensor, edge_features: Tensor) -> Tensor:
        message = self.speak(hidden)
        heard = self.near(message, neighbours, edge_features)
        return self.hear(heard if self.far is None else torch.cat([heard, self.far(message)], dim=2))
