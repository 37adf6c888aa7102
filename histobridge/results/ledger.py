"""Changing a results folder without losing what a person saved there."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import msgspec

from histobridge.results.folder import OBJECT_TABLE, REPORT_FOLDER, SLIDE_TABLE, Results
from histobridge.results.project import ReviewProject
from histobridge.results.record import JOURNAL, PROJECT, RECORD, Handover, RunRecord, SlideResult
from histobridge.support import windows
from histobridge.support.files import append_line, atomic_output, digest, set_aside
from histobridge.support.in_use import check_free, remove
from histobridge.support.records import stored_path, write_record

_REPORT_FILES = f"{REPORT_FOLDER}/index.html", f"{REPORT_FOLDER}/summary.json"


class Ledger:
    """Every change to a results folder goes through here, while the folder is locked.

    Use it as a context manager. It writes `run.json` and the project's list of images at the end.
    A step that would meet a file in use is refused before it has changed anything.
    """

    def __init__(self, results: Results, path_map: Mapping[str, str] | None = None) -> None:
        self.results, self.project = results, ReviewProject(results, path_map)
        self._slides = {slide.key: slide for slide in results.record.slides}
        self._has_journal = False

    def __enter__(self) -> "Ledger":
        # In a folder that has moved too deep, files would seem to be missing.
        longest = max((len(s.name) for s in self._slides.values() if s.fingerprint), default=0)
        windows.check_length(self.results.folder, spare=windows.AROUND_A_NAME + longest)
        self.check_free()
        return self

    def __exit__(self, *_: object) -> None:
        self.commit()

    def check_free(self, slides: Iterable[SlideResult] = ()) -> None:
        """Refuse if another program holds a file of the whole folder, or one of these slides."""
        names = RECORD, OBJECT_TABLE, SLIDE_TABLE, PROJECT, *_REPORT_FILES
        own = chain.from_iterable(map(self._files_of, slides))
        check_free([*(self.results.folder / name for name in names), *own])

    def _files_of(self, slide: SlideResult) -> list[Path]:
        written = [self.results.folder / name for name in slide.written]
        return written + self.results.review_files(slide)

    def commit(self) -> None:
        self.results.record.slides = list(self._slides.values())
        self.project.commit()
        if self._has_journal:
            self.save_record()

    def save_record(self) -> None:
        """Write all of `run.json`, which takes in the journal."""
        record = self.results.record
        record.id, record.slides = record.id or os.urandom(4).hex(), list(self._slides.values())
        write_record(self.results.folder / RECORD, record)
        remove(self.results.folder / JOURNAL)
        self._has_journal = False

    def save(self, slide: SlideResult) -> None:
        """Record a slide as it is now."""
        if not self._has_journal:
            self.save_record()
            self._has_journal = True
        append_line(self.results.folder / JOURNAL, msgspec.json.encode(slide))
        self._slides[slide.key] = slide
        if slide.status == "retired":
            del self._slides[slide.key]

    def set_failures(self, tried: set[str], failures: list[SlideResult]) -> None:
        """Replace the failures at the paths that were tried. None hides a slide's results."""
        slides = {k: s for k, s in self._slides.items() if s.fingerprint or s.path not in tried}
        known = {slide.path for slide in slides.values()}
        self._slides = slides | {each.key: each for each in failures if each.path not in known}

    def move(self, slide: SlideResult, path: Path) -> None:
        """Record where the slide is now. The project follows."""
        if (stored := stored_path(path, self.results.folder)) != slide.path:
            self.project.relink(slide, path)
            slide.path = stored
            self.save(slide)

    def retire(self, slide: SlideResult, *, is_redone: bool) -> None:
        """The one way out of the folder. Only what is made again, and is unedited, is deleted."""
        results = self.results
        check_free(self._files_of(slide))
        slide.status = "writing"  # so that a kill leaves no finished slide without its files
        self.save(slide)
        for path in (results.folder / name for name in slide.written if "/" not in name):
            remove(path) if is_redone and self.is_untouched(slide, path) else set_aside(path)
        self.project.remove(slide)
        set_aside(results.corrected_file(slide))
        for path in (results.accepted_file(slide), results.page(slide)):
            remove(path)
        if not is_redone:  # otherwise its new record takes its place, and its `into` targets
            self._drop_handovers(slide, list(slide.handovers))
            self.save(msgspec.structs.replace(slide, status="retired"))

    def finish(self, slide: SlideResult) -> None:
        """Record that its exports are written, without the handovers of other predictions."""
        own = self.predictions_digest(slide)
        self._drop_handovers(slide, [h for h in slide.handovers if h.predictions not in ("", own)])
        slide.status = "done"
        self.save(slide)

    def _drop_handovers(self, slide: SlideResult, handovers: list[Handover]) -> None:
        for handover in handovers:
            slide.handovers.remove(handover)
            if handover.baseline:
                remove(self.results.folder / handover.baseline)

    def predictions_digest(self, slide: SlideResult) -> str:
        return slide.written[self.key(self.results.file(slide))]

    def restart(self, fresh: RunRecord, redone: set[str]) -> None:
        """Retire every slide, and go on with another model or other settings."""
        self.check_free(self._slides.values())
        for slide in [each for each in self._slides.values() if each.fingerprint]:
            self.retire(slide, is_redone=slide.fingerprint in redone)
        record, self._slides = self.results.record, {}
        if record.model.classes != fresh.model.classes:
            record.scoring = fresh.scoring
        record.model, record.settings = fresh.model, fresh.settings
        for name in _REPORT_FILES:
            remove(self.results.folder / name)
        self.save_record()

    def is_untouched(self, owner: SlideResult | RunRecord, path: Path) -> bool:
        return path.is_file() and digest(path) == owner.written.get(self.key(path))

    def key(self, path: Path) -> str:
        return path.relative_to(self.results.folder).as_posix()

    @contextmanager
    def writing(self, owner: SlideResult | RunRecord, path: Path) -> Iterator[Path]:
        """Like `atomic_output`, keeping a backup of a file that is not as we wrote it."""
        with atomic_output(path, backup=not self.is_untouched(owner, path)) as partial:
            yield partial
            check_free([path])
            # Before the file appears, or a kill would leave one that looks like somebody else's.
            owner.written[self.key(path)] = digest(partial)
            self.save(owner) if isinstance(owner, SlideResult) else self.save_record()
