"""One call of `segment`: deciding what each slide still needs, and recording what comes back."""

from __future__ import annotations

import logging
import shutil
from collections import Counter
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import shapely

from histobridge.annotations import Annotations
from histobridge.errors import FileError, InputError, OutputError
from histobridge.formats import read_annotations
from histobridge.masks.labels import Labels, names_class, resolve_roi
from histobridge.results.exports import for_review, missing_exports, write_exports
from histobridge.results.folder import UNFINISHED_FOLDER, Results, SlideOutcome
from histobridge.results.ledger import Ledger
from histobridge.segmentation.slide import Segmentation, Worker, close_model
from histobridge.slides.discovery import annotation_file_for
from histobridge.slides.info import GIVEN_MPP, SlideInfo
from histobridge.slides.slide import open_slide
from histobridge.support.files import StrPath
from histobridge.support.parallel import each_slide
from histobridge.support.progress import track

if TYPE_CHECKING:
    from histobridge.results.into import Target

log = logging.getLogger(__name__)


@dataclass
class SegmentResult:
    results: Results
    segmented: list[SlideOutcome] = field(default_factory=list)
    skipped: list[SlideOutcome] = field(default_factory=list)
    """Finished by an earlier run."""
    failed: list[FileError] = field(default_factory=list)
    report: Path | None = None


@dataclass(frozen=True)
class _Slide:
    entry: SlideOutcome
    info: SlideInfo
    region: shapely.Geometry | None
    is_new: bool
    needs_network: bool


@dataclass
class Run:
    ledger: Ledger
    worker: Worker
    exports: set[str]
    roi: StrPath | None
    slide_mpp: float | None
    target: Target | None
    path_map: Mapping[str, str] | None
    scheduler: str | None

    def all(self, paths: list[Path]) -> SegmentResult:
        """If every slide fails, the last failure is raised."""
        result = SegmentResult(self.ledger.results)
        failed: dict[Path, FileError] = {}
        slides: dict[str, _Slide] = {}

        def fail(path: Path, error: FileError) -> None:
            failed[path] = error
            if len(failed) == len(paths):
                raise error
            log.error("%s", error)

        for path in track(paths, "Opening the slides"):
            try:
                slide = self._prepared(path)
                if slides.setdefault(slide.entry.name, slide) is not slide:
                    log.info("%s is a copy of %s.", path, slides[slide.entry.name].info.path)
                    result.skipped.append(slide.entry)
            except FileError as error:
                fail(path, error)
        tasks = [(s.info.path, self._task(s)) for s in slides.values() if s.needs_network]
        try:
            with closing(each_slide(tasks, self.scheduler)) as outcomes:
                for slide in track(slides.values(), "Slides"):
                    try:
                        self._record(slide, next(outcomes) if slide.needs_network else None)
                        (result.segmented if slide.is_new else result.skipped).append(slide.entry)
                    except FileError as error:
                        fail(slide.info.path, error)
        finally:
            close_model()
            self._remove_empty_folders()
        for path, failure in failed.items():
            self.ledger.fail(path, failure)
        result.failed = list(failed.values())
        return result

    def _prepared(self, path: Path) -> _Slide:
        ledger, drawn = self.ledger, None
        with open_slide(path) as slide:
            entry = ledger.entry_for(path, slide.fingerprint())
            ledger.check_free(entry, self.exports)
            if not (self.slide_mpp or slide.info.mpp) or names_class(self.roi):
                beside = annotation_file_for(path)
                drawn = read_annotations(beside, slide=slide.info) if beside else None
            was_given = entry.mpp_source == GIVEN_MPP and not ledger.force
            given = self.slide_mpp or (entry.mpp if was_given else None)
            source = slide.calibrate(given, xml=drawn.mpp if drawn is not None else None)
        region = self._region(slide.info, drawn)
        outline = region and shapely.to_wkt(shapely.normalize(region), 2)
        is_new = entry.status != "done" or ledger.force
        if not is_new and (entry.mpp != slide.info.mpp or entry.region not in (None, outline)):
            change = "region of interest" if entry.mpp == slide.info.mpp else GIVEN_MPP
            cause = f"it was segmented with another {change}"
            raise OutputError(path, cause, "Choose another `out`, or pass `force=True`")
        entry.mpp, entry.mpp_source, entry.region = slide.info.mpp, source, outline
        lacking = missing_exports(ledger, entry, self.exports) & {"geojson", "mask"}
        return _Slide(entry, slide.info, region, is_new, is_new or bool(lacking))

    def _task(self, slide: _Slide) -> partial[Segmentation]:
        # A worker on another machine has another working directory.
        path = slide.info.path.absolute() if self.scheduler else slide.info.path
        return partial(self.worker.segment, path, slide.info.mpp, slide.region, self._tiles(slide))

    def _tiles(self, slide: _Slide) -> Path:
        name = f"{slide.entry.fingerprint}-{slide.entry.name}"
        return self.ledger.results.folder.absolute() / UNFINISHED_FOLDER / name

    def _remove_empty_folders(self) -> None:
        folder = self.ledger.results.folder / UNFINISHED_FOLDER
        for empty in (*folder.glob("*"), folder):
            with suppress(OSError):
                empty.rmdir()

    def _record(self, slide: _Slide, found: Segmentation | FileError | None) -> None:
        ledger, entry = self.ledger, slide.entry
        if isinstance(found, FileError):
            shutil.rmtree(self._tiles(slide), ignore_errors=True)
            raise found
        if found:
            log.info("%s: %g µm per pixel, from %s", entry.name, entry.mpp, entry.mpp_source)
            counts = Counter(found.objects.classes)
            entry.counts = {name: counts[name] for name in self.worker.model.classes}
            entry.vertices = int(shapely.get_num_coordinates(found.objects.geometries).sum())
            entry.sections, entry.seconds = found.sections, found.seconds
            entry.flags, entry.warnings = found.flags, found.warnings
            ledger.begin(entry, self.exports)
        for warning in entry.warnings:
            log.warning("%s: %s", slide.info.path, warning)
        if missing := missing_exports(ledger, entry, self.exports):
            objects, mask = (found.objects, found.mask) if found else (self._stored(entry), None)
            write_exports(ledger, entry, missing, slide.info, objects, mask, self.path_map)
        entry.status = "done"
        ledger.put(entry)
        shutil.rmtree(self._tiles(slide), ignore_errors=True)
        if self.target:
            for note in self.target.add(slide.info, for_review(self._stored(entry))):
                log.info("%s: %s", entry.name, note)

    def _stored(self, entry: SlideOutcome) -> Annotations:
        results = self.ledger.results
        return replace(results.predictions(entry), colors=results.record.model.colors)

    def _region(self, slide: SlideInfo, drawn: Annotations | None) -> shapely.Geometry | None:
        roi = resolve_roi(self.roi, slide.path, slide)
        if roi is None:
            return None
        region = Labels.of(Annotations.of() if drawn is None else drawn, roi=roi).region
        if region is None:
            cause = f"no annotation file beside it has a region of the class '{roi}'"
            raise InputError(slide.path, cause, "Give `roi` a file, or a folder of files")
        return region
