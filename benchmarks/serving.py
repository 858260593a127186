"""`marginserve serve`, as it runs by default, against MLServer, LitServe and plain Flask."""

import json
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC

from benchmarks.datasets import curved, customers
from benchmarks.load import Call, free_port, running
from benchmarks.measuring import MARGINSERVE, duration, ratio

PROGRAMS = Path(__file__).with_name("peer_programs")
MLSERVER = Path(sys.prefix, "mlserver", "bin", "mlserver")


def numbers():
    X, y = curved(8000, 30)
    return pd.DataFrame(X.round(6), columns=[f"x{at}" for at in range(30)]).assign(label=y)


def train_ours(folder, name, frame, *flags):
    frame.to_csv(folder / "rows.csv", index=False)
    command = [MARGINSERVE, "train", folder / "rows.csv", "--name", name, "--store", folder / "store", *flags]
    return json.loads(subprocess.check_output([*command, "--json"]))


def serve_ours(folder, probe, program=(MARGINSERVE,), flags=()):
    port = free_port()
    return running([*program, "serve", "--store", folder / "store", "--bind", f"127.0.0.1:{port}", *flags], port, probe)


def mlserver_model(folder, name, model):
    (place := folder / "mlserver" / name).mkdir(parents=True)
    joblib.dump(model, place / "model.joblib")
    settings = {"name": name, "implementation": "mlserver_sklearn.SKLearnModel", "parameters": {"uri": "model.joblib"}}
    (place / "model-settings.json").write_text(json.dumps(settings))


def mlserver_port(folder):
    """Writes its settings, and returns the port that it will listen on."""
    settings = {"parallel_workers": 0, "debug": False, "gzip_enabled": False, "host": "127.0.0.1"}
    settings |= {"http_port": free_port(), "grpc_port": free_port(), "metrics_port": free_port()}
    (folder / "mlserver" / "settings.json").write_text(json.dumps(settings))
    return settings["http_port"]


def serving(data):
    table, mixed = numbers(), customers(7000)
    if data.folder:
        mixed = pd.read_csv(data.folder / "Telco-Customer-Churn.csv", na_values=" ").dropna().drop(columns="customerID")
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        vectors = _train_all(folder, table, mixed)
        works = _works(table.drop(columns="label"), mixed.drop(columns="Churn"), vectors)
        servers = _start_all(stack, folder, *works["1 row, by position"])
        at_start = {peer: server.worker_mb() for peer, server in servers.items()}
        for work, (ours, theirs) in works.items():
            if not data.wants(work):
                continue
            calls = {"ours": ours, "MLServer": theirs}
            if work in ("1 row, by position", "1,000 rows, JSON"):
                document = json.loads(ours.body)
                plain = Call.of("/predict", {"instances": document.get("instances") or [document["features"]]})
                calls |= {"LitServe": plain, "Flask": plain}
            rounds = [{peer: servers[peer].load(call) for peer, call in calls.items()} for _ in range(3)]
            rate, slow = (
                {peer: statistics.median(each[peer][at] for each in rounds) for peer in calls} for at in (0, 1)
            )
            row = {"work": work, **{peer: f"{rate[peer]:,.0f}" if peer in rate else "-" for peer in servers}}
            row["lead"] = ratio(rate["ours"] / rate["MLServer"])
            yield row | {"our p99": duration(slow["ours"]), "MLServer's p99": duration(slow["MLServer"])}
        for peer, server in servers.items():
            yield {
                "server": peer,
                "launch to ready": duration(server.seconds_to_ready),
                "memory when ready": f"{at_start[peer]:.0f} MB",
                "after the runs": f"{server.worker_mb():.0f} MB",
            }


