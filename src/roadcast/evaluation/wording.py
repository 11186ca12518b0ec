"""What the readings beyond a sensor's threshold are called. A high count is no sign of a jam."""

from typing import NamedTuple

from roadcast.core.readings import Quantity


class PeakWords(NamedTuple):
    name: str
    during: str
    spells: str
    definition: str


_CONGESTION = PeakWords("congestion", "in congestion", "jams", "a speed under 60% of the sensor’s free flow")
_BUSY = PeakWords("busy traffic", "when busy", "busy spells", "a reading in the sensor’s top tenth")


def peak_words(quantity: Quantity) -> PeakWords:
    return _CONGESTION if quantity.is_speed else _BUSY
