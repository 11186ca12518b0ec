"""Simulated outages, which teach a model to do without a sensor."""

import torch
from torch import Tensor


def with_outages(readings: Tensor, recent: int, share: float) -> Tensor:
    """`[batch, time, node, quantity]` with readings blanked. The last `recent` steps are consecutive.

    About `share` of the sensors are silent, for part of the recent steps or throughout; some windows lose none and
    some lose many. A few windows have no older readings, as when a user brings only the last hour.
    """
    batch, steps, nodes, quantities = readings.shape
    device = readings.device
    severity = 4 * share * torch.rand(batch, 1, 1, device=device) ** 3
    fails, kind = torch.rand(2, batch, 1, nodes, device=device)
    silent_steps = (fails < severity) * torch.where(kind < 0.7, steps, (1 - kind) / 0.3 * recent)
    length, is_short = torch.rand(2, batch, 1, 1, device=device)
    known_steps = torch.where(is_short < 0.1, (length * 2 * recent).clamp(1, recent), steps)
    age = torch.arange(steps - 1, -1, -1, device=device)[:, None]
    blank = ((age < silent_steps) | (age >= known_steps))[..., None]
    if quantities > 1:  # A feed may carry only the forecast quantity.
        lacks_others = torch.rand(batch, 1, 1, 1, device=device) < 0.1
        blank = blank | (lacks_others & (torch.arange(quantities, device=device) > 0))
    return readings.masked_fill(blank, torch.nan)
