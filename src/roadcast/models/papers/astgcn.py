"""ASTGCN (Guo et al., 2019): attention over time and over nodes, on the recent history."""

from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn

from roadcast.core.graph import scaled_laplacian
from roadcast.models.forecaster import COUNTS, Budget, Count, Setup, Width, sizes_around
from roadcast.models.scaled import InputNames, NetworkConfig, refuse_large_graph
from roadcast.nn.spatial import chebyshev_terms
from roadcast.nn.temporal import TemporalConv


class ASTGCNConfig(NetworkConfig):
    """Chebyshev convolutions whose terms are weighted by spatial attention."""

    inputs: InputNames = ("clock",)
    anchor: bool = True
    channels: Width = Field(default=32, description="Graph and temporal filters; the paper has 64.")
    blocks: Count = Field(default=2, description="Attention blocks.")
    order: Count = Field(default=3, description="Chebyshev terms K.")

    def network(self, setup: Setup, channels: int) -> nn.Module:
        refuse_large_graph(setup, "astgcn")
        return ASTGCN(self, setup, channels)

    def activations(self, setup: Setup) -> int:
        return self.blocks * ((self.order + 4) * setup.task.history * self.channels + (self.order + 3) * setup.nodes)

    def budget(self) -> Budget:
        return Budget(batch=1024, total=2_000_000, epochs=40)

    def training_defaults(self) -> dict[str, Any]:
        return {"learning_rate": 0.01, "optimiser": "muon"}

    def reads_graph(self) -> bool:
        return self.order > 1

    def variants(self) -> dict[str, dict[str, Any]]:
        return {"order-1": {"order": 1}, "one-block": {"blocks": 1}} | super().variants()

    def search_space(self) -> dict[str, list[Any]]:
        return {"order": COUNTS, "blocks": COUNTS, "channels": sizes_around(self.channels)}


class _Attention(nn.Module):
    """Scores between the positions of the first axis of `[batch, position, other, channel]`, summing to 1 by column."""

    def __init__(self, positions: int, others: int, channels: int) -> None:
        super().__init__()
        # The release draws vectors from [0, 1]. Dividing by their length keeps the logistic function from saturating.
        self.pool = nn.Parameter(torch.rand(others) / others)
        self.left = nn.Parameter(nn.init.xavier_uniform_(torch.empty(channels, others)))
        self.right = nn.Parameter(torch.rand(channels) / channels)
        self.bias = nn.Parameter(nn.init.xavier_uniform_(torch.empty(positions, positions)))
        self.mix = nn.Parameter(nn.init.xavier_uniform_(torch.empty(positions, positions)))

    def forward(self, x: Tensor) -> Tensor:
        product = (self.pool @ x) @ self.left @ (x @ self.right).mT
        return (self.mix @ (product + self.bias).sigmoid()).softmax(1)


class _Block(nn.Module):
    def __init__(self, config: ASTGCNConfig, steps: int, nodes: int, c_in: int) -> None:
        super().__init__()
        self.over_time, self.over_nodes = _Attention(steps, nodes, c_in), _Attention(nodes, steps, c_in)
        self.node_axes: dict[str, tuple[int, ...]] = {"over_time.pool": (0,), "over_time.left": (1,)}
        self.node_axes |= {"over_nodes.bias": (0, 1), "over_nodes.mix": (0, 1)}
        self.graph = nn.Linear(config.order * c_in, config.channels, bias=False)
        self.temporal = TemporalConv(config.channels, config.channels, 3, "linear", "both", residual=False)
        self.residual = nn.Linear(c_in, config.channels)
        self.norm = nn.LayerNorm(config.channels)

    def forward(self, x: Tensor, terms: Tensor) -> Tensor:
        attended = (self.over_time(x).mT @ x.flatten(2)).view(x.shape)
        # Each column of the attention sums to 1, which would shrink the signal by the number of nodes.
        attention = self.over_nodes(attended.transpose(1, 2)) * x.shape[2]
        own = x * attention.diagonal(dim1=1, dim2=2)[:, None, :, None]  # T₀ is the identity, and needs no product.
        by_node = x.transpose(1, 2).flatten(2)
        others = [((term * attention).mT @ by_node).unflatten(2, (x.shape[1], -1)) for term in terms[1:]]
        mixed = torch.cat([own, *(each.transpose(1, 2) for each in others)], dim=-1)
        return self.norm((self.temporal(self.graph(mixed).relu()) + self.residual(x)).relu())


class ASTGCN(nn.Module):
    """The Chebyshev terms come from matrix products; the release multiplies element by element, by mistake."""

    def __init__(self, config: ASTGCNConfig, setup: Setup, channels: int) -> None:
        super().__init__()
        operator = torch.tensor(scaled_laplacian(setup.graph.undirected()).toarray(), dtype=torch.float32)
        terms = chebyshev_terms(torch.eye(setup.nodes), operator.matmul, config.order)
        self.terms = nn.Buffer(torch.stack(terms), persistent=False)
        widths = [channels] + [config.channels] * (config.blocks - 1)
        self.blocks = nn.ModuleList(_Block(config, setup.task.history, setup.nodes, c_in) for c_in in widths)
        self.head = nn.Linear(setup.task.history * config.channels, setup.task.horizon)

    def forward(self, x: Tensor) -> Tensor:
        for block in self.blocks:
            x = block(x, self.terms)
        return self.head(x.transpose(1, 2).flatten(2)).mT
