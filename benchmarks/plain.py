"""STGCN and T-GCN as a competent PyTorch user would write them, to time ours against.

Each is built from one of our networks and takes its weights, so that the outputs can be compared.
"""

import torch
from torch import nn


def dense_matrix(operator, nodes):
    return operator(torch.eye(nodes))


class GatedConv(nn.Module):
    """On `[batch, channel, time, node]`."""

    def __init__(self, ours):
        super().__init__()
        filters, self.width, self.c_in = ours.weight.shape
        self.c_out = filters // 2
        self.conv = nn.Conv2d(self.c_in, filters, (self.width, 1))
        self.conv.weight.data = ours.weight.data.permute(0, 2, 1)[..., None].contiguous()
        self.conv.bias.data = ours.bias.data.clone()

    def forward(self, x):
        residual = x[:, :, self.width - 1 :]
        if self.c_in < self.c_out:
            residual = nn.functional.pad(residual, (0, 0, 0, 0, 0, self.c_out - self.c_in))
        signal, gate = self.conv(x).chunk(2, dim=1)
        return (signal + residual) * torch.sigmoid(gate)


def copied(linear):
    twin = nn.Linear(linear.in_features, linear.out_features, linear.bias is not None)
    twin.load_state_dict(linear.state_dict())
    return twin


def copied_norm(norm):
    twin = nn.LayerNorm(norm.normalized_shape, eps=norm.eps)
    twin.load_state_dict(norm.state_dict())
    return twin


class Block(nn.Module):
    def __init__(self, ours, nodes):
        super().__init__()
        self.first, self.second = GatedConv(ours.first), GatedConv(ours.second)
        self.squeeze, self.mix, self.norm = copied(ours.squeeze), copied(ours.graph.mix), copied_norm(ours.norm)
        self.order = ours.graph.order
        self.laplacian = nn.Buffer(dense_matrix(ours.graph.operator, nodes))

    def forward(self, x):
        z = self.squeeze(self.first(x).permute(0, 2, 3, 1))
        terms = [z, torch.einsum("ij,btjc->btic", self.laplacian, z)]
        while len(terms) < self.order:
            terms.append(2 * torch.einsum("ij,btjc->btic", self.laplacian, terms[-1]) - terms[-2])
        z = torch.relu(self.mix(torch.cat(terms, dim=-1)) + z)
        return self.norm(self.second(z.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class PlainSTGCN(nn.Module):
    """`Conv2d` on batch, channel, time and node, and a dense `einsum` for the graph."""

    def __init__(self, ours, nodes):
        super().__init__()
        self.blocks = nn.Sequential(*(Block(block, nodes) for block in ours.blocks))
        self.collapse, self.norm = GatedConv(ours.head.collapse), copied_norm(ours.head.norm)
        self.hidden, self.output = copied(ours.head.hidden), copied(ours.head.output)
        self.node_bias = nn.Parameter(ours.head.node_bias.data.clone())

    def forward(self, x):
        x = self.collapse(self.blocks(x.permute(0, 3, 1, 2).contiguous()))
        x = self.output(torch.relu(self.hidden(self.norm(x.permute(0, 2, 3, 1))))) + self.node_bias
        return x[:, 0].transpose(1, 2)


class PlainTGCN(nn.Module):
    """Batch first, with a permute to each side of a dense operator at every step."""

    def __init__(self, ours, nodes):
        super().__init__()
        self.adjacency = nn.Buffer(dense_matrix(ours.operator, nodes))
        self.weights = nn.ParameterList(
            each.data.clone() for each in (ours.gate_weight, ours.gate_bias, ours.candidate_weight, ours.candidate_bias)
        )
        self.head = copied(ours.head)

    def convolve(self, step, state, weight, bias):
        joined = torch.cat([step, state], dim=2)
        batch, nodes, channels = joined.shape
        mixed = self.adjacency @ joined.permute(1, 2, 0).reshape(nodes, channels * batch)
        return mixed.reshape(nodes, channels, batch).permute(2, 0, 1) @ weight + bias

    def forward(self, x):
        gate_weight, gate_bias, candidate_weight, candidate_bias = self.weights
        state = x.new_zeros(len(x), x.shape[2], len(candidate_bias))
        for step in x.unbind(1):
            reset, update = torch.sigmoid(self.convolve(step, state, gate_weight, gate_bias)).chunk(2, dim=2)
            candidate = torch.tanh(self.convolve(step, reset * state, candidate_weight, candidate_bias))
            state = update * state + (1 - update) * candidate
        return self.head(state).transpose(1, 2)
