import json
import re
import shutil
import subprocess
import sys

import pytest

from tests.support import FLOWER, ROOT, eventually, free_port, process, program, serving


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """What a clone would hold, as a repository of its own."""
    folder, git = tmp_path_factory.mktemp("checkout"), program("git")
    listed = subprocess.check_output([git, "ls-files", "-co", "--exclude-standard"], cwd=ROOT, text=True)
    for name in (name for name in listed.splitlines() if (ROOT / name).exists()):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for arguments in (["init", "-q"], ["add", "-A"], [*identity, "commit", "-qm", "test"]):
        subprocess.run([git, *arguments], cwd=folder, check=True)
    return folder


def test_an_installed_package_trains_and_serves_away_from_the_checkout(checkout, tmp_path):
    """pip builds the wheel from the git URL, and installs only the dependencies that it declares."""
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    pip = [tmp_path / "env" / "bin" / "pip", "install", "--quiet", "--no-compile"]
    subprocess.run([*pip, f"git+{checkout.as_uri()}"], check=True)
    installed = tmp_path / "env" / "bin" / "marginserve"
    subprocess.run([installed, "train"], cwd=tmp_path, check=True)
    assert "<svg" in (tmp_path / "models" / "iris-svm" / "1" / "report.html").read_text()
    with serving(tmp_path / "models", executable=installed) as server:
        assert server.predict(model="iris-svm", features=FLOWER).json()["label"] == "versicolor"
        assert all(server.get(path).ok for path in ("/static/page.js", "/static/swagger-ui.css", "/openapi.json"))


def test_the_readme_s_commands_work_in_a_fresh_clone(checkout, tmp_path, monkeypatch):
    address = f"127.0.0.1:{free_port()}"
    readme = (checkout / "README.md").read_text().replace("127.0.0.1:8000", address)
    start, call, own_data, text = re.findall(r"```sh\n(.*?)```", readme, re.DOTALL)
    monkeypatch.setenv("MARGINSERVE_BIND", address)
    for name in ("MAKEFLAGS", "MAKELEVEL", "ARGS"):
        monkeypatch.delenv(name, raising=False)

    def shell(script):
        return subprocess.check_output(["bash", "-ec", script], cwd=checkout, text=True)

    log = tmp_path / "run.log"
    with process(["bash", "-ec", start], log, cwd=checkout) as running:
        eventually(lambda: "Worker ready" in log.read_text() or running.poll() is not None, 300)
        assert "label" in json.loads(shell(re.search(r"curl .*", log.read_text())[0]))
        assert json.loads(shell(call)) == pytest.approx(
            json.loads(re.search(r"```json\n(.*?)```", readme, re.DOTALL)[1]), abs=1e-3
        )
        assert "flowers version 1 is live" in shell(own_data)
        train_on_text, ask = text.splitlines()
        shell(train_on_text)
        eventually(lambda: json.loads(shell(ask)).get("label") == "delivery", 10)
        assert "unchanged" in shell("make train")
    code = re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1]
    assert "versicolor" in subprocess.check_output(
        [checkout / ".venv" / "bin" / "python", "-c", code], cwd=checkout, text=True
    )
