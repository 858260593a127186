import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import marginserve

PROGRAM = """
from marginserve.training.fitting.threads import Threads
from marginserve.training.solvers.jit import compiled
from marginserve.training.solvers.helper import answer

@compiled
def ask():
    return answer()

said = set()
with Threads(said.add):
    print(ask(), *said)
"""


@pytest.fixture
def copy(tmp_path):
    """A copy of the package, and a program whose compiled function calls a helper among the solvers."""
    source = Path(marginserve.__file__).parent
    shutil.copytree(source, tmp_path / "marginserve", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "program.py").write_text(PROGRAM)
    return tmp_path


def run(folder, answer, **variables):
    helper = f"from .jit import inner\n@inner\ndef answer():\n    return {answer}\n"
    (folder / "marginserve/training/solvers/helper.py").write_text(helper)
    command = [sys.executable, "-B", folder / "program.py"]
    return subprocess.check_output(command, env=os.environ | variables, text=True).strip()


def test_code_is_compiled_once_and_again_when_a_helper_changes(copy):
    cache = {"NUMBA_CACHE_DIR": str(copy / "cache")}
    assert run(copy, 1, **cache) == "1 compiling, which happens once"
    assert run(copy, 1, **cache) == "1"
    assert run(copy, 2, **cache) == "2 compiling, which happens once"
    assert len(list((copy / "cache").rglob("*.nbc"))) == 1


def test_code_runs_with_no_writable_folder(copy):
    blocked = copy / "__pycache__"  # A file where each folder would be stops root too.
    blocked.touch()
    places = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], str(blocked))
    assert run(copy, 1, **places) == "1 compiling (NUMBA_CACHE_DIR can keep this)"
