"""What a training that did not start from chance began with, and whether it did any better."""

from typing import Literal

from pydantic import BaseModel

from roadcast.core.numbers import number

Source = Literal["earlier run", "speeds", "counts"]


class Start(BaseModel, frozen=True):
    """The MAE on the same validation windows of the weights from `source`, and of those that training made of them."""

    source: Source
    mae: float
    trained_mae: float

    @property
    def is_kept(self) -> bool:
        return self.mae <= self.trained_mae

    @property
    def sentence(self) -> str:
        pretrained = f"the weights that were pretrained on other roads' {self.source}"
        whose = "the earlier run's weights" if self.source == "earlier run" else pretrained
        outcome = f"did not improve on {whose}, so they are kept" if self.is_kept else f"improved on {whose}"
        figures = f"MAE {number(self.trained_mae)} against their {number(self.mae)}"
        return f"Training {outcome}: {figures} on the validation days."
