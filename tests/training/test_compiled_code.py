import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import marginserve
from marginserve.training.search.head_start import compiling_ahead
from marginserve.training.solvers.code_cache import _FilesBySignature
from marginserve.training.solvers.jit import compiled, on_demand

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


def run(folder, answer, decorators="@inner", **variables):
    helper = f"from .jit import compiled, inner, on_demand\n{decorators}\ndef answer():\n    return {answer}\n"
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


def test_a_caller_from_disk_finds_its_deferred_function_again(copy):
    options = {"decorators": "@on_demand(returns_like=0)\n@compiled", "NUMBA_CACHE_DIR": str(copy / "cache")}
    assert run(copy, 1, **options) == "1 compiling, which happens once"
    assert run(copy, 1, **options) == "1"


@compiled
def doubled(values):
    twice = np.empty(len(values))
    for at in range(len(values)):
        twice[at] = 2 * values[at]
    return twice


doubled_later, misdescribed = on_demand(returns_like=np.empty(0))(doubled), on_demand(returns_like=0)(doubled)


@compiled
def maybe_doubled(values, should_double):
    return doubled_later(values) if should_double else values


@compiled
def misled(values):
    return misdescribed(values)


def test_a_deferred_function_is_compiled_when_reached_and_its_result_is_checked():
    values = np.arange(3.0)
    assert maybe_doubled(values, False).tolist() == [0, 1, 2]
    assert not doubled.signatures
    assert maybe_doubled(values, True).tolist() == [0, 2, 4]
    with pytest.raises(TypeError, match="its callers expect int64"):
        misled(values)


@pytest.mark.skipif(not Path("/proc/thread-self/children").exists() or os.cpu_count() < 2, reason="needs Linux")
@pytest.mark.parametrize(("kernels", "started"), [(["linear", "rbf"], 1), (["linear"], 0), (["rbf"], 0)])
def test_only_a_search_of_both_kinds_compiles_ahead_and_it_leaves_no_process(monkeypatch, kernels, started):
    def children():
        return set(Path("/proc/thread-self/children").read_text().split())

    monkeypatch.setattr("marginserve.training.search.head_start.is_missing_from_disk", lambda _: True)
    before = children()
    with compiling_ahead(kernels):
        assert len(children() - before) == started
    assert children() <= before


def test_two_processes_never_give_two_variants_one_file(tmp_path, monkeypatch):
    files = _FilesBySignature(str(tmp_path), "solve", stamp=1)
    with monkeypatch.context() as patch:  # Each reads the index before the other has written it.
        patch.setattr("numba.core.caching.IndexDataCacheFile._load_index", lambda _: {})
        files.save("dense", "code for dense rows")
        files.save("sparse", "code for sparse rows")
    assert [files.load(key) for key in ("dense", "sparse")] == ["code for dense rows", "code for sparse rows"]
