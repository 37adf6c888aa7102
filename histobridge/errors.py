"""The exceptions that histobridge raises on purpose. Each message is one line for the user."""

from os import PathLike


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
