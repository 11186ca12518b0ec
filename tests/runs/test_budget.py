from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from roadcast.config.run import Config
from roadcast.models.forecaster import Budget, Setup
from roadcast.models.registry import model_config
from roadcast.models.series import Series
from roadcast.prepare.dataset import prepare_dataset
from roadcast.runs.problem import forecasting_problem


@pytest.fixture(scope="module")
def steps_for():
    """The steps that a budget gives 1,000 windows of two sensors, where a batch of 20 samples makes 100 an epoch."""
    speeds = np.random.default_rng(0).uniform(40, 60, (1600, 2))
    table = pd.DataFrame(speeds, pd.date_range("2024-03-04", periods=1600, freq="5min"), ["a", "b"])
    dataset = prepare_dataset(table, Config())
    model = model_config({"name": "lstm"}).build(Setup(dataset.task, dataset.graph))
    training = Series(dataset.readings, dataset.task), np.arange(1000)

    def steps(max_time=None, **budget):
        budget = Budget(**{"batch": 20, "total": 10**6, "epochs": 7, "fewest_steps": 1} | budget)
        options = Config().model_copy(update={"max_time": max_time})
        return forecasting_problem(model, training, None, budget, options).total_batches

    return steps


@pytest.mark.parametrize(
    ("budget", "steps"),
    [
        ({}, 700),
        ({"total": 600}, 30),
        ({"enough": 5000}, 250),
        ({"enough": 600}, 100),  # Not before every window has been seen,
        ({"enough": 600, "total": 1000}, 50),  # unless the total comes first.
        ({"enough": 600, "fewest_steps": 120}, 120),
        ({"enough": 600, "total": 1000, "max_time": timedelta(hours=1)}, 700),
    ],
)
def test_the_first_limit_that_is_reached_ends_the_training(steps_for, budget, steps):
    assert steps_for(**budget) == steps
