"""Convolutions along time. All layers take `[batch, time, node, channel]`."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

Padding = Literal["none", "both", "causal"]
# "linear" is the gate held open at 1.
Activation = Literal["gate", "relu", "linear"]


def convolve_time(x: Tensor, weight: Tensor, bias: Tensor | None, dilation: int = 1) -> Tensor:
    """Unpadded Σ_j x[t + j·dilation] W_j + b, for `weight[out, j, in]`.

    Our layout is an image with its channels last, which the convolution kernels read and write without a copy.
    """
    kernel = weight[:, :, None].permute(0, 3, 1, 2)
    return functional.conv2d(x.permute(0, 3, 1, 2), kernel, bias, dilation=(dilation, 1)).permute(0, 2, 3, 1)


def tanh(x: Tensor) -> Tensor:
    """By way of the logistic function, whose CPU kernel is several times quicker."""
    return torch.sigmoid(2 * x).mul(2).sub_(1)


class TemporalConv(nn.Module):
    """STGCN's temporal layer: (P + R) ⊙ σ(Q), or ReLU(P + R), where R is the input aligned to the output's channels.

    R is linear in the input, so it is folded into one tap of the kernel and costs nothing.
    """

    def __init__(
        self,
        c_in: int,
        c_out: int,
        width: int,
        activation: Activation = "gate",
        padding: Padding = "none",
        residual: bool = True,
    ) -> None:
        super().__init__()
        self.activation = activation
        self.zeros = {"none": (0, 0), "both": (width // 2, (width - 1) // 2), "causal": (width - 1, 0)}[padding]
        filters = 2 * c_out if activation == "gate" else c_out
        bound = (6 / (width * c_in + filters)) ** 0.5
        self.weight = nn.Parameter(torch.empty(filters, width, c_in).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(filters))
        self.align: Tensor | None
        if residual and c_in > c_out:
            self.align = nn.Parameter(nn.init.xavier_uniform_(torch.empty(c_out, c_in)))
        else:
            self.align = nn.Buffer(torch.eye(c_out, c_in), persistent=False) if residual else None

    def forward(self, x: Tensor) -> Tensor:
        weight: Tensor = self.weight
        if self.align is not None:
            filters, width, _ = weight.shape
            later = self.zeros[1]
            weight = weight + functional.pad(
                self.align[:, None], (0, 0, width - 1 - later, later, 0, filters - len(self.align))
            )
        if any(self.zeros):
            x = functional.pad(x, (0, 0, 0, 0, *self.zeros))
        y = convolve_time(x, weight, self.bias)
        if self.activation == "gate":
            return functional.glu(y)
        return y.relu() if self.activation == "relu" else y
