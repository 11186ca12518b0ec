"""Sensor health: what is wrong with the readings, and the rule for making faulty ones missing."""

from roadcast.health.assessment import Health, assess
from roadcast.health.cleaning import Cleaner, fit_cleaner
from roadcast.health.outages import sensors_to_drop

__all__ = ["Cleaner", "Health", "assess", "fit_cleaner", "sensors_to_drop"]
