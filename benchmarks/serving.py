"""`marginserve serve`, as it runs by default, against MLServer, and ONNX Runtime behind FastAPI and behind Granian."""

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
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC

from benchmarks.datasets import curved, customers
from benchmarks.load import Call, free_port, running
from benchmarks.measuring import MARGINSERVE, duration, ratio

PROGRAMS = Path(__file__).with_name("peer_programs")
THROUGH_FLASK = ("--app", "marginserve.serving.app:create_app()")
ROUNDS = 7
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
        servers = _start_all(stack, folder, works["1 row, by position"])
        at_start = {peer: server.worker_mb() for peer, server in servers.items()}
        for work, calls in works.items():
            if not data.wants(work):
                continue
            rounds = [{peer: servers[peer].load(call, 1) for peer, call in calls.items()} for _ in range(ROUNDS)]
            rate, slow = (
                {peer: statistics.median(each[peer][at] for each in rounds) for peer in calls} for at in (0, 1)
            )
            row = {"work": work, **{peer: f"{rate[peer]:,.0f}" if peer in rate else "-" for peer in servers}}
            for peer in ("FastAPI", "MLServer"):
                row[f"lead on {peer}"] = _lead(rounds, peer) if peer in rate else "-"
            yield row | {"our p99": duration(slow["ours"]), "MLServer's p99": duration(slow["MLServer"])}
        for peer, server in servers.items():
            yield {
                "server": peer,
                "launch to ready": duration(server.seconds_to_ready),
                "memory when ready": f"{at_start[peer]:.0f} MB",
                "after the runs": f"{server.worker_mb():.0f} MB",
            }


def _lead(rounds, peer):
    """Round by round, since the machine's speed wanders."""
    return ratio(statistics.median(each["ours"][0] / each[peer][0] for each in rounds))


def _train_all(folder, table, mixed):
    """The peers get bare models on numbers, with no scaler to run. Returns the RBF model's support vectors."""
    train_ours(folder, "linear", table, "--kernel", "linear")
    train_ours(folder, "ramps", table, "--kernel", "linear", "--scale", "ramps")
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
    for name, options in (("linear", None), ("rbf", {"zipmap": False})):  # Scores as an array, not as dictionaries.
        graph = to_onnx(models[name], X[:1].astype(np.float32), options=options)
        (folder / f"{name}.onnx").write_bytes(graph.SerializeToString())
    return train_ours(folder, "rbf", table, "--kernel", "rbf")["model"]["support_vectors"]


def _start_all(stack, folder, probes):
    ports = {"FastAPI": free_port(), "Granian": free_port(), "MLServer": mlserver_port(folder)}
    uvicorn = ["uvicorn", "fastapi_app:app", "--no-access-log", "--port", ports["FastAPI"]]
    granian = ["granian", "granian_app:app", "--interface", "rsgi", "--port", ports["Granian"]]
    commands = {
        "FastAPI": [sys.executable, "-m", *uvicorn],
        "Granian": [sys.executable, "-m", *granian],
        "MLServer": [MLSERVER, "start", folder / "mlserver"],
    }
    servers = {"ours": stack.enter_context(serve_ours(folder, probes["ours"]))}
    for peer, command in commands.items():
        started = running(command, ports[peer], probes[peer], folder, PYTHONPATH=str(PROGRAMS))
        servers[peer] = stack.enter_context(started)
    return servers


def _works(table, mixed, vectors):
    """For each kind of work, each server's call. The peers get their quickest input, and for ramps a linear model."""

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

    def on_numbers(call, model, count):
        plain = Call.of(f"/predict/{model}", {"instances": rows[:count]})
        return {"ours": call, "FastAPI": plain, "Granian": plain, "MLServer": tensor(model, rows[:count])}

    works = {
        "1 row, by position": on_numbers(ours("linear", rows[:1]), "linear", 1),
        "1 row, by name": on_numbers(ours("linear", table[:1].to_dict("records")), "linear", 1),
        "1 row, on ramps": on_numbers(ours("ramps", rows[:1]), "linear", 1),
        "1,000 rows, JSON": on_numbers(ours("linear", rows), "linear", 1000),
        "1,000 rows, JSON tensor": on_numbers(tensor("linear", rows), "linear", 1000),
        "1,000 rows, binary": on_numbers(as_bytes, "linear", 1000),
    }
    for count, size in ((1, "1 row"), (1000, "1,000 rows")):
        named = ours("mixed", mixed[:count].to_dict("records"))
        works[f"{size}, categories"] = {"ours": named, "MLServer": by_column(mixed[:count])}
        works[f"{size}, RBF with {vectors:,} vectors"] = on_numbers(ours("rbf", rows[:count]), "rbf", count)
    return works
