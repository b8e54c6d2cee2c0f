"""Writing into users' folders without ever leaving half a file, or meeting another command."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from adarena_protocol.errors import UserError


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[Path]:
    """Yield a scratch file, which takes the place of `path` only if the block succeeds."""
    scratch = path.with_name(f".{secrets.token_hex(4)}.{path.name}")
    try:
        scratch.touch(mode, exist_ok=False)
        yield scratch
        scratch.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(scratch)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        with suppress(OSError):  # It has taken its place, or could never be made.
            scratch.unlink()


def write_atomically(path: Path, data: bytes | str, mode: int = 0o666) -> None:
    with replacing(path, mode) as scratch:
        scratch.write_bytes(data.encode() if isinstance(data, str) else data)


@contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """Create the folder, and keep other commands from writing to it. Ends with the process."""
    if folder.is_file():
        raise UserError(f"{folder} is a file; give a folder")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock", thread_local=False).acquire(timeout=0)
    except Timeout:
        raise UserError(f"another adarena command is using {folder}") from None
    with lock:
        yield
