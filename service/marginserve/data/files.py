"""What is true of any data file. This loads no dataframe library, so an unchanged recipe need not wait for one."""

import hashlib
import lzma
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from marginserve.errors import DataError

Data: TypeAlias = Path | Any  # A file, or a pandas or Polars dataframe.

HASHED_BYTES = 8 * 2**20


def data_name(data: Data) -> str:
    return data.name if isinstance(data, Path) else "the dataframe"


@contextmanager
def naming(data: Data) -> Iterator[None]:
    """Put the file's name on whatever goes wrong while it is read."""
    where = data if isinstance(data, Path) else "The dataframe"
    try:
        if isinstance(data, Path) and data.exists() and not data.is_file():
            raise DataError("It is a folder or a pipe. Name a file.")
        yield
    except BrokenPipeError:
        raise
    except DataError as error:
        raise DataError(f"{where}: {error}") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise DataError(f"{where}: It cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def sha256(data: Data | None) -> str | None:
    if not isinstance(data, Path):
        return None
    with naming(data), data.open("rb") as file:
        # In large blocks, since after each this thread must wait for the GIL. `file_digest` takes small ones.
        digest = hashlib.sha256()
        while block := file.read(HASHED_BYTES):
            digest.update(block)
        return digest.hexdigest()
