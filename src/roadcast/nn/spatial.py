"""Layers that mix nodes over a graph. All take `[..., node, channel]`."""

from collections.abc import Callable

import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from roadcast.nn.operator import GraphOperator

_EMBEDDING = 10


def chebyshev_terms(x: Tensor, operator: Callable[[Tensor], Tensor], order: int) -> list[Tensor]:
    """T_0 x … T_(order−1) x, by the recurrence T_k = 2 S T_(k−1) − T_(k−2)."""
    terms = [x, operator(x)] if order > 1 else [x]
    while len(terms) < order:
        terms.append(2 * operator(terms[-1]) - terms[-2])
    return terms


class LearnedAdjacency(nn.Module):
    """Graph WaveNet's adaptive matrix, softmax(ReLU(E₁ E₂ᵀ)) by rows. It is dense."""

    def __init__(self, nodes: int) -> None:
        super().__init__()
        self.node_axes = {"receiver": (0,), "sender": (0,)}
        self.receiver = nn.Parameter(torch.randn(nodes, _EMBEDDING))
        self.sender = nn.Parameter(torch.randn(nodes, _EMBEDDING))

    def multiplier(self) -> Callable[[Tensor], Tensor]:
        """Multiplies features `[node, ...]` by the matrix, which it works out only once."""
        matrix = (self.receiver @ self.sender.T).relu().softmax(1)
        return lambda x: (matrix @ x.flatten(1)).view(x.shape)

    def forward(self, x: Tensor) -> Tensor:
        return self.multiplier()(x)


class ChebyshevConv(nn.Module):
    """Σ_k T_k X Θ_k + b over `order` terms, reaching `order` − 1 hops (Defferrard et al., 2016)."""

    def __init__(self, operator: nn.Module, c_in: int, c_out: int, order: int, bias: bool = True) -> None:
        super().__init__()
        self.operator, self.order = operator, order
        self.mix = nn.Linear(order * c_in, c_out, bias)

    def forward(self, x: Tensor) -> Tensor:
        terms = chebyshev_terms(x.movedim(-2, 0).contiguous(), self.operator, self.order)
        return self.mix(torch.cat(terms, dim=-1)).movedim(0, -2)


class FirstOrderConv(nn.Module):
    """S X Θ + b (Kipf and Welling, 2017)."""

    def __init__(self, operator: GraphOperator, c_in: int, c_out: int, bias: bool = True) -> None:
        super().__init__()
        self.operator = operator
        self.mix = nn.Linear(c_in, c_out, bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.mix(self.operator(x.movedim(-2, 0).contiguous())).movedim(0, -2)


class GraphAttention(nn.Module):
    """Each node weighs itself and its neighbours by their features (Veličković et al., 2018), with heads joined.

    Only the pattern of `weights` counts, and the work is by edge.
    """

    def __init__(self, weights: sparse.csr_array, c_in: int, c_out: int, heads: int) -> None:
        super().__init__()
        edges = (weights + sparse.eye_array(weights.shape[0])).tocoo()
        self.receivers = nn.Buffer(torch.tensor(edges.row, dtype=torch.int64), persistent=False)
        self.senders = nn.Buffer(torch.tensor(edges.col, dtype=torch.int64), persistent=False)
        self.project = nn.Linear(c_in, c_out, bias=False)
        self.attend = nn.Parameter(torch.randn(2, heads, c_out // heads) * (heads / c_out) ** 0.5)

    def forward(self, x: Tensor) -> Tensor:
        z = self.project(x.movedim(-2, 0)).unflatten(-1, self.attend.shape[1:])
        as_receiver, as_sender = (z * self.attend[0]).sum(-1), (z * self.attend[1]).sum(-1)
        scores = as_receiver.index_select(0, self.receivers) + as_sender.index_select(0, self.senders)
        scores = functional.leaky_relu(scores, 0.2)
        peak = self._gathered(scores.detach(), len(z), "amax")
        shares = (scores - peak.index_select(0, self.receivers)).exp()
        total = self._gathered(shares[..., None] * z.index_select(0, self.senders), len(z), "sum")
        return functional.elu(total / self._gathered(shares, len(z), "sum")[..., None]).flatten(-2).movedim(0, -2)

    def _gathered(self, edges: Tensor, nodes: int, reduce: str) -> Tensor:
        """The sum or maximum of `[edge, ...]` over each node's incoming edges."""
        flat = edges.flatten(1)
        index = self.receivers[:, None].expand_as(flat)
        if reduce == "sum":
            result = flat.new_zeros(nodes, flat.shape[1]).scatter_add(0, index, flat)
        else:
            result = flat.new_full((nodes, flat.shape[1]), -torch.inf).scatter_reduce(0, index, flat, reduce)
        return result.unflatten(1, edges.shape[1:])
