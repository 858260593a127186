"""One picture of the leads in fitting, scoring, tuning and serving, losses included."""

import json

from matplotlib.figure import Figure

from benchmarks.measuring import RESULTS

PANELS = {
    "rbf": ("RBF fit, against the faster of LIBSVM and intelex", "lead"),
    "linear": ("Linear fit, against the fastest exact peer", "lead"),
    "perceptron": ("Perceptron epoch, against scikit-learn", "lead"),
    "predict": ("RBF scores for 2,000 rows, against intelex", "lead on intelex, 2,000"),
    "tuning": ("Tuning, against GridSearchCV(SVC)", "lead on LIBSVM"),
    "serving": ("Requests a second, against FastAPI and ONNX", "lead on FastAPI"),
}


def draw():
    figure = Figure(figsize=(13, 11), layout="constrained")
    for axes, (part, (title, column)) in zip(figure.subplots(3, 2).flat, PANELS.items(), strict=True):
        file = RESULTS / f"{part}.json"
        rows = [row for row in (json.loads(file.read_text()) if file.exists() else []) if row.get(column, "-") != "-"]
        leads = [float(row[column].removesuffix("x")) for row in rows]
        colours = ["#2563eb" if lead >= 2 else "#ca8a04" if lead >= 1 else "#dc2626" for lead in leads]
        bars = axes.barh(
            [next(iter(row.values())) for row in rows], [lead - 1 for lead in leads], left=1, color=colours
        )
        axes.bar_label(bars, [row[column] for row in rows], padding=3)
        axes.set(xscale="log", xlim=(0.2, max([100, *leads]) * 2))
        axes.set_xticks([0.5, 1, 2, 5, 10, 100], ["0.5x", "1x", "2x", "5x", "10x", "100x"])
        axes.set_title(title, loc="left", fontsize=11, fontweight="bold")
        axes.axvline(1, color="black", linewidth=1)
        axes.axvline(2, color="grey", linewidth=1, linestyle="--")
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(RESULTS / "benchmarks.png", dpi=80)
