"""The JSON files that describe a study, a model and a run."""

import os
from collections.abc import Container
from pathlib import Path
from typing import TypeVar

import msgspec

from histobridge.errors import InputError
from histobridge.files import stem_of, write_bytes

Record = TypeVar("Record")


class _Versioned(msgspec.Struct):
    format_version: int = 1


def read_record(path: Path, kind: type[Record], version: int, made_by: str) -> Record:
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
    real, home = path.parent.resolve() / path.name, folder.resolve()
    # With only the root in common, or on another drive, they will not move together.
    if real.parts[:2] != home.parts[:2]:
        return real.as_posix()
    return Path(os.path.relpath(real, home)).as_posix()


def unique_name(slide: Path, fingerprint: str, taken: Container[str]) -> str:
    """The slide's stem, made distinct from the lower-case names that are taken."""
    stem = stem_of(slide)
    return f"{stem}-{fingerprint[:8]}" if stem.casefold() in taken else stem
