"""Starting from an earlier run, whose sensors need not be the same."""

import pandas as pd
import torch
from torch import Tensor

from roadcast.errors import InputError, listed
from roadcast.graph import Graph
from roadcast.models.catalogue import model_config, model_name
from roadcast.models.forecaster import Forecaster, Setup
from roadcast.options.cleaning import CleanOptions
from roadcast.options.config import Config
from roadcast.options.training import TrainingOptions
from roadcast.run import Run

REFRESH_SHARE = 0.2  # Of the model's usual budget.
_REFRESH_RATE = 0.3


def refresh_config(config: Config, earlier: Run) -> Config:
    """The earlier run's model, task and way of training, under whatever the user set anew."""
    record = earlier.record
    kept = {*CleanOptions.model_fields, *TrainingOptions.model_fields} - {"epochs", "max_time", "device", "batch_size"}
    defaults = {name: value for name, value in record.options.items() if name in kept and value is not None}
    if not record.options.get("from_run"):
        defaults["learning_rate"] *= _REFRESH_RATE
    defaults |= record.task.model_dump(exclude={"interval"}, exclude_none=True)
    model = {"name": record.model, **record.settings}
    wanted = model | config.model
    if model_name(wanted) != record.model or model_config(wanted) != model_config(model):
        raise InputError(f"A refresh keeps the run's model, {record.model}.", "Leave out --model and --set, or --from.")
    if record.chosen != record.model:  # The choice between the default model and a baseline is made afresh.
        del model["name"]
    return Config.parse(defaults | config.given() | {"model": model})


def inherit(model: Forecaster, earlier: Run, setup: Setup) -> None:
    """Give a prepared model the earlier one's weights and scales. A new sensor starts as the mean of the old ones."""
    record, old = earlier.record, earlier.forecasters[earlier.record.model].inner
    was, now = ((task.history, task.horizon, task.interval) for task in (record.task, setup.task))
    if was != now or setup.quantities != len(record.quantities):
        raise InputError(
            f"A refresh keeps the run's history ({was[0]}), horizon ({was[1]}), interval and quantities.",
            hint="Leave out the options that change them, or train without --from.",
        )
    source = torch.from_numpy(pd.Index(record.sensors).get_indexer(pd.Index(setup.graph.nodes)))
    if (source < 0).all():
        raise InputError(
            f"None of the readings' sensors ({listed(setup.graph.nodes, 4)}) is in the run to refresh.",
            hint="Train without --from.",
        )
    old_state, state = old.state_dict(), model.state_dict()
    for name, axes in _node_axes(earlier, setup).items():
        if name in old_state and name in state:
            moved = old_state[name]
            for axis in axes:
                moved = torch.cat([moved, moved.mean(axis, keepdim=True)], axis).index_select(
                    axis, source % (moved.shape[axis] + 1)
                )
            if moved.shape == state[name].shape:
                state[name].copy_(_own_scale_if_new(name, moved, old_state[name], state[name], source))
    model.realign(old, source)


def _own_scale_if_new(name: str, moved: Tensor, old: Tensor, fitted: Tensor, source: Tensor) -> Tensor:
    """Where sensors are scaled one by one, a new one keeps the scale of its own readings."""
    if name not in ("centre", "scale") or (old == old[0]).all():
        return moved
    return torch.where(source[:, None] < 0, fitted.cpu(), moved)


def _node_axes(earlier: Run, setup: Setup) -> dict[str, list[int]]:
    """For each tensor to inherit, the axes that run over sensors: those that grow with one more of them."""
    settings = model_config({"name": earlier.record.model, **earlier.record.settings})
    small, large = (
        settings.build(Setup(setup.task, Graph.empty([str(node) for node in range(nodes)]), setup.quantities))
        for nodes in (200, 201)
    )
    wanted = {name for name, _ in small.named_parameters()} | {"centre", "scale"}
    return {
        name: [axis for axis, size in enumerate(value.shape) if size != large.state_dict()[name].shape[axis]]
        for name, value in small.state_dict().items()
        if name in wanted or "running_" in name
    }
