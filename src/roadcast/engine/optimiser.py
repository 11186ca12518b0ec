"""One step of learning: clipping, the update at the scheduled rate, and the moving average of the weights."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from roadcast.config.training import LoopOptions

_MOMENTUM = 0.95
_SMALLEST_HIDDEN_SIDE = 16


def rate_factor(schedule: str, progress: float) -> float:
    """The share of the peak learning rate when the share `progress` of the budget is spent."""

    def cosine_from(start: float) -> float:
        return (1 + math.cos(math.pi * max(0.0, progress - start) / (1 - start))) / 2

    match schedule:
        case "linear":
            return min(0.05 + progress / 0.03, 1 - progress)
        case "one-cycle":
            return cosine_from(0.3) if progress > 0.3 else 1 - 0.96 * (1 + math.cos(math.pi * progress / 0.3)) / 2
        case "flat-cosine":
            return cosine_from(0.6)
    return 1.0


def orthogonalised(matrices: Tensor) -> Tensor:
    """Each of `[batch, rows, columns]` with its singular values brought near 1, by Newton–Schulz steps.

    torch.optim.Muon does this in bfloat16, which most laptop CPUs emulate many times more slowly.
    """
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(4):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


def _hidden_matrices(module: nn.Module) -> list[Tensor]:
    """The weights of linear layers, and of layers that say `is_linear_map`, whose weight is `[out, ...]`."""
    is_map = (layer for layer in module.modules() if getattr(layer, "is_linear_map", isinstance(layer, nn.Linear)))
    weights: list[Tensor] = [layer.get_parameter("weight") for layer in is_map]
    return [weight for weight in weights if min(weight.flatten(1).shape) >= _SMALLEST_HIDDEN_SIDE]


class Optimiser:
    """AdamW, or Muon (Jordan et al., 2024) for the hidden layers' matrices and AdamW for the rest."""

    def __init__(self, module: nn.Module, options: LoopOptions) -> None:
        self.options = options
        self.parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
        self._by_shape: dict[torch.Size, list[Tensor]] = defaultdict(list)
        for matrix in _hidden_matrices(module) if options.optimiser == "muon" else []:
            self._by_shape[matrix.shape].append(matrix)
        hidden = {id(weight) for weights in self._by_shape.values() for weight in weights}
        others = [parameter for parameter in self.parameters if id(parameter) not in hidden]
        groups: list[dict[str, Any]] = [
            {"params": [parameter for parameter in others if parameter.ndim > 1]},
            {"params": [parameter for parameter in others if parameter.ndim <= 1], "weight_decay": 0.0},
        ]
        self._adam = torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=options.weight_decay, fused=True)
        self._momenta = [torch.zeros_like(torch.stack(weights)) for weights in self._by_shape.values()]
        self._averages = [parameter.detach().clone() for parameter in self.parameters] if options.averaging else []

    @torch.no_grad()
    def step(self, factor: float, steps_done: int) -> None:
        """Apply and clear the gradients, at `factor` times the peak learning rate."""
        rate = self.options.learning_rate * factor
        if self.options.clip:
            nn.utils.clip_grad_norm_(self.parameters, self.options.clip)
        for group in self._adam.param_groups:
            group["lr"] = rate
        self._adam.step()
        for weights, momentum in zip(self._by_shape.values(), self._momenta, strict=True):
            gradient = torch.stack([torch.zeros_like(w) if w.grad is None else w.grad for w in weights])
            updates = orthogonalised(gradient.lerp(momentum.lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM).flatten(2))
            for weight, update in zip(weights, updates, strict=True):
                # The factor gives the update the size of Adam's, so that one learning rate serves both.
                size = 0.2 * rate * max(update.shape) ** 0.5
                weight.mul_(1 - rate * self.options.weight_decay).add_(update.view_as(weight), alpha=-size)
        share = max(1 - self.options.averaging, 9 / (steps_done + 9))  # Early on, forget the random start quickly.
        for average, parameter in zip(self._averages, self.parameters, strict=False):
            average.lerp_(parameter, share)
        for parameter in self.parameters:
            parameter.grad = None

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Let the module hold the averaged weights for a while."""
        self._swap_averages()
        try:
            yield
        finally:
            self._swap_averages()

    @torch.no_grad()
    def _swap_averages(self) -> None:
        for average, parameter in zip(self._averages, self.parameters, strict=False):
            held = parameter.clone()
            parameter.copy_(average)
            average.copy_(held)

    def state(self) -> dict[str, Tensor]:
        adam = self._adam.state_dict()["state"]
        state = {f"adam.{index}.{name}": value for index, slots in adam.items() for name, value in slots.items()}
        return state | {f"held.{index}": value for index, value in enumerate(self._momenta + self._averages)}

    def restore(self, state: dict[str, Tensor]) -> None:
        adam: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, value in state.items():
            if key.startswith("adam."):
                _, index, name = key.split(".")
                adam[int(index)][name] = value
        self._adam.load_state_dict({**self._adam.state_dict(), "state": dict(adam)})
        for position, held in enumerate(self._momenta + self._averages):
            held.copy_(state[f"held.{position}"])
