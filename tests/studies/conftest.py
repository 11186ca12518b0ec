import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def speeds():
    """Six sensors with a daily wave, hourly for ten days."""
    times = pd.date_range("2025-03-03", periods=240, freq="1h", name="time")
    wave = 60 + 10 * np.sin(np.arange(240)[:, None] * np.pi / 12 + np.arange(6) / 3)
    return pd.DataFrame(wave + np.random.default_rng(0).normal(size=wave.shape), times, list("abcdef"))


@pytest.fixture
def quick():
    """Options for trainings of a few steps."""
    return {"horizon": 2, "epochs": 2, "batch_size": 64, "device": "cpu"}


class Steps:
    """An observer that counts training steps, and presses Ctrl-C at one of them."""

    def __init__(self, interrupt_at=None):
        self.count, self.interrupt_at = 0, interrupt_at

    def __call__(self, share, history):
        self.count += 1
        if self.count == self.interrupt_at:
            raise KeyboardInterrupt


@pytest.fixture
def steps():
    return Steps
