import json
import resource
import subprocess
import sys
from itertools import count

from marginserve.store.versions import Store
from tests.support import MARGINSERVE, command, customers, train

# Publishes a copy of version 1, and dies just before its Nth call that changes or syncs the disk.
DIE_AT_STEP = """
import os, sys
from pathlib import Path
from marginserve.store.versions import Store

store, steps = Store(Path(sys.argv[1])), iter(range(int(sys.argv[2]), -1, -1))
stored = store.load("m", 1)

def fatal(call):
    return lambda *arguments, **options: call(*arguments, **options) if next(steps) else os.kill(os.getpid(), 9)

os.fsync, os.replace, os.mkdir = fatal(os.fsync), fatal(os.replace), fatal(os.mkdir)
with store.next_version("m") as stored.receipt.version:
    store.save(stored.receipt, {"model.joblib": store.read("m", 1, "model.joblib")}, activate=True)
"""


def models(store, *arguments, code=0):
    return command("models", *arguments, "--store", store, code=code)


def test_a_kill_at_any_step_leaves_whole_versions(store):
    train(customers(), store)
    opened = Store(store)
    for step in count():
        code = subprocess.run([sys.executable, "-c", DIE_AT_STEP, store, str(step)], check=False).returncode
        assert [opened.load("m", version).version for version in opened.versions("m")] == opened.versions("m")
        assert opened.load("m").version in opened.versions("m")
        if code != -9:
            break
    assert (code, opened.state("m").live) == (0, opened.versions("m")[-1])
    assert step > 7
    assert [path.name for path in (store / "m").glob(".*")] == [".lock"]


def test_a_disk_that_fills_up_changes_nothing(store):
    train(customers(), store)
    result = subprocess.run(
        [MARGINSERVE, "train", store.parent / "m.csv", "--store", store],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 1
    assert "Cannot write" in result.stderr and "Traceback" not in result.stderr
    assert sorted(path.name for path in (store / "m").iterdir()) == [".lock", "1", "state.json"]
    assert Store(store).load("m").version == 1


def test_trainers_at_once_get_their_own_versions(store):
    train(customers(), store)
    arguments = [MARGINSERVE, "train", store.parent / "m.csv", "--store", store, "--json"]
    trainers = [subprocess.Popen(arguments, stdout=subprocess.PIPE) for _ in range(3)]
    assert sorted(json.loads(trainer.communicate()[0])["version"] for trainer in trainers) == [2, 3, 4]
    assert Store(store).load("m").version == 4


def test_activate_roll_back_and_prune(store):
    for _ in range(6):
        train(customers(), store)
    models(store, "activate", "m", 2)
    assert [models(store, "rollback", "m").stdout.split()[2] for _ in range(2)] == ["6", "5"]
    models(store, "shadow", "m", 1)
    assert "removed version 2, 3, 6" in models(store, "prune", "--keep", 0).stdout
    listed = json.loads(models(store, "list", "--json").stdout)["models"]
    assert [(row["version"], row["status"]) for row in listed] == [(1, "shadow"), (4, "saved"), (5, "live")]
    assert train(customers(), store)["version"] == 7
    assert "m version 4: linear SVM" in models(store, "show", "m", 4).stdout
    assert "no version 6" in models(store, "activate", "m", 6, code=1).stderr


def test_a_damaged_version_cannot_go_live_and_damaged_state_can_be_mended(store):
    train(customers(), store)
    assert "no earlier" in models(store, "rollback", "m", code=1).stderr
    train(customers(), store)
    (store / "m" / "1" / "model.joblib").write_bytes(b"")
    assert "cannot be loaded" in models(store, "rollback", "m", code=1).stderr
    assert "cannot be loaded" in models(store, "activate", "m", 1, code=1).stderr
    (store / "m" / "state.json").write_text("{")
    assert "damaged" in models(store, "list").stdout
    models(store, "activate", "m", 2)
    assert Store(store).load("m").version == 2
