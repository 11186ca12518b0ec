"""Long loops say how far they are."""

import logging

from roadcast.core.progress import with_progress


def test_a_long_loop_tells_the_time_left_and_a_short_one_says_nothing(monkeypatch, caplog):
    now = [0]
    monkeypatch.setattr("roadcast.core.progress.time.monotonic", lambda: now[0])
    with caplog.at_level(logging.INFO, "roadcast"):
        for seconds in with_progress("Quick", [1] * 8):
            now[0] += seconds
        for seconds in with_progress("Slow", [6] * 5):
            now[0] += seconds
    assert caplog.messages == ["Slow: 40%, about 18 s left.", "Slow: 80%, about 6 s left."]
