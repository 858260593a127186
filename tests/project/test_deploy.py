"""The shipped Prometheus and nginx files, with only their addresses changed to loopback."""

import json
import os
import signal
import subprocess
from pathlib import Path

import requests
import yaml

from tests.support import (
    FLOWER,
    ROOT,
    command,
    customers,
    eventually,
    free_port,
    process,
    program,
    records,
    serving,
    traffic,
    train,
    write,
)

DEPLOY = ROOT / "deploy"


def test_alert_rules():
    test = [program("promtool"), "test", "rules", Path(__file__).with_name("alerts_test.yml")]
    result = subprocess.run(test, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


def test_every_dashboard_query_returns_data(store, tmp_path):
    for _ in range(2):
        train(customers(), store)
    command("models", "shadow", "m", 1, "--share", 1, "--store", store)
    panels = json.loads((DEPLOY / "grafana" / "dashboards" / "marginserve.json").read_text())["panels"]
    queries = [target["expr"].replace("$__rate_interval", "1m") for panel in panels for target in panel["targets"]]
    config, address = yaml.safe_load((DEPLOY / "prometheus.yml").read_text()), f"127.0.0.1:{free_port()}"
    with serving(store, workers=2, MARGINSERVE_API_KEYS="key") as server:
        job = config["scrape_configs"][0]
        del job["dns_sd_configs"]
        job |= {"static_configs": [{"targets": [f"127.0.0.1:{server.port}"]}], "scrape_interval": "500ms"}
        job["authorization"]["credentials_file"] = str(write(tmp_path / "key", "key"))
        file = write(tmp_path / "prometheus.yml", yaml.dump(config | {"rule_files": [str(DEPLOY / "alerts.yml")]}))
        flags = [f"--config.file={file}", f"--storage.tsdb.path={tmp_path}/data", f"--web.listen-address={address}"]
        rows = records(customers(100).replace("pro", "gold"))

        def all_have_data():
            server.post("/predict", json={"instances": rows}, headers={"X-API-Key": "key"})
            replies = (requests.get(f"http://{address}/api/v1/query", {"query": query}, timeout=5) for query in queries)
            results = (reply.json()["data"]["result"] if reply.ok else [] for reply in replies)
            return all(result and result[0]["value"][1] != "NaN" for result in results)

        with process([program("prometheus"), *flags], tmp_path / "prometheus.log"):
            assert eventually(all_have_data, 40)


def test_losing_one_of_two_replicas_fails_no_request(zoo, tmp_path):
    with serving(zoo) as first, serving(zoo) as second:
        port, site = free_port(), (DEPLOY / "nginx.conf").read_text()
        upstream = next(line for line in site.splitlines() if "replica:8000" in line)
        site = site.replace(
            upstream, "".join(upstream.replace("replica:8000", f"127.0.0.1:{each.port}") for each in (first, second))
        )
        site = site.replace("listen 8080", f"listen 127.0.0.1:{port}")
        folders = "".join(
            f"{kind}_temp_path {tmp_path}/{kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        file = write(
            tmp_path / "nginx.conf", f"daemon off; pid {tmp_path}/pid; events {{}} http {{ {folders} {site} }}"
        )
        url = f"http://127.0.0.1:{port}"
        with process([program("nginx"), "-e", "stderr", "-c", file], tmp_path / "nginx.log"):
            eventually(lambda: requests.get(f"{url}/readyz", timeout=5).ok)
            with traffic(url, {"model": "iris-svm", "features": FLOWER}) as replies:
                eventually(lambda: all((each.metric("predictions_total") or 0) > 50 for each in (first, second)))
                os.killpg(first.master.pid, signal.SIGKILL)
                so_far = len(replies)
                eventually(lambda: len(replies) > so_far + 200)
    assert {reply.get("label") for reply in replies} == {"versicolor"}


def test_compose_publishes_on_loopback_and_serves_from_a_read_only_store():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    assert all(port.startswith("127.0.0.1:") for service in services.values() for port in service.get("ports", []))
    assert (
        services["service"]["volumes"]
        == services["replica"]["volumes"]
        == ["models:/models:ro", "predictions:/predictions"]
    )
    shipped = [
        volume.split(":")[0] for service in services.values() for volume in service["volumes"] if volume[0] == "."
    ]
    assert all((ROOT / path).exists() for path in shipped)
