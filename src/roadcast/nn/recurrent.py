"""T-GCN's recurrence, with its gradient written out.

The layer is bound by passes over memory, not by arithmetic. Autograd would keep more tensors, make half as many passes
again, and multiply the inputs' thin matrices on their own.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

Spread = Callable[[Tensor], Tensor]


class _Step(NamedTuple):
    gate_input: Tensor  # Â [h, x] beside a column of ones.
    candidate_input: Tensor  # The same with r ⊙ h.
    reset: Tensor
    update: Tensor
    kept: Tensor  # r ⊙ h
    candidate: Tensor
    state: Tensor


def _steps(inputs: Tensor, weights: Tensor, spread: Spread) -> Iterator[_Step]:
    state = inputs.new_zeros(inputs.shape[1], weights.shape[2])
    doubled, minus_one = 2 * weights[2], inputs.new_full((), -1.0)
    for time, step in enumerate(inputs):
        gate_input = torch.cat([spread(state) if time else state, step], dim=1)
        reset, update = (gate_input @ weights[0]).sigmoid_(), (gate_input @ weights[1]).sigmoid_()
        kept = reset * state
        candidate_input = torch.cat([spread(kept), step], dim=1) if time else gate_input
        # tanh(z) = 2σ(2z) − 1, and the logistic function's kernel is several times quicker.
        candidate = torch.add(minus_one, (candidate_input @ doubled).sigmoid_(), alpha=2)
        state = torch.lerp(candidate, state, update)
        yield _Step(gate_input, candidate_input, reset, update, kept, candidate, state)


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weights: Tensor, spread: Spread, spread_back: Spread, last: int) -> Tensor:
        ctx.steps, ctx.weights, ctx.spread_back = list(_steps(inputs, weights, spread)), weights, spread_back
        return torch.stack([step.state for step in ctx.steps[-last:]])

    @staticmethod
    def backward(ctx: Any, gradients: Tensor) -> tuple[Tensor | None, ...]:
        weights, given = ctx.weights, list(gradients.contiguous())
        back = weights[:, : weights.shape[2]].mT.contiguous()  # From a gate to the state that it read.
        d_weights, d_state = torch.zeros_like(weights), given.pop()
        while ctx.steps:
            step = ctx.steps.pop()
            d_earlier = d_state * step.update
            d_candidate = d_state - d_earlier
            d_update = (step.state - step.candidate).mul_(d_candidate)  # As u ⊙ (h − c) is the new state less c.
            d_candidate = torch.ops.aten.tanh_backward(d_candidate, step.candidate)
            d_weights[1].addmm_(step.gate_input.T, d_update)
            d_weights[2].addmm_(step.candidate_input.T, d_candidate)
            if not ctx.steps:  # The first state is zero, whatever the reset gate does.
                break
            d_kept = ctx.spread_back(d_candidate @ back[2])
            d_earlier.addcmul_(d_kept, step.reset)
            d_reset = d_kept.addcmul_(d_kept, step.reset, value=-1).mul_(step.kept)
            d_weights[0].addmm_(step.gate_input.T, d_reset)
            d_state = d_earlier.add_(ctx.spread_back((d_reset @ back[0]).addmm_(d_update, back[1])))
            if given:
                d_state += given.pop()
        return None, d_weights, None, None, None


def graph_gru(inputs: Tensor, weights: Tensor, spread: Spread, spread_back: Spread, last: int) -> Tensor:
    """The `last` states `[last, row, hidden]` for `inputs[time, row, channel]`, which get no gradient.

    The inputs are already spread over the graph, and end in a channel of ones. `weights[3, hidden + channel, hidden]`
    are those of the reset gate, the update gate and the candidate. `spread` is Â, and `spread_back` its transpose.
    """
    with torch.autocast(inputs.device.type, enabled=False):
        if torch.is_grad_enabled() and not torch.compiler.is_exporting():
            return _Recurrence.apply(inputs.float(), weights, spread, spread_back, last)
        return torch.stack([step.state for step in _steps(inputs.float(), weights, spread)][-last:])
