"""A refresh may run unattended, so it must not put a bad run in the place of a good one."""

from pathlib import Path

from roadcast.core.errors import InputError
from roadcast.engine.loop import BadResult
from roadcast.evaluation.record import Record
from roadcast.evaluation.scores import Evaluation
from roadcast.runs.loading import load_record


def check_replacement(folder: Path, refreshed: Record) -> None:
    """Refuse if the run in the folder beat its baselines, and the refreshed model loses to one on any days scored."""
    lost = [part for part in (refreshed.validation, refreshed.evaluation) if not _wins(refreshed.model, part)]
    if lost and _holds_good_run(folder):
        raise BadResult(
            f"The run in {folder} is left as it was, because the refreshed {lost[0].verdict(refreshed.model)}",
            hint="Inspect the new readings, or bring more days. With another --out, the refresh is saved.",
        )


def _wins(model: str, part: Evaluation) -> bool:
    return part.mae(model) < part.mae(part.best_baseline(model))


def _holds_good_run(folder: Path) -> bool:
    try:
        record = load_record(folder)
    except InputError:
        return False
    return _wins(record.model, record.evaluation)
