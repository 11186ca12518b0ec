"""The usual ways in which a forecaster fails although its loss falls, each with its evidence and a mend."""

from roadcast.diagnoses.rules import Sample, diagnose
from roadcast.diagnoses.witness import Witness

__all__ = ["Sample", "Witness", "diagnose"]
