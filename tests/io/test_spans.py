import numpy as np
import pytest

from roadcast.io.feed.spans import neighbours, steps_in, touching


@pytest.mark.parametrize("seed", range(20))
def test_spans_agree_with_sets(seed):
    rng = np.random.default_rng(seed)
    spans = np.sort(rng.integers(-20, 20, (seed % 5, 2)))
    sets, steps = [set(range(first, last + 1)) for first, last in spans], np.unique(rng.integers(-20, 20, 3))
    assert steps_in(spans).tolist() == sorted(set().union(*sets))
    assert touching(spans, steps).tolist() == [not each.isdisjoint(steps) for each in sets]


def test_neighbours_are_three_to_either_side_and_within_reach():
    among = np.array([1, 2, 3, 4, 5, 6, 9, 40])
    assert neighbours(np.array([5, 6]), among, reach=10).tolist() == [2, 3, 4, 9]
    assert neighbours(np.array([25]), among, reach=10).tolist() == []
