"""Statistics of observed readings, for bringing them to a scale that networks like."""

from typing import Literal

import torch
from torch import Tensor

from roadcast.core.sampling import tiles

Scaling = Literal["z-score", "z-score-per-sensor", "min-max"]


def fit_scaling(values: Tensor, scaling: Scaling) -> tuple[Tensor, Tensor]:
    """The centre and scale `[node, quantity]` of `[time, node, quantity]`, from observed values alone."""
    count, total, squares = torch.zeros(3, *values.shape[1:], dtype=torch.float64)
    low, high = torch.full(values.shape[2:], torch.inf), torch.full(values.shape[2:], -torch.inf)
    for rows in tiles(len(values), values[0].numel(), at_least=16):
        chunk = values[rows].cpu()
        known = chunk.nan_to_num().double()
        count += torch.eq(chunk, chunk, out=torch.empty_like(chunk)).sum(0)  # Quicker than a mask of NaN.
        total += known.sum(0)
        squares += known.square_().sum(0)
        if scaling == "min-max":
            low = torch.minimum(low, chunk.nan_to_num(torch.inf).amin((0, 1)))
            high = torch.maximum(high, chunk.nan_to_num(-torch.inf).amax((0, 1)))
    centre = (total.sum(0) / count.sum(0)).nan_to_num()
    scale = (squares.sum(0) / count.sum(0) - centre.square()).clamp(min=0).sqrt()
    if scaling == "min-max":
        centre, scale = low.nan_to_num(posinf=0), (high - low).nan_to_num(neginf=0)
    scale = torch.where(scale > 1e-6 * centre.abs(), scale, centre.abs().clamp(min=1))
    if scaling == "z-score-per-sensor":
        centre = torch.where(count > 0, total / count, centre)
        own = (squares / count - centre.square()).clamp(min=0).sqrt()
        # A sensor that hardly moved in training must not blow up when it does.
        scale = torch.where(count > 1, own.clamp(min=0.02 * scale), scale)
    return centre.expand(values.shape[1:]).float(), scale.expand(values.shape[1:]).float()
