import subprocess
import sys
from pathlib import Path

import requests


def test_every_example_works(server):
    document, called = server.get("/openapi.json").json(), 0
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            url = server.url + path.format(**{each["name"]: each["example"] for each in operation["parameters"]})
            examples = (
                operation["requestBody"]["content"]["application/json"]["examples"] if method == "post" else {"": {}}
            )
            for example in examples.values():
                assert requests.request(method, url, json=example.get("value"), timeout=10).ok, url
                called += 1
    assert called > 20


def test_each_error_status_has_an_example_of_its_own(server):
    responses = server.get("/openapi.json").json()["paths"]["/predict"]["post"]["responses"]
    codes = {
        status: each["content"]["application/json"].get("example", {}).get("code") for status, each in responses.items()
    }
    assert (codes["401"], codes["404"], codes["422"]) == ("unauthorized", "model_not_found", "invalid_input")
    assert len(set(codes.values())) == len(codes)


def test_schemathesis_finds_no_5xx_and_no_reply_outside_the_document(server, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    arguments = ["run", f"{server.url}/openapi.json", "--checks", checks, "--seed", "0", "--max-examples", "15"]
    result = subprocess.run(
        [Path(sys.executable).with_name("schemathesis"), *arguments, "--phases", "examples,coverage,fuzzing"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout
