"""The run's page: accuracy, the confusion matrix and each action's recall. It needs no network to open."""

import html

import jinja2
import numpy as np
from plotly import graph_objects

from roadcast.actions.record import RECALL_HEADER, ActionRecord, Scores

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Action classifier</title>
<style>
body { font: 16px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem; }
table { border-collapse: collapse; }
th, td { padding: 0.2rem 0.8rem; border-bottom: 1px solid #ddd; text-align: right; }
tr > :first-child { text-align: left; }
</style>
<h1>Action classifier</h1>
<p>{{ record.verdict }}</p>
{% if record.test %}
<h2>Confusion matrix</h2>
<p>Each cell counts test clips. Its shade is its share of the row.</p>
{{ picture | safe }}
<h2>Recall</h2>
<table>
<tr>{% for name in header %}<th>{{ name }}</th>{% endfor %}</tr>
{% for row in record.test.rows() %}<tr>{% for cell in row %}<td>{{ cell }}</td>{% endfor %}</tr>
{% endfor %}</table>
{% endif %}
</html>
"""


def report_page(record: ActionRecord) -> str:
    picture = ""
    if record.test:
        figure = confusion_figure(record.test.network)
        picture = figure.to_html(full_html=False, div_id="confusion", config={"displaylogo": False})
    return jinja2.Template(_PAGE, autoescape=True).render(record=record, header=RECALL_HEADER, picture=picture)


def confusion_figure(scores: Scores) -> graph_objects.Figure:
    """True actions down the side, and predicted ones along the bottom."""
    actions = sorted(set(scores.confusion).union(*scores.confusion.values()))
    counts = np.array([[scores.confusion.get(true, {}).get(answer, 0) for answer in actions] for true in actions])
    names = [html.escape(action, quote=False) for action in actions]  # Plotly reads tags in labels.
    heatmap = graph_objects.Heatmap(
        z=counts / counts.sum(axis=1, keepdims=True).clip(min=1),
        x=names,
        y=names,
        text=np.where(counts > 0, counts.astype(str), ""),
        texttemplate="%{text}",
        hovertemplate="%{y} taken for %{x}: %{z:.0%}<extra></extra>",
        colorscale="Blues",
        zmin=0,
        zmax=1,
        showscale=False,
        xgap=1,
        ygap=1,
    )
    axis = {"type": "category", "dtick": 1, "automargin": True, "showgrid": False}
    return graph_objects.Figure(heatmap).update_layout(
        template="plotly_white",
        height=280 + 20 * len(actions),
        margin={"t": 10},
        xaxis={**axis, "title": "Predicted"},
        yaxis={**axis, "title": "True", "autorange": "reversed"},
    )
