"""Segmenting slides into a results folder."""

from __future__ import annotations

import logging
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import shapely

from histobridge.annotations import Annotations, as_names
from histobridge.errors import FileError, HistobridgeError, InputError, OutputError, UsageError
from histobridge.files import StrPath, digest, exclusive
from histobridge.formats import annotation_file_for, read_annotations
from histobridge.models.devices import choose_device
from histobridge.models.folder import Model, load_model
from histobridge.models.runtimes import open_runtimes
from histobridge.objects.cleanup_settings import Cleanup, CleanupRequest, as_request
from histobridge.progress import track
from histobridge.raster.labels import Labels
from histobridge.raster.regions import names_class, resolve_roi
from histobridge.raster.slides import Slide, find_slides, open_slide, slide_info
from histobridge.report.sclerosis import Scoring
from histobridge.results import ModelSummary, Results, RunRecord, SlideOutcome
from histobridge.segmentation.exports import (
    EXPORTS,
    missing_exports,
    write_exports,
    write_object_table,
)
from histobridge.segmentation.ledger import Ledger
from histobridge.segmentation.one_slide import Settings, segment_slide
from histobridge.segmentation.prediction import Tiling
from histobridge.segmentation.predictor import Predictor
from histobridge.slide_info import SlideInfo

if TYPE_CHECKING:
    from histobridge.formats.into import Target

log = logging.getLogger(__name__)


@dataclass
class SegmentResult:
    results: Results
    segmented: list[SlideOutcome] = field(default_factory=list)
    skipped: list[SlideOutcome] = field(default_factory=list)
    """Finished by an earlier run."""
    failed: list[FileError] = field(default_factory=list)
    report: Path | None = None


def segment(
    slides: StrPath | Iterable[StrPath],
    model: StrPath | Model,
    out: StrPath,
    *,
    exports: Iterable[str] = (),
    into: StrPath | None = None,
    roi: StrPath | None = None,
    slide_mpp: float | None = None,
    cleanup: CleanupRequest | Cleanup | str | None = None,
    keep_glass: bool = False,
    sections: int | None = None,
    tile: int | None = None,
    margin: int | None = None,
    path_map: Mapping[str, str] | None = None,
    report: bool = True,
    scoring: Scoring | None = None,
    device: str = "auto",
    force: bool = False,
) -> SegmentResult:
    """Segment slides, or folders of them, into `out`. Each keyword is the flag of that name.

    A second call adds to `out` and skips what is finished. A slide that fails is listed in the
    result, unless every slide fails, which raises.
    """
    wanted = {"geojson", *(name.lower() for name in as_names(exports))}
    if unknown := wanted - set(EXPORTS):
        raise UsageError(f"--export takes {', '.join(EXPORTS)}, not '{min(unknown)}'.")
    limits = {
        "--tile": (tile, 32, 8192),
        "--margin": (margin, 0, 1024),
        "--sections": (sections, 1, 1000),
    }
    for flag, (value, low, high) in limits.items():
        if value is not None and not low <= value <= high:
            raise UsageError(f"{flag} takes a number from {low} to {high}, not {value}.")
    model = model if isinstance(model, Model) else load_model(model)
    paths, out = find_slides(slides), Path(out)
    if out.is_file():
        raise OutputError(out, "this is a file", "Give --out a folder")
    scoring = scoring or Scoring()
    scoring.classes_among(model.classes)  # a mistyped class fails now, not after segmenting
    groups = as_request(cleanup).groups(model.classes, model.card.cleanup)
    settings = Settings(groups, Tiling(tile, margin), keep_glass or model.card.keep_glass, sections)
    record = _new_record(model, settings, roi, slide_mpp)
    target = _checked_target(into, paths, path_map) if into else None

    with exclusive(out):
        ledger = Ledger(out, record, paths, force)
        run = _Run(ledger, model, device, settings, wanted, roi, slide_mpp, target, path_map)
        result = run.all(paths)
        write_object_table(ledger)
        ledger.save()
        if report:
            from histobridge.report.pages import write_pages

            redraw = {slide.name for slide in result.segmented}
            result.report = write_pages(ledger.results, scoring, redraw)
    return result


