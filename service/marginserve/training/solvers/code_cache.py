"""Keep compiled code on disk between runs, and say when it has to be made again."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core import event
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys


@cache
def _solvers_digest() -> bytes:
    digest = hashlib.sha256()
    for file in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.digest()


def _short_hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


class _FilesBySignature:
    """numba numbers a function's variants in one index, so two processes could give two variants the same file."""

    def __init__(self, folder: str, name: str, stamp: object) -> None:
        self._folder, self._name, self._stamp = folder, name, stamp

    def save(self, key: object, code: object) -> None:
        self._files(key).save(key, code)

    def load(self, key: object) -> Any:
        return self._files(key).load(key)

    def _files(self, key: object) -> Any:
        return IndexDataCacheFile(self._folder, f"{self._name}.{_short_hash(key)}", self._stamp)


class _SolverCache(FunctionCache):  # type: ignore[misc]
    """numba checks only a function's own file, though helpers from other files are compiled into it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp(), _solvers_digest()
        # numba writes the index before the code. With the stamp in the name, a run that stops between the two
        # cannot leave a new index that points to old code.
        name = f"{self._impl.filename_base}.{_short_hash(stamp)}"
        self._cache_file = _FilesBySignature(self.cache_path, name, stamp)
        self._name_now = name

    @property
    def is_empty(self) -> bool:
        return not any(Path(self.cache_path).glob(f"{self._name_now}.*.nbi"))

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba's own method first imports all that the compiler could need, which takes a quarter of a second.
        # Code that is compiled already needs only the runtime.
        rtsys.initialize(context)
        with suppress(OSError):  # Another user's files.
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, code: Any) -> None:
        with suppress(OSError):  # A full disk.
            super().save_overload(signature, code)
            function_name = self._impl.filename_base.rpartition("-")[0]
            python = self._impl.filename_base.rpartition(".")[2]
            for file in Path(self.cache_path).glob(f"{function_name}-*.{python}.*nb[ic]"):
                if not file.name.startswith(self._name_now):
                    file.unlink()


def keep_on_disk(dispatcher: Any) -> Any:
    with suppress(RuntimeError):  # No folder is writable, so each run compiles.
        dispatcher._cache = _SolverCache(dispatcher.py_func)
    return dispatcher


def is_missing_from_disk(dispatcher: Any) -> bool:
    """Has the function a place on disk, with nothing in it yet?"""
    return isinstance(dispatcher._cache, _SolverCache) and dispatcher._cache.is_empty


class _Announcer(event.Listener):  # type: ignore[misc]
    def __init__(self, progress: Callable[[str], None]) -> None:
        self._progress, self._depth, self._message = progress, 0, ""

    def on_start(self, compiling: Any) -> None:
        if not self._depth:  # The helpers that it calls have no cache of their own.
            is_kept = compiling.data["dispatcher"].stats.cache_path is not None
            self._message = "compiling, which happens once" if is_kept else "compiling (NUMBA_CACHE_DIR can keep this)"
        self._depth += 1
        self._progress(self._message)

    def on_end(self, _: Any) -> None:
        self._depth = max(self._depth - 1, 0)


@contextmanager
def announce_compiling(progress: Callable[[str], None] | None) -> Iterator[None]:
    """While any thread compiles, keep the line of progress saying so."""
    if progress is None:
        yield
    else:
        with event.install_listener("numba:compile", _Announcer(progress)):
            yield
