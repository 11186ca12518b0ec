"""Starting from an earlier run, whose sensors need not be the same."""

import logging
from collections.abc import Mapping
from datetime import timedelta

import pandas as pd
import torch
from torch import Tensor

from roadcast.config.cleaning import CleanOptions
from roadcast.config.run import Config
from roadcast.config.training import TrainingOptions
from roadcast.core.calendar import DAY_KINDS, day_kind
from roadcast.core.durations import format_duration
from roadcast.core.errors import InputError, listed
from roadcast.core.sampling import blocks
from roadcast.engine.loop import learned_state
from roadcast.io.network.matching import SensorIndex
from roadcast.models.conformal import Conformal
from roadcast.models.forecaster import Forecaster, Setup, node_axes
from roadcast.models.profile.average import DailyAverage
from roadcast.models.profile.usual import UsualProfile
from roadcast.models.registry import model_config, model_name
from roadcast.models.series import Series
from roadcast.runs.run import Run

log = logging.getLogger(__name__)

REFRESH_SHARE = 0.2  # Of the model's usual budget.
_REFRESH_RATE = 0.3
_ENOUGH_DAYS = (8.0, 2.0, 2.0)  # Of each kind, for a profile to stand alone.


def refresh_config(config: Config, earlier: Run) -> Config:
    """The earlier run's model, task and way of training, under whatever the user set anew."""
    record = earlier.record
    kept = {*CleanOptions.model_fields, *TrainingOptions.model_fields} - {"epochs", "max_time", "device", "batch_size"}
    defaults = {name: value for name, value in record.options.items() if name in kept and value is not None}
    if not (record.options.get("from_run") or record.start):  # Otherwise the rate is a gentle one already.
        defaults["learning_rate"] *= _REFRESH_RATE
    defaults |= record.task.model_dump(exclude={"interval", "weekend"}, exclude_none=True)
    split = record.options["split"]
    if "d" not in split and split != Config().split:  # Shares suit any amount of data, and days do not.
        defaults["split"] = split
    model = {"name": record.model, **record.settings}
    wanted = model | config.model
    if model_name(wanted) != record.model or model_config(wanted) != model_config(model):
        raise InputError(
            f"A refresh keeps the run's model, {record.model}.", "Leave out --model and --set, or --from-run."
        )
    # The choice between the default model and a baseline is made afresh.
    if record.is_default_model and "name" not in config.model:
        del model["name"]
    return Config.parse(defaults | config.given() | {"model": model})


def check_refresh(earlier: Run, setup: Setup) -> None:
    """Refuse a task that the earlier run's weights and profiles do not fit."""
    record = earlier.record
    was, now = ((task.history, task.horizon, task.interval) for task in (record.task, setup.task))
    if was != now or setup.quantities != len(record.quantities):
        raise InputError(
            f"A refresh keeps the run's history ({was[0]}), horizon ({was[1]}), "
            f"interval ({format_duration(was[2])}) and quantities.",
            hint="Leave out the options that change them, or train without --from-run.",
        )
    if record.task.weekend != setup.task.weekend:
        log.warning("The run to refresh had another weekend, so the daily profiles come from these readings alone.")


def inherit_profiles(forecasters: Mapping[str, Conformal], earlier: Run, setup: Setup, series: Series) -> None:
    """Keep the earlier profiles as far as `series` has too few days of a kind, as when it has no weekend."""
    if earlier.record.task.weekend != setup.task.weekend:
        return  # Its kinds of day are not ours.
    for name in forecasters.keys() & earlier.forecasters.keys():
        _blend_profiles(forecasters[name], earlier.forecasters[name], sensor_sources(earlier, setup), series)


def _blend_profiles(forecaster: Conformal, earlier: Conformal, source: Tensor, series: Series) -> None:
    kinds, steps_a_day = day_kind(series.calendar), series.task.steps_in(timedelta(days=1))
    steps = series.values.new_zeros(DAY_KINDS, series.values.shape[1])
    for rows in blocks(*series.values.shape[:2]):
        steps.index_add_(0, kinds[rows], (~series.values[rows, :, 0].isnan()).float())
    days = steps.cpu() / steps_a_day
    was_seen = (source >= 0) & ~earlier.is_new[source]
    old_share = (1 - days / torch.tensor(_ENOUGH_DAYS)[:, None]).clamp(min=0) * was_seen
    old_modules, device = dict(earlier.named_modules()), series.values.device
    for name, module in forecaster.named_modules():
        old = old_modules.get(name)
        if isinstance(module, DailyAverage) and isinstance(old, DailyAverage):
            module.table.lerp_(old.table[..., source].to(device), old_share[:, None].to(device))
        elif isinstance(module, UsualProfile) and isinstance(old, UsualProfile):
            module.blend(old.table[..., source].to(device), old_share.to(device))
            if not module.has_rolled:
                module.measure_level_shift(series, was_seen | module.tells_weekdays_apart)
        if isinstance(module, DailyAverage | UsualProfile) and isinstance(old, DailyAverage | UsualProfile):
            inherited = old.counts[..., source] * old_share[:, None]
            module.counts = torch.maximum(module.counts, inherited.byte().to(device))
    forecaster.is_new.logical_and_(~was_seen.to(device))
    forecaster.is_new_hour.logical_and_(earlier.is_new_hour.to(device))


def sensor_sources(earlier: Run, setup: Setup) -> Tensor:
    """Each sensor's position in the earlier run, or -1."""
    source = torch.from_numpy(SensorIndex(earlier.record.sensors).find(pd.Series(setup.graph.nodes, dtype="str")))
    if (source < 0).all():
        raise InputError(
            f"None of the readings' sensors ({listed(setup.graph.nodes, 4)}) is in the run to refresh.",
            hint="Train without --from-run.",
        )
    return source


def inherit_weights(model: Forecaster, earlier: Run, setup: Setup) -> None:
    """Give a prepared model the earlier one's weights and scales. A new sensor starts as the mean of the old ones."""
    old = earlier.forecasters[earlier.record.model].inner
    source = sensor_sources(earlier, setup)
    old_state, state = old.state_dict(), model.state_dict()
    axes = node_axes(model)
    for name in (learned_state(model).keys() | axes.keys()) & old_state.keys():
        moved = old_state[name]
        for axis in axes.get(name, ()):
            with_mean = torch.cat([moved, moved.mean(axis, keepdim=True)], axis)
            moved = with_mean.index_select(axis, source % with_mean.shape[axis])
        if moved.shape == state[name].shape:
            state[name].copy_(_own_scale_if_new(name, moved, old_state[name], state[name], source))
    model.realign(old, source)


def _own_scale_if_new(name: str, moved: Tensor, old: Tensor, fitted: Tensor, source: Tensor) -> Tensor:
    """Where sensors are scaled one by one, a new one keeps the scale of its own readings."""
    if name not in ("centre", "scale") or (old == old[0]).all():
        return moved
    return torch.where(source[:, None] < 0, fitted.cpu(), moved)
