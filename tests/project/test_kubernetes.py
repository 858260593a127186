"""The kustomize base, on a real API server with no nodes. It checks and stores objects, and runs no pod."""

import json
import re
import shutil
import subprocess
from copy import deepcopy

import pytest

from tests.support import ROOT, command, eventually, free_port, process, program, serving, write

BASE = ROOT / "deploy" / "kubernetes"


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    """Runs kubectl in a namespace that enforces the `restricted` level of pod security."""
    folder, port = tmp_path_factory.mktemp("cluster"), free_port()
    etcd_url, peer_url = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    key, tokens = folder / "key.pem", write(folder / "tokens.csv", "token,test,1,system:masters\n")
    subprocess.run([program("openssl"), "genrsa", "-out", key, "2048"], check=True, capture_output=True)
    etcd = [
        program("etcd"),
        f"--data-dir={folder}/etcd",
        f"--listen-client-urls={etcd_url}",
        f"--advertise-client-urls={etcd_url}",
        f"--listen-peer-urls={peer_url}",
    ]
    api_server = [
        program("kube-apiserver"),
        f"--etcd-servers={etcd_url}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port}",
        f"--cert-dir={folder}",
        f"--token-auth-file={tokens}",
        "--service-account-issuer=test",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
    ]
    client = [
        program("kubectl"),
        f"--kubeconfig={write(folder / 'config', '')}",  # Never the developer's own cluster.
        f"--cache-dir={folder}/cache",
        f"--server=https://127.0.0.1:{port}",
        f"--certificate-authority={folder}/apiserver.crt",
        "--token=token",
        "--namespace=test",
        "--warnings-as-errors",
    ]

    def run(*arguments, given=None, code=0):
        result = subprocess.run(
            [*client, *arguments], input=json.dumps(given), capture_output=True, text=True, check=False
        )
        assert code in (None, result.returncode), result.stderr
        return result

    with process(etcd, folder / "etcd.log"), process(api_server, folder / "api-server.log") as started:
        eventually(lambda: run("get", "--raw=/readyz", code=None).stdout == "ok", 90)
        run("create", "namespace", "test")
        run("label", "namespace", "test", "pod-security.kubernetes.io/enforce=restricted")
        run("create", "serviceaccount", "default")
        yield run
        started.kill()


def apply(kubectl, folder):
    """Each kind's object as the server keeps it. An unknown field or a warning fails here."""
    kept = kubectl("apply", "--kustomize", folder, "--validate=strict", "--output=json")
    return {item["kind"]: item for item in json.loads(kept.stdout)["items"]}


@pytest.fixture(scope="module")
def applied(kubectl):
    return apply(kubectl, BASE)


@pytest.fixture(scope="module")
def templates(applied):
    return {
        "server": applied["Deployment"]["spec"]["template"],
        "trainer": applied["CronJob"]["spec"]["jobTemplate"]["spec"]["template"],
    }


@pytest.mark.parametrize("name", ["server", "trainer"])
def test_pods_are_admitted_as_restricted(kubectl, templates, name):
    """The level is enforced on pods alone, so each template is tried as one."""
    spec = deepcopy(templates[name]["spec"])
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
    create = ("create", "--dry-run=server", "--filename=-")
    kubectl(*create, given=pod)
    assert spec["containers"][0]["securityContext"]["readOnlyRootFilesystem"]
    del spec["securityContext"]["seccompProfile"]
    assert 'forbidden: violates PodSecurity "restricted' in kubectl(*create, given=pod, code=1).stderr


def test_the_objects_refer_to_each_other(applied, templates):
    specs = {kind: item.get("spec") for kind, item in applied.items()}
    names = {kind: item["metadata"]["name"] for kind, item in applied.items()}
    for selector in (specs["Service"]["selector"], specs["PodDisruptionBudget"]["selector"]["matchLabels"]):
        chosen = [name for name, each in templates.items() if selector.items() <= each["metadata"]["labels"].items()]
        assert chosen == ["server"]
    assert specs["HorizontalPodAutoscaler"]["scaleTargetRef"]["name"] == names["Deployment"]
    assert (
        specs["Service"]["ports"][0]["targetPort"] == templates["server"]["spec"]["containers"][0]["ports"][0]["name"]
    )
    for template in templates.values():
        assert template["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"] == names["PersistentVolumeClaim"]


def test_the_manual_s_overlay_applies(kubectl, tmp_path):
    shutil.copytree(BASE, tmp_path / "deploy" / "kubernetes")
    (overlay := tmp_path / "production").mkdir()
    manual = (ROOT / "docs" / "deploying.md").read_text()
    write(overlay / "kustomization.yaml", re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1])
    write(overlay / "api-keys", "one,two\n")
    write(overlay / "recipes.toml", '[churn]\ndata = "/data/customers.csv"\n')
    objects = apply(kubectl, overlay)
    [server] = objects["Deployment"]["spec"]["template"]["spec"]["containers"]
    keys = server["env"][-1]["valueFrom"]["secretKeyRef"]
    assert keys["name"] == objects["Secret"]["metadata"]["name"] and keys["key"] in objects["Secret"]["data"]
    job = kubectl("create", "job", "first", "--from=cronjob/marginserve-trainer", "--output=json")
    pod = json.loads(job.stdout)["spec"]["template"]["spec"]
    assert pod["containers"][0]["image"] == server["image"] == "registry.example.com/marginserve:1"
    assert {volume["name"] for volume in pod["volumes"]} == {"data", "models", "recipes", "tmp"}
    assert objects["ConfigMap"]["metadata"]["name"] in [
        each.get("configMap", {}).get("name") for each in pod["volumes"]
    ]


def test_the_probes_pass_without_a_key_once_the_trainer_has_run(templates, store):
    trainer, server = (templates[name]["spec"]["containers"][0] for name in ("trainer", "server"))
    variables = {each["name"]: each.get("value", "secret") for each in server["env"]}
    with serving(store, **variables) as service:

        def statuses():
            probes = (server[f"{kind}Probe"] for kind in ("startup", "liveness", "readiness"))
            return [service.get(probe["httpGet"]["path"]).status_code for probe in probes]

        assert statuses() == [200, 200, 503]
        command(*trainer["args"], "--recipes", BASE / "recipes.toml", "--store", store)
        assert eventually(lambda: statuses() == [200, 200, 200])
        assert service.get("/models").status_code == 401
