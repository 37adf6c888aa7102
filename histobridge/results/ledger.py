"""Changing a results folder without losing what a person saved there."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import msgspec

from histobridge.errors import OutputError
from histobridge.objects.settings import CleanupGroup
from histobridge.results.folder import (
    CORRECTED_FOLDER,
    OBJECT_TABLE,
    PROJECT_FOLDER,
    RECORD,
    REPORT_FOLDER,
    SLIDE_TABLE,
    SUFFIXES,
    Results,
    RunRecord,
    SlideOutcome,
    open_results,
)
from histobridge.slides.discovery import unique_name
from histobridge.support.files import atomic_output, backup_path, check_output, digest, stem_of
from histobridge.support.records import stored_path, write_record

log = logging.getLogger(__name__)


class Ledger:
    """The results in a folder, with a record of which files are still as we wrote them."""

    def __init__(self, results: Results, force: bool = False) -> None:
        self.results, self.force = results, force
        self._superseded: Results | None = None
        self._redone: set[str] = set()
        self._announced: list[SlideOutcome] = []

    @classmethod
    def for_run(cls, folder: Path, fresh: RunRecord, slides: list[Path], force: bool) -> Self:
        """Continue the run in the folder, start one, or with `force` start again."""
        ledger = cls(Results(folder, fresh), force)
        if not (folder / RECORD).exists():
            for name in (OBJECT_TABLE, REPORT_FOLDER):
                check_output(folder / name, force=force)
            return ledger
        earlier = open_results(folder)
        change = _difference(earlier.record, fresh)
        if change and earlier.finished and not force:
            cause = f"its results were made with {change}"
            raise OutputError(
                folder, cause, "Choose another `out`, or pass `force=True` to start again"
            )
        named = {path.resolve() for path in slides}
        ledger._redone = {
            s.name for s in earlier.record.slides if earlier.slide_path(s).resolve() in named
        }
        if change or (force and all(slide.name in ledger._redone for slide in earlier.finished)):
            ledger._superseded = earlier
        else:
            ledger.results = earlier
        return ledger

    def entry_for(self, path: Path, fingerprint: str) -> SlideOutcome:
        """The slide's entry, or a new one that is not yet part of the record."""
        stored = stored_path(path, self.results.folder)
        slides = [slide for slide in self.results.record.slides if slide.fingerprint]
        slides += self._announced
        for slide in slides:
            if slide.fingerprint == fingerprint and stem_of(Path(slide.path)) == stem_of(path):
                slide.path = stored
                return slide
        name = unique_name(path, fingerprint, {slide.name.casefold() for slide in slides})
        self._announced.append(SlideOutcome(name=name, path=stored, fingerprint=fingerprint))
        return self._announced[-1]

    def check_free(self, entry: SlideOutcome, exports: set[str]) -> None:
        """Refuse files that someone else put where this slide's would go."""
        record = self.results.record
        unfinished = entry.status == "writing" and entry in record.slides
        for export in exports & SUFFIXES.keys():
            path = self.results.file(entry, export)
            if path.name not in record.written and not unfinished:
                check_output(path, force=self.force or self._was_ours(path))
        project = self.results.folder / PROJECT_FOLDER
        if "qupath" in exports and not record.slides and not self._superseded:
            check_output(project, force=self.force)

    def begin(self, entry: SlideOutcome, exports: set[str]) -> None:
        """Call once a slide's objects are ready. Until then, earlier results stay in place."""
        if earlier := self._superseded:
            self._superseded = None
            self._retire(earlier)
        elif "qupath" in exports and not self.results.record.slides:
            _set_aside(self.results.folder / PROJECT_FOLDER)
        if entry.status != "done" or self.force:
            entry.status = "writing"
        self.put(entry)

    def put(self, entry: SlideOutcome) -> None:
        slides = self.results.record.slides
        slides[:] = [s for s in slides if s is entry or s.fingerprint or s.path != entry.path]
        if not any(slide is entry for slide in slides):
            slides.append(entry)
        self.save()

    def fail(self, path: Path, error: Exception) -> None:
        """Record a failure, unless that would replace a finished or an earlier result."""
        record = self.results.record
        stored = stored_path(path, self.results.folder)
        if record.slides and not any(s.path == stored and s.fingerprint for s in record.slides):
            self.put(
                SlideOutcome(name=stem_of(path), path=stored, status="failed", error=str(error))
            )

    def save(self) -> None:
        write_record(self.results.folder / RECORD, self.results.record)

    @contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        """Like `atomic_output`, keeping a backup of a file that is not as we wrote it."""
        with atomic_output(path, backup=not _is_untouched(self.results, path)) as partial:
            yield partial
            # Before the file appears, or a kill would leave one that looks like somebody else's.
            self.results.record.written[_key(self.results, path)] = digest(partial)
            self.save()

    def is_untouched(self, path: Path) -> bool:
        """False only if the file is known to have changed."""
        is_known = _key(self.results, path) in self.results.record.written
        return not is_known or _is_untouched(self.results, path)

    @contextmanager
    def adding_to_project(self) -> Iterator[Path]:
        """Yield the project's folder. Only files that appear now, or were still ours, are ours."""
        project = self.results.folder / PROJECT_FOLDER
        before = set(project.rglob("*"))
        lists = (project / "project.qpproj", project / "classifiers" / "classes.json")
        still_ours = {path for path in lists if _is_untouched(self.results, path)}
        yield project
        for path in sorted(set(project.rglob("*")) - before | still_ours):
            if path.is_file():
                self.results.record.written[_key(self.results, path)] = digest(path)

    def _was_ours(self, path: Path) -> bool:
        return self._superseded is not None and _is_untouched(self._superseded, path)

    def _retire(self, earlier: Results) -> None:
        """Clear the way for a new run. Only what it will make again, unedited, is deleted."""
        for slide in earlier.record.slides:
            for path in (earlier.file(slide, export) for export in SUFFIXES):
                if slide.name in self._redone and _is_untouched(earlier, path):
                    path.unlink()
                elif path.name in earlier.record.written:
                    _set_aside(path)
        for table in (earlier.folder / OBJECT_TABLE, earlier.folder / SLIDE_TABLE):
            if _is_untouched(earlier, table):
                table.unlink()
        project = earlier.folder / PROJECT_FOLDER
        files = [path for path in project.rglob("*") if path.is_file()]
        if files and all(_is_untouched(earlier, path) for path in files):
            shutil.rmtree(project)
        _set_aside(project)
        _set_aside(earlier.folder / CORRECTED_FOLDER)
        for page in (earlier.folder / REPORT_FOLDER).glob("slide-*.html"):
            page.unlink()
        for name in ("index.html", "summary.json"):
            (earlier.folder / REPORT_FOLDER / name).unlink(missing_ok=True)


def _key(results: Results, path: Path) -> str:
    return path.relative_to(results.folder).as_posix()


def _is_untouched(results: Results, path: Path) -> bool:
    known = results.record.written.get(_key(results, path))
    return known is not None and path.is_file() and digest(path) == known


def _set_aside(path: Path) -> None:
    if path.is_file() or (path.is_dir() and any(path.iterdir())):
        log.warning("Kept the earlier %s as %s", path, path.rename(backup_path(path)).name)


def _difference(earlier: RunRecord, fresh: RunRecord) -> str | None:
    if earlier.model.fingerprint != fresh.model.fingerprint:
        return "another model"
    # Through its type, so that a step which the record does not name counts as its default.
    groups = msgspec.convert(earlier.settings.get("cleanup", []), list[CleanupGroup])
    before = earlier.settings | {"cleanup": msgspec.to_builtins(groups)}
    changed = [key for key, value in fresh.settings.items() if before.get(key) != value]
    return f"another --{changed[0].replace('_', '-')}" if changed else None
