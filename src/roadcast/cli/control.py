"""The scores of travel times and of the chance of congestion, on the terminal."""

from typing import TYPE_CHECKING

from roadcast.cli.terminal import print_table, say
from roadcast.core.errors import listed
from roadcast.core.numbers import number, percent
from roadcast.evaluation.control_scores import ControlScores

if TYPE_CHECKING:
    from roadcast.evaluation.record import Record

_MOST_ROUTES = 12


def print_control(scores: ControlScores, record: "Record") -> None:
    task = record.task
    if (jams := scores.jams) and jams.share_congested:
        say(
            f"Chance of {record.peak.name}: Brier score {number(jams.brier)}, against {number(jams.forecast_brier)} "
            f"for a yes or no from the forecast; calibration error {number(jams.calibration_error)}."
        )
    rows, scored = [], [route for route in scores.routes if route.pooled.count]
    for route in scored[:_MOST_ROUTES]:
        score = route.pooled
        errors = [number(value) for value in (route.km, score.mae, score.present_mae, score.usual_mae)]
        rows.append([route.name, *errors, percent(score.coverage), number(score.width)])
    if rows:
        header = ["route", "km", "MAE", "at present speeds", "usual time", f"{100 * task.level:g}% cover", "width"]
        more = f"; the first {len(rows)} of {len(scored):,} routes" * (len(scored) > len(rows))
        print_table(f"Errors of travel times in minutes, over all departures{more}", header, rows)
    if unscored := [route.name for route in scores.routes if not route.pooled.count]:
        say(
            f"No trip could be scored on {listed(unscored)}: it takes longer than the horizon, or over a fifth of its "
            "length has no readings. A longer --horizon, or shorter --routes, may help.",
            "yellow",
        )
