"""Experiments that train many times on the same readings."""

from roadcast.studies.ablation import ablate
from roadcast.studies.comparison import compare
from roadcast.studies.result import Study
from roadcast.studies.tuning import tune

__all__ = ["Study", "ablate", "compare", "tune"]
