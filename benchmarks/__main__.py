import argparse
import json
from pathlib import Path

from benchmarks import (
    accuracy,
    calibration,
    chart,
    commands,
    default_model,
    endurance,
    estimators,
    features,
    fitting,
    gate,
    many_classes,
    overload,
    predicting,
    serving,
    sweep,
    text,
    tuning,
)
from benchmarks.datasets import Data
from benchmarks.measuring import RESULTS

PARTS = {
    "default": default_model.quality,
    "default-time": default_model.whole_command,
    "million": default_model.million_rows,
    "rbf": fitting.rbf,
    "linear": fitting.linear,
    "squared": fitting.squared,
    "rest": fitting.rest,
    "sweep": sweep.sweep,
    "perceptron": fitting.perceptron,
    "perceptron-rest": many_classes.perceptron_against_rest,
    "curve": many_classes.learning_curve,
    "classes": many_classes.scoring,
    "sklearn": estimators.drop_in,
    "text-accuracy": text.accuracy,
    "text-training": text.training,
    "text-scoring": text.scoring,
    "text-size": text.size,
    "memory": commands.memory,
    "predict": predicting.kernel_prediction,
    "command": commands.whole_command,
    "files": commands.large_files,
    "first-run": commands.first_run,
    "accuracy": accuracy.accuracy,
    "tuning": tuning.tuning,
    "calibration": calibration.calibration,
    "gate": gate.gate,
    "features-training": features.training,
    "features-scoring": features.scoring,
    "features-http": features.requests,
    "serving": serving.serving,
    "endurance": endurance.endurance,
    "overload": overload.overload,
    "worker-memory": overload.worker_memory,
}

parser = argparse.ArgumentParser(prog="benchmarks")
parser.add_argument("parts", nargs="*", help=f"Any of {', '.join(PARTS)}. By default all.")
parser.add_argument("--data", type=Path, help="A folder of the public data sets. Without it, only generated data.")
parser.add_argument("--only", nargs="+", default=[], help="Only the cases whose names contain one of these.")
arguments = parser.parse_args()
if unknown := set(arguments.parts) - set(PARTS):
    parser.error(f"no such part: {', '.join(unknown)}")
RESULTS.mkdir(exist_ok=True)
for part in arguments.parts or PARTS:
    rows = []
    print(f"\n## {part}\n")
    for row in PARTS[part](Data(arguments.data, arguments.only)):
        if not rows or row.keys() != rows[-1].keys():
            print(f"{chr(10) * bool(rows)}| {' | '.join(row)} |\n|{' --- |' * len(row)}")
        print(f"| {' | '.join(map(str, row.values()))} |", flush=True)
        rows.append(row)
    (RESULTS / f"{part}.json").write_text(json.dumps(rows))
chart.draw()
