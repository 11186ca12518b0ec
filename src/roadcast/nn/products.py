"""Two ways to compute a convolution along time, and its gradient, as matrix products.

Each takes a small part of the batch at a time. `operand` lays out its inputs, `output` multiplies them, and `back`
adds to the gradient of its own form of the `kernel`, and writes the inputs'.
"""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor

_ROWS_AT_ONCE = 4096  # So that a part's matrices stay in the processor's cache.
_POINTS = (0, 1, -1, 2, -2, 0.5)  # And infinity. More would lose precision.
# Outside these limits, Winograd's transforms cost more than they save.
_FEWEST_CHANNELS, _FEWEST_NODES, _MOST_STEPS = 32, 128, 32


class Direct:
    """The steps that each output reads, side by side, times the flattened kernel."""

    def __init__(self, x: Tensor, weight: Tensor, dilation: int) -> None:
        self.shape, self.kernel = weight.shape, weight.flatten(1).T.contiguous()
        steps = x.shape[1] - dilation * (weight.shape[1] - 1)
        self.taps = [slice(j * dilation, j * dilation + steps) for j in range(weight.shape[1])]
        self.part_size = max(1, _ROWS_AT_ONCE // (steps * x.shape[2]))

    def operand(self, x: Tensor) -> Tensor:
        return (torch.cat([x[:, tap] for tap in self.taps], dim=-1) if len(self.taps) > 1 else x).flatten(0, 2)

    def output(self, operand: Tensor, bias: Tensor) -> Tensor:
        return torch.addmm(bias, operand, self.kernel)

    def back(self, operand: Tensor, gradient: Tensor, d_kernel: Tensor, d_x: Tensor | None) -> None:
        d_kernel.addmm_(operand.T, gradient)
        if d_x is not None and len(self.taps) == 1:
            torch.mm(gradient, self.kernel.T, out=d_x.flatten(0, 2))
        elif d_x is not None:
            d_x.zero_()
            d_taps = (gradient @ self.kernel.T).view(len(d_x), -1, d_x.shape[2], *self.shape[1:])
            for tap, d_tap in zip(self.taps, d_taps.unbind(3), strict=True):
                d_x[:, tap].add_(d_tap)

    def weight_gradient(self, d_kernel: Tensor) -> Tensor:
        return d_kernel.T.reshape(self.shape)


class Winograd:
    """About half the multiplications, for rounding errors of about 1e-5 (Toom–Cook; Lavin and Gray, 2016).

    A tile of outputs is part of a product of two polynomials, which their values at a few points determine. So the
    kernel and the inputs are transformed to those points, multiplied there, and transformed back.
    """

    part_size = 1

    def __init__(self, x: Tensor, weight: Tensor) -> None:
        transforms = (x.new_tensor(each) for each in _transforms(x.shape[1], weight.shape[1]))
        self.from_kernel, self.from_inputs, self.to_outputs = transforms
        self.kernel = (self.from_kernel @ weight).permute(1, 2, 0).contiguous()

    def operand(self, x: Tensor) -> Tensor:
        return (self.from_inputs @ x[0].flatten(1)).view(len(self.kernel), -1, x.shape[3])

    def output(self, operand: Tensor, bias: Tensor) -> Tensor:
        products = torch.bmm(operand, self.kernel).view(len(self.from_inputs), -1)
        return (self.to_outputs @ products).view(-1, len(bias)).add_(bias)

    def back(self, operand: Tensor, gradient: Tensor, d_kernel: Tensor, d_x: Tensor | None) -> None:
        d_products = (self.to_outputs.T @ gradient.view(len(self.to_outputs), -1)).view(*operand.shape[:2], -1)
        d_kernel.baddbmm_(operand.mT, d_products)
        if d_x is not None:
            d_operand = torch.bmm(d_products, self.kernel.mT).view(len(self.from_inputs), -1)
            torch.mm(self.from_inputs.T, d_operand, out=d_x[0].flatten(1))

    def weight_gradient(self, d_kernel: Tensor) -> Tensor:
        return self.from_kernel.T @ d_kernel.permute(2, 0, 1)


def quickest_product(x: Tensor, weight: Tensor, dilation: int) -> Direct | Winograd:
    (_, length, nodes, channels), width = x.shape, weight.shape[1]
    is_short = dilation == 1 and width in (3, 4) and width + 2 <= length <= _MOST_STEPS
    if is_short and nodes >= _FEWEST_NODES and channels >= _FEWEST_CHANNELS:
        return Winograd(x, weight)
    return Direct(x, weight, dilation)


@cache
def _transforms(length: int, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`[point, tap]` from the kernel, `[point × tile, step]` from the inputs, `[step, point × tile]` to the outputs."""
    steps = length - width + 1
    size = min((3, 4), key=lambda size: math.ceil(steps / size) * (size + width - 1))
    tiles, points = math.ceil(steps / size), size + width - 1

    def powers(terms: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS[: points - 1], terms, increasing=True), np.eye(terms)[-1]])

    inputs, outputs = np.zeros((points, tiles, tiles * size + width - 1)), np.zeros((tiles * size, points, tiles))
    for tile, start in enumerate(range(0, steps, size)):
        inputs[:, tile, start : start + points] = np.linalg.inv(powers(points)).T
        outputs[start : start + size, :, tile] = powers(size).T
    return powers(width), inputs[..., :length].reshape(-1, length), outputs[:steps].reshape(steps, -1)