@dataclass
class _Run:
    ledger: Ledger
    model: Model
    device: str
    settings: Settings
    exports: set[str]
    roi: StrPath | None
    slide_mpp: float | None
    target: Target | None
    path_map: Mapping[str, str] | None

    @cached_property
    def predictor(self) -> Predictor:
        runtimes = open_runtimes(self.model, choose_device(self.device))
        return Predictor(self.model.card, runtimes, self.settings.tiling)

    def all(self, paths: list[Path]) -> SegmentResult:
        result, failed = SegmentResult(self.ledger.results), {}
        for path in track(paths, "Slides"):
            try:
                with open_slide(path) as slide:
                    self._one(slide, result)
            except FileError as error:
                nothing_worked = path == paths[-1] and not (result.segmented or result.skipped)
                if nothing_worked or Path(error.path).parent == self.model.folder:
                    raise
                log.error("%s", error)
                failed[path] = error
        for path, failure in failed.items():
            self.ledger.fail(path, failure)
        result.failed = list(failed.values())
        return result

    def _one(self, slide: Slide, result: SegmentResult) -> None:
        started, ledger = time.monotonic(), self.ledger
        entry = ledger.entry_for(slide.info.path, slide.fingerprint())
        ledger.check_free(entry, self.exports)
        drawn = None
        if not (self.slide_mpp or slide.info.mpp) or names_class(self.roi):
            beside = annotation_file_for(slide.info.path)
            drawn = read_annotations(beside, slide=slide.info) if beside else None
        entry.mpp_source = slide.calibrate(
            self.slide_mpp, xml=drawn.mpp if drawn is not None else None
        )
        entry.mpp = slide.info.mpp
        is_new = entry.status != "done" or ledger.force
        if is_new or missing_exports(ledger, entry, self.exports) & {"geojson", "mask"}:
            region, predictor = self._region(slide.info, drawn), self.predictor
            log.info("%s: %g µm per pixel, from %s", entry.name, entry.mpp, entry.mpp_source)
            found = segment_slide(slide, predictor, self.settings, region)
            counts = Counter(found.objects.classes)
            entry.counts = {name: counts[name] for name in self.model.classes}
            entry.vertices = int(shapely.get_num_coordinates(found.objects.geometries).sum())
            entry.sections, entry.warnings = found.sections, found.warnings
            entry.seconds = round(time.monotonic() - started, 2)
            for warning in found.warnings:
                log.warning("%s: %s", slide.info.path, warning)
            ledger.begin(entry, self.exports)
            missing = missing_exports(ledger, entry, self.exports)
            write_exports(
                ledger, entry, missing, slide.info, found.objects, found.mask, self.path_map
            )
        elif missing := missing_exports(ledger, entry, self.exports):
            write_exports(
                ledger, entry, missing, slide.info, self._stored(entry), None, self.path_map
            )
        entry.status = "done"
        ledger.put(entry)
        (result.segmented if is_new else result.skipped).append(entry)
        if self.target:
            for note in self.target.add(slide.info, self._stored(entry)):
                log.info("%s: %s", entry.name, note)

    def _stored(self, entry: SlideOutcome) -> Annotations:
        results = self.ledger.results
        return replace(results.objects(entry), colors=results.record.model.colors)

    def _region(self, slide: SlideInfo, drawn: Annotations | None) -> shapely.Geometry | None:
        roi = resolve_roi(self.roi, slide.path, slide)
        if roi is None:
            return None
        region = Labels.of(Annotations.of() if drawn is None else drawn, roi=roi).region
        if region is None:
            cause = f"no annotation file beside it has a region of the class '{roi}'"
            raise InputError(slide.path, cause, "Give --roi a file, or a folder of files")
        return region


def _checked_target(into: StrPath, paths: list[Path], path_map: Mapping[str, str] | None) -> Target:
    """Before any segmenting. A slide that cannot be opened is reported when its turn comes."""
    from histobridge.formats.into import open_target

    target = open_target(into, path_map=path_map)
    for path in paths:
        try:
            info = slide_info(path)
        except HistobridgeError:
            continue
        target.check(info)
    return target


def _new_record(
    model: Model, settings: Settings, roi: StrPath | None, slide_mpp: float | None
) -> RunRecord:
    card = model.card
    summary = ModelSummary(
        model.folder.resolve().name,
        model.fingerprint(),
        card.recipe.get("name", "custom"),
        card.mpp,
        card.classes,
        card.colors,
        card.validation,
    )
    if roi is not None and not names_class(roi):
        file = Path(roi)
        roi = f"{file.name} ({digest(file)[:12]})" if file.is_file() else file.resolve().name
    stated = {
        "cleanup": settings.cleanup,
        "roi": roi,
        "slide_mpp": slide_mpp,
        "keep_glass": settings.keep_glass,
        "sections": settings.sections,
        "tile": settings.tiling.tile,
        "margin": settings.tiling.margin,
    }
    return RunRecord(model=summary, settings=msgspec.to_builtins(stated))
