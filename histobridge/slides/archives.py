"""Searching a folder and those below it, as archives keep a folder for each case or slide."""

import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from histobridge.slides.kinds import SCAN_SUFFIXES, is_zarr
from histobridge.support.files import MASK_ENDING, real_path

OWN_RECORDS = {"run.json": "results", "study.json": "a study", "model.json": "a model"}
_PROJECT = "a QuPath project"
_OWN_FOLDERS = {
    "results": ("report", "corrected", "history", "qupath"),
    "a study": ("annotations", "imported", "reviews", "tissue", "masks", "previews", "validation"),
    _PROJECT: ("data", "classifiers", "scripts"),
}
# Bookkeeping of Windows, macOS and Synology drives, with copies and thumbnails of every file.
_SYSTEM_FOLDERS = {"$recycle.bin", "system volume information", "__macosx", "@eadir", "#recycle"}

log = logging.getLogger(__name__)


def files_under(folder: Path, suffixes: Iterable[str]) -> list[Path]:
    """The files with one of the suffixes in any letter case, none hidden. A Zarr store is a file.

    Below `folder`, our own outputs, QuPath's projects and a slide's own folder are not entered.
    """
    endings = tuple(suffixes)
    return [path for path in walk(folder) if path.name.lower().endswith(endings)]


def walk(folder: Path, *, deep: bool = True) -> Iterator[Path]:
    """Every file that `files_under` looks at: a folder's own, sorted, before those below it."""
    waiting, seen = [folder], set()
    while waiting:
        place = waiting.pop()
        if (real := real_path(place)) in seen:
            continue
        seen.add(real)
        try:
            files, folders = _listed(place)
        except OSError as error:
            if place == folder:
                raise
            log.warning("%s: passed over, since it cannot be read (%s).", place, error.strerror)
            continue
        kind = next(filter(None, map(_kind_of_record, files)), "")
        if kind and place != folder:
            log.info("%s: not searched, since it holds %s.", place, kind)
            # People do keep a project, or write results, in the folder of its slides.
            yield from filter(_is_scan_or_project, files)
            continue
        yield from files
        taken = {*_SYSTEM_FOLDERS, *_OWN_FOLDERS.get(kind, ()), *map(_companion_folder, files)}
        waiting += [each for each in reversed(folders) if deep and each.name.lower() not in taken]


def _listed(folder: Path) -> tuple[list[Path], list[Path]]:
    """The files and the folders. A broken link is a file, so that whoever opens it can name it."""
    files: list[Path] = []
    folders: list[Path] = []
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if not entry.name.startswith("."):
            is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # noqa: PTH112 (never raises)
            path = folder / entry.name
            (folders if is_folder and not is_zarr(path) else files).append(path)
    return files, folders


def _kind_of_record(file: Path) -> str:
    if file.name.lower().endswith(".qpproj"):
        return _PROJECT
    if file.name in OWN_RECORDS and os.access(file, os.R_OK):
        with file.open("rb") as record:  # other programs use these names too
            return OWN_RECORDS[file.name] if b'"format_version"' in record.read(1 << 16) else ""
    return ""


def _is_scan_or_project(file: Path) -> bool:
    name = file.name.lower()
    return name.endswith((*SCAN_SUFFIXES, ".qpproj")) and not name.endswith(MASK_ENDING)


def _companion_folder(file: Path) -> str:
    """The name, in lower case, of the folder in which this kind of slide keeps its tiles."""
    stem, _, suffix = file.name.lower().rpartition(".")
    return {"mrxs": stem, "vsi": f"_{stem}_", "dzi": f"{stem}_files"}.get(suffix, "")
