"""The shipped Prometheus and compose files, with only their addresses changed to loopback."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import requests
import yaml

from marginserve.cli.serve import serve
from tests.support import (
    ROOT,
    command,
    customers,
    eventually,
    free_port,
    process,
    program,
    records,
    serving,
    train,
    write,
)

DEPLOY = ROOT / "deploy"


@pytest.fixture(scope="module")
def compose():
    """The services, as compose itself reads them."""
    config = [program("docker-compose"), "--env-file", os.devnull, "--profile", "*", "config", "--format", "json"]
    return json.loads(subprocess.check_output(config, cwd=ROOT))["services"]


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
    with serving(store, "--prediction-log", tmp_path / "log", workers=2, MARGINSERVE_API_KEYS="key") as server:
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


def test_compose_publishes_on_loopback_and_serves_from_a_read_only_store(compose):
    assert {port["host_ip"] for service in compose.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    for name in ("service", "replica"):
        is_read_only = {volume["target"]: volume.get("read_only", False) for volume in compose[name]["volumes"]}
        assert is_read_only == {"/models": True, "/predictions": False}


def test_compose_passes_on_every_setting_that_names_nothing_in_the_container(compose):
    left_out = {option.name for option in serve.params if option.envvar not in compose["service"]["environment"]}
    assert left_out == {"api_keys_file", "app", "bind", "store"}


def test_a_clone_has_every_path_that_compose_mounts(compose):
    """Docker makes a missing one as root."""
    mounts = [volume for service in compose.values() for volume in service["volumes"] if volume["type"] == "bind"]
    assert str(ROOT / "data") in [mount["source"] for mount in mounts]
    for mount in mounts:
        assert subprocess.check_output([program("git"), "ls-files", mount["source"]], cwd=ROOT), mount
