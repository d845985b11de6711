import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def restrict_to_owner(path: Path) -> None:
    """For what is made from users' text. It does nothing if the path is missing, or another user's."""
    with suppress(OSError):
        if (mode := path.stat().st_mode) & 0o077:
            path.chmod(mode & 0o700)


@contextmanager
def replacing(path: Path, *, is_private: bool = False) -> Iterator[Path]:
    """A temporary name to write to. `path` then appears whole, or stays as it was."""
    temporary = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        temporary.touch(0o600 if is_private else 0o666, exist_ok=False)
        yield temporary
        with temporary.open("rb") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
