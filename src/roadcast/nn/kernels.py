"""The convolution along time and its gate, with their gradient written out for a CPU.

There, torch finds a convolution's weight gradient at a third of the rate of a matrix product, and computes the gate's
logistic function a second time. A GPU and the export use torch's own operators.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_ROWS_AT_ONCE = 4096  # So that the gradient's temporary matrices stay in the processor's cache.


def convolve_time(x: Tensor, weight: Tensor, bias: Tensor, dilation: int = 1, gated: bool = False) -> Tensor:
    """Unpadded Σ_j x[t + j·dilation] W_j + b, for `x[batch, time, node, in]` and `weight[out, j, in]`.

    If `gated`, the halves of that are P and Q, and the result is P ⊙ σ(Q).
    """
    if x.is_cpu and torch.is_grad_enabled() and not torch.compiler.is_exporting():
        return _Convolution.apply(x, weight, bias, dilation, gated)
    y = _convolved(x, weight, bias, dilation)
    return functional.glu(y) if gated else y


def _convolved(x: Tensor, weight: Tensor, bias: Tensor, dilation: int) -> Tensor:
    """Our layout is an image with its channels last, which the convolution kernels read and write without a copy."""
    if weight.shape[1] == 1:
        return functional.linear(x, weight[:, 0], bias)
    kernel = weight[:, :, None].permute(0, 3, 1, 2)
    return functional.conv2d(x.permute(0, 3, 1, 2), kernel, bias, dilation=(dilation, 1)).permute(0, 2, 3, 1)


def _through_gate(gradient: Tensor, opening: Tensor, output: Tensor) -> Tensor:
    """From the gradient of P ⊙ σ(Q) to those of P and Q, side by side. `opening` is σ(Q)."""
    both = output.new_empty(*output.shape[:-1], 2 * output.shape[-1])
    d_signal, d_gate = both.chunk(2, dim=-1)
    torch.mul(gradient, opening, out=d_signal)
    torch.sub(gradient, d_signal, out=d_gate).mul_(output)  # As P σ (1 − σ) is the output times 1 − σ.
    return both


class _Convolution(torch.autograd.Function):
    """With the steps that each output reads laid side by side, either gradient is one matrix product."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, dilation: int, gated: bool) -> Tensor:
        ctx.dilation, y = dilation, _convolved(x, weight, bias, dilation)
        if not gated:
            ctx.save_for_backward(x, weight)
            return y
        signal, gate = y.chunk(2, dim=-1)
        opening = gate.sigmoid()
        output = signal * opening
        ctx.save_for_backward(x, weight, opening, output)
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, *gate = ctx.saved_tensors
        (filters, width, channels), (steps, nodes) = weight.shape, gradient.shape[1:3]
        taps = [slice(j * ctx.dilation, j * ctx.dilation + steps) for j in range(width)]
        d_x = x.new_empty(x.shape) if ctx.needs_input_grad[0] else None
        matrix, d_matrix, d_bias = weight.flatten(1), x.new_zeros(width * channels, filters), x.new_zeros(filters)
        size = max(1, _ROWS_AT_ONCE // (steps * nodes))
        for start in range(0, len(x), size):
            part = slice(start, start + size)
            d_rows = _through_gate(gradient[part], *(each[part] for each in gate)) if gate else gradient[part]
            d_rows = d_rows.reshape(-1, filters)
            d_bias += d_rows.sum(0)
            rows = torch.cat([x[part, tap] for tap in taps], dim=-1) if width > 1 else x[part]
            d_matrix.addmm_(rows.flatten(0, 2).T, d_rows)
            if d_x is not None and width == 1:
                torch.mm(d_rows, matrix, out=d_x[part].flatten(0, 2))
            elif d_x is not None:
                d_taps, d_part = (d_rows @ matrix).view(-1, steps, nodes, width, channels), d_x[part].zero_()
                for tap, d_tap in zip(taps, d_taps.unbind(3), strict=True):
                    d_part[:, tap].add_(d_tap)
        return d_x, d_matrix.T.reshape(weight.shape), d_bias, None, None
