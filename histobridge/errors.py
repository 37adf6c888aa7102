"""The exceptions that histobridge raises on purpose. Each message is one line for the user.

Messages and log lines name a Python keyword in backticks. The command line shows its flag instead.
"""

import re
from os import PathLike

_KEYWORD = re.compile(r'`([a-z][a-z0-9_]*)(?:=True|="([^"`]*)")?`')
_FLAGS = {
    "exports": "export",
    "from_model": "from",
    "renames": "class",
    "settings": "set",
    "write_layer_table": "dry-run",
}


def with_flags(message: str) -> str:
    """The message for a command's user: `slide_mpp` becomes --slide-mpp."""

    def flag(found: re.Match[str]) -> str:
        name = _FLAGS.get(found[1], found[1].replace("_", "-"))
        return f"--{name} {found[2]}" if found[2] else f"--{name}"

    return _KEYWORD.sub(flag, message)


class HistobridgeError(Exception):
    """Base class of every expected failure."""


class UsageError(HistobridgeError):
    """An option's value is wrong, whatever the files hold."""


class FileError(HistobridgeError):
    """A failure that names its file, the cause and the fix."""

    def __init__(self, path: str | PathLike[str], cause: str, fix: str) -> None:
        super().__init__(path, cause, fix)
        self.path, self.cause, self.fix = path, cause, fix

    def __str__(self) -> str:
        return " ".join(f"{self.path}: {self.cause}. {self.fix}.".splitlines())


class InputError(FileError):
    """A file is missing, damaged or of the wrong kind."""


class OutputError(FileError):
    """A file cannot be written without harm."""


class InUseError(OutputError):
    """Another program holds a file open."""


class Malformed(ValueError):
    """What a reader finds wrong with its data. `parsing` turns it into an InputError."""
