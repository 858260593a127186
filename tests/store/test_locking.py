import fcntl
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from marginserve.store.versions import Store


def test_writers_take_turns_with_the_flock_of_release_0_1_0(store):
    def reserve():
        with Store(store).next_version("m") as version:
            return version

    (store / "m").mkdir(parents=True)
    with ThreadPoolExecutor() as pool, (store / "m" / ".lock").open("a") as old_writer:
        with Store(store).next_version("m"), pytest.raises(BlockingIOError):
            fcntl.flock(old_writer, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.flock(old_writer, fcntl.LOCK_EX | fcntl.LOCK_NB)
        new_writer = pool.submit(reserve)
        assert not wait([new_writer], 0.3).done
    assert new_writer.result() == 1
