from typing import Literal

ErrorKind = Literal["invalid_argument", "not_found", "bad_file", "unsupported", "io", "network", "context_overflow"]


class Error(Exception):
    """Bad input or failed I/O. The message is one line, and may quote untrusted text."""

    def __init__(self, kind: ErrorKind, message: str) -> None:
        super().__init__(kind, message)
        self.kind = kind
        self.message = message

    def __str__(self) -> str:
        return self.message
