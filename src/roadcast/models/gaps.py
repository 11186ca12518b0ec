"""Filling gaps from the past alone."""

import torch
from torch import Tensor

REACH = 15  # How many steps a reading is carried forward.


def carried_forward(values: Tensor, reach: int = REACH) -> Tensor:
    """`[batch, time, ...]` with each NaN replaced by the latest value at most `reach` steps before it, if any.

    The first `reach` steps are used up. `reach` is one less than a power of two, as the distance doubles each time.
    """
    if values.device.type == "cpu" and not torch.compiler.is_exporting() and not values[:, reach:].sum().isnan():
        return values[:, reach:]
    for doubling in range(reach.bit_length()):
        later, earlier = values[:, 2**doubling :], values[:, : -(2**doubling)]
        values = torch.where(later.isnan(), earlier, later)
    return values


def windows(values: Tensor, length: int) -> Tensor:
    """Every run of `length` steps in `[batch, time, ...]`, as `[window, length, ...]`, batch-major."""
    if values.shape[1] == length:
        return values
    return values.unfold(1, length, 1).movedim(-1, 2).flatten(0, 1)
