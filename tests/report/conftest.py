import numpy as np
import pytest

import roadcast


@pytest.fixture(scope="session")
def city():
    return roadcast.simulate_city(days=5)


@pytest.fixture(scope="session")
def speeds(city):
    """Twelve sensors, with two hours of the test day in which none reports."""
    speeds = city.speeds.iloc[:, :12].copy()
    speeds.loc["2025-03-07 02:00":"2025-03-07 03:55"] = np.nan
    return speeds


@pytest.fixture(scope="session")
def run(city, speeds):
    return roadcast.train(speeds, sensors=city.sensors, model="autoregression", quantity="speed", unit="km/h")
