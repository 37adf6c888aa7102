"""Predictions as further objects in an existing QuPath project.

An image's data file also holds stains, history and whatever extensions put there, so QuPath
itself rewrites it. It writes a copy, which replaces the file only after we have read it back.
"""

import json
import subprocess
import sys
from collections import Counter
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

import shapely

from histobridge.annotations import Annotations
from histobridge.errors import InputError, OutputError
from histobridge.files import atomic_output
from histobridge.formats.into import merging
from histobridge.formats.qupath import ProjectEntry, read_project
from histobridge.formats.qupath.locations import uri_of
from histobridge.formats.qupath.qpdata_reader import read_qpdata
from histobridge.formats.qupath.qpdata_writer import write_qpdata
from histobridge.formats.qupath.review_project import entries_showing, offer_classes
from histobridge.formats.text import counted
from histobridge.formats.writing import for_qupath
from histobridge.slide_info import SlideInfo

WORKER = Path(__file__).with_name("paquo_worker.py")
WORKER_SECONDS = 3600

_GROOVY_INSTEAD = (
    "segment without --into and run import_results.groovy in QuPath "
    "('histobridge groovy' writes that script)"
)


class ProjectTarget:
    def __init__(self, path: Path, path_map: Mapping[str, str] | None) -> None:
        self.path = path
        self._entries = read_project(path, path_map=path_map)
        self._qupath_starts = False

    def check(self, slide: SlideInfo) -> None:
        entry = self._entry_for(slide)
        entry.view.origin(slide, self.path)
        entry.read(slide)
        if not self._qupath_starts:
            self._run_qupath({}, "Install QuPath 0.4 or later, or set PAQUO_QUPATH_DIR; or ")
            self._qupath_starts = True

    def add(self, slide: SlideInfo, predictions: Annotations) -> list[str]:
        entry = self._entry_for(slide)
        file = entry.data_file
        before = file.read_bytes() if file.exists() else None
        if before is None and len(entry.read()):
            raise InputError(file, "QuPath's last save was cut off", "Save this image in QuPath")
        existing = read_qpdata(file)[0] if before else Annotations.of()
        ready = for_qupath(merging.marked(predictions), slide, entry.view.origin(slide, self.path))
        tag = merging.result_tag(ready)
        if before and tag.encode() in before:
            return merging.already_added(file)
        new, repeats = merging.new_only(ready, existing)
        where = f"{entry.name} (entry {entry.entry_id}) in {self.path}"
        if not len(new):
            return [f"Left {where} as it is: there is nothing to add.", *repeats]
        with atomic_output(file, backup=True) as partial:
            addition = partial.with_name("addition.qpdata")
            write_qpdata(new, {}, addition)
            job = {
                "project": str(self.path.absolute()),
                "entry_id": entry.entry_id,
                "slide_uri": uri_of(slide.path),
                "existing": str(file.absolute()) if before else None,
                "addition": str(addition),
                "output": str(partial),
                "tag": tag,
            }
            self._run_qupath(job, "Check that QuPath opens this image; or ")
            _check_saved(file, read_qpdata(partial)[0], existing, new)
            merging.check_unchanged(file, before)
        offer_classes(self.path.parent, {name: new.color_of(name) for name in new.class_names})
        return [f"Added {counted(len(new), 'prediction')} to {where}.", *ready.notes, *repeats]

    def _entry_for(self, slide: SlideInfo) -> ProjectEntry:
        """The first entry that shows the whole slide."""
        found = entries_showing(self._entries, slide)
        if not found:
            fix = "Add it in QuPath, or pass --path-map if the project knows it by another path"
            raise InputError(self.path, f"this project does not have {slide.path}", fix)
        return min(found, key=lambda entry: entry.view.series != "0")

    def _run_qupath(self, job: Mapping[str, object], fix: str) -> None:
        if find_spec("paquo") is None:
            fix = f"Install QuPath and 'histobridge[qupath]'; or {_GROOVY_INSTEAD}"
            raise OutputError(self.path, "adding to a project needs QuPath and paquo", fix)
        try:
            done = subprocess.run(
                [sys.executable, "-P", WORKER],
                input=json.dumps(job).encode(),
                capture_output=True,
                timeout=WORKER_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise OutputError(self.path, "QuPath did not finish", fix + _GROOVY_INSTEAD) from None
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip().splitlines() or ["no message"]
            raise OutputError(self.path, f"QuPath failed ({said[-1][:300]})", fix + _GROOVY_INSTEAD)


def _check_saved(file: Path, saved: Annotations, existing: Annotations, new: Annotations) -> None:
    """QuPath can drop objects with only a warning."""

    def census(objects: Annotations) -> Counter[tuple[object, ...]]:
        areas = shapely.area(objects.geometries).round(1)
        return Counter(zip(objects.names, objects.kinds, areas, strict=True))

    all_there = len(saved) == len(existing) + len(new) and set(new.ids) <= set(saved.ids)
    if not all_there or census(existing) - census(saved):
        cause = "QuPath did not save every object, so the file was left as it was"
        raise OutputError(file, cause, "Instead, " + _GROOVY_INSTEAD)
