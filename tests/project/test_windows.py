"""What can be checked of Windows from elsewhere. `make lint` checks the imports."""

import sys
import tomllib

from packaging.requirements import Requirement

from tests.support import ROOT, command


def test_serve_says_why_it_cannot_run(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert "does not run on Windows" in command("serve", code=2).stderr


def test_only_the_server_s_libraries_are_left_out():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    windows = {"sys_platform": "win32", "python_version": "3.11"}
    left_out = {each.name for each in map(Requirement, declared) if each.marker and not each.marker.evaluate(windows)}
    assert left_out == {"gunicorn", "uvloop"}
