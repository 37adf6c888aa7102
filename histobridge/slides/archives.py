"""Searching a folder and those below it, as archives keep a folder for each case or slide."""

import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from histobridge.support.files import real_path

_OWN_RECORDS = {"run.json": "results", "study.json": "a study", "model.json": "a model"}
_ZARR_RECORDS = {".zattrs", ".zgroup", "zarr.json"}
# Bookkeeping of Windows, macOS and Synology drives, with copies and thumbnails of every file.
_SYSTEM_FOLDERS = {"$recycle.bin", "system volume information", "__macosx", "@eadir", "#recycle"}

log = logging.getLogger(__name__)


def files_under(folder: Path, suffixes: Iterable[str]) -> list[Path]:
    """The files with one of the suffixes in any letter case, none hidden. A Zarr store is a file.

    Below `folder`, our own outputs, QuPath's projects and a slide's own folder are not entered.
    """
    endings = tuple(suffixes)
    return [path for path in walk(folder) if path.name.lower().endswith(endings)]


def walk(folder: Path) -> Iterator[Path]:
    """Every file that `files_under` looks at: a folder's own, sorted, before those below it."""
    waiting, seen = [folder], set()
    while waiting:
        place = waiting.pop()
        if (real := real_path(place)) in seen:
            continue
        seen.add(real)
        try:
            entries = sorted(os.scandir(place), key=lambda entry: entry.name)
        except OSError as error:
            if place == folder:
                raise
            log.warning("%s: passed over, since it cannot be read (%s).", place, error.strerror)
            continue
        names = {entry.name.lower() for entry in entries}
        if place != folder and (kind := next(filter(None, map(_OWN_RECORDS.get, names)), None)):
            log.info("%s: passed over, since it holds %s.", place, kind)
            continue
        below = []
        for entry in (each for each in entries if not each.name.startswith(".")):
            path = Path(entry.path)
            if not os.path.isdir(entry) or is_zarr(path):  # noqa: PTH112 (never raises)
                yield path
            elif not _is_companion(entry.name.lower(), names):
                below.append(path)
        waiting += reversed(below)


def is_zarr(path: Path) -> bool:
    return any(os.path.isfile(path / name) for name in _ZARR_RECORDS)  # noqa: PTH113 (never raises)


def _is_companion(name: str, beside: set[str]) -> bool:
    """A folder that belongs to a file beside it. Names are in lower case."""
    if name in ("data", "classifiers", "scripts") and any(n.endswith(".qpproj") for n in beside):
        return True
    owners = (f"{name}.mrxs", f"{name[1:-1]}.vsi", f"{name.removesuffix('_files')}.dzi")
    return name in _SYSTEM_FOLDERS or not beside.isdisjoint(owners)