def _train_all(folder, table, mixed):
    """The peers get bare models on numbers, with no scaler to run. Returns the RBF model's support vectors."""
    train_ours(folder, "linear", table, "--kernel", "linear")
    train_ours(folder, "mixed", mixed, "--kernel", "linear")
    X, y, columns = table.drop(columns="label").to_numpy(), table["label"], mixed.drop(columns="Churn")
    texts = list(columns.select_dtypes(exclude="number"))
    encode = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), texts), remainder=StandardScaler())
    models = {
        "linear": LinearSVC().fit(X, y),
        "rbf": SVC().fit(X[:6400], y[:6400]),  # As many rows as ours trains on.
        "mixed": make_pipeline(encode, LinearSVC()).fit(columns, mixed["Churn"] == "Yes"),
    }
    for name, model in models.items():
        mlserver_model(folder, name, model)
    return train_ours(folder, "rbf", table, "--kernel", "rbf")["model"]["support_vectors"]


def _start_all(stack, folder, ours, theirs):
    ports = {"MLServer": mlserver_port(folder), "LitServe": free_port(), "Flask": free_port()}
    plain = Call.of("/predict", {"instances": [json.loads(ours.body)["features"]]})
    model = str(folder / "mlserver" / "linear" / "model.joblib")
    gunicorn = [sys.executable, "-m", "gunicorn", "--threads", 4, "--pythonpath", PROGRAMS, "--no-control-socket"]
    commands = {
        "MLServer": ([MLSERVER, "start", folder / "mlserver"], theirs),
        "LitServe": ([sys.executable, PROGRAMS / "servers.py", ports["LitServe"]], plain),
        "Flask": ([*gunicorn, "--bind", f"127.0.0.1:{ports['Flask']}", "servers:flask_app()"], plain),
    }
    servers = {"ours": stack.enter_context(serve_ours(folder, ours))}
    for peer, (command, probe) in commands.items():
        servers[peer] = stack.enter_context(running(command, ports[peer], probe, folder, MODEL=model))
    return servers


def _works(table, mixed, vectors):
    """For each kind of work, our call and MLServer's. On numbers it gets one tensor, its quickest input."""

    def ours(model, rows):
        return Call.of(
            "/predict", {"model": model, **({"features": rows[0]} if len(rows) == 1 else {"instances": rows})}
        )

    def tensor(model, rows):
        one = {"name": "x", "shape": np.shape(rows), "datatype": "FP64", "data": np.ravel(rows).tolist()}
        return Call.of(f"/v2/models/{model}/infer", {"inputs": [one]})

    def by_column(frame):
        inputs = [
            {"name": name, "shape": [len(column), 1], "data": column.tolist()}
            | (
                {"datatype": "FP64"}
                if column.dtype.kind in "if"
                else {"datatype": "BYTES", "parameters": {"content_type": "str"}}
            )
            for name, column in frame.items()
        ]
        return Call.of("/v2/models/mixed/infer", {"parameters": {"content_type": "pd"}, "inputs": inputs})

    rows, content = table[:1000].to_numpy().tolist(), table[:1000].to_numpy().tobytes()
    binary = {"name": "x", "shape": [1000, 30], "datatype": "FP64", "parameters": {"binary_data_size": len(content)}}
    head = json.dumps({"inputs": [binary], "parameters": {"binary_data_output": True}}).encode()
    as_bytes = Call("/v2/models/linear/infer", head + content, {"Inference-Header-Content-Length": str(len(head))})
    works = {
        "1 row, by position": (ours("linear", rows[:1]), tensor("linear", rows[:1])),
        "1 row, by name": (ours("linear", table[:1].to_dict("records")), tensor("linear", rows[:1])),
        "1,000 rows, JSON": (ours("linear", rows), tensor("linear", rows)),
        "1,000 rows, JSON tensor": (tensor("linear", rows), tensor("linear", rows)),
        "1,000 rows, binary": (as_bytes, tensor("linear", rows)),
    }
    for count, size in ((1, "1 row"), (1000, "1,000 rows")):
        works[f"{size}, categories"] = (ours("mixed", mixed[:count].to_dict("records")), by_column(mixed[:count]))
        works[f"{size}, RBF with {vectors:,} vectors"] = (ours("rbf", rows[:count]), tensor("rbf", rows[:count]))
    return works
