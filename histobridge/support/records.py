"""The JSON files that describe a study, a model and a run."""

import os
from pathlib import Path

import msgspec

from histobridge.errors import InputError
from histobridge.support.files import real_path, write_bytes
from histobridge.support.text import printable


class _Versioned(msgspec.Struct):
    format_version: int = 1


def read_record[Record](path: Path, kind: type[Record], version: int, made_by: str) -> Record:
    if not path.is_file():
        cause = f"it has no {path.name}" if path.parent.exists() else "no such folder"
        raise InputError(path.parent, cause, f"Give a folder that `histobridge {made_by}` wrote")
    data = path.read_bytes()
    try:
        check_version(path, data, version)
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(
            path, f"the file is damaged ({error})", "Restore it from a copy"
        ) from error


def check_version(path: Path, data: bytes, version: int) -> None:
    if (found := msgspec.json.decode(data, type=_Versioned).format_version) > version:
        cause = f"its format, version {found}, is newer than this program"
        raise InputError(path, cause, "Upgrade histobridge")


def write_record(path: Path, record: object) -> None:
    write_bytes(path, msgspec.json.format(msgspec.json.encode(record)) + b"\n")


def stored_path(path: Path, folder: Path) -> str:
    """Relative to `folder` where possible, so that the two can move together."""
    real, home = real_path(path.parent) / path.name, real_path(folder)
    # With only the root in common, or on another drive, they will not move together.
    is_near = real.parts[:2] == home.parts[:2]
    text = (Path(os.path.relpath(real, home)) if is_near else real).as_posix()
    if text != printable(text):
        raise InputError(path, "its path is not valid Unicode", "Rename the file or its folder")
    return text


def resolved_path(stored: str, folder: Path) -> Path:
    """The inverse of `stored_path`."""
    return Path(os.path.normpath(real_path(folder) / stored))
