"""Draws the figures of `compare.py`, which come as JSON on stdin, into the file that its argument names."""

import json
import sys

from matplotlib.figure import Figure

NAMES = {"seams": "Seams", "celery": "Bare Celery", "dbos": "DBOS", "temporal": "Temporal (dev server)"}
PANELS = {"jobs_a_second": "Jobs a second (more is better)", "latency_ms": "Idle submit to result, ms (less is better)"}

found, figure = json.load(sys.stdin), Figure((9, 2.2), layout="constrained")
for axes, (key, title) in zip(figure.subplots(1, 2, sharey=True), PANELS.items(), strict=True):
    colours = ["#2563eb" if name == "seams" else "#9ca3af" for name in found]
    bars = axes.barh([NAMES[name] for name in found], [each[key] for each in found.values()], 0.6, color=colours)
    axes.bar_label(bars, fmt="%.0f", padding=3)
    axes.set_title(title, loc="left", fontsize=10)
    axes.set_xticks([])
    axes.tick_params(length=0)
    axes.margins(x=0.1)
    axes.spines[:].set_visible(False)
axes.invert_yaxis()
figure.savefig(sys.argv[1], dpi=130, metadata={"Software": None})
