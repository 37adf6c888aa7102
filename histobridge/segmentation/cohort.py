"""Segmenting slides into a results folder."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from histobridge.errors import HistobridgeError, OutputError, UsageError
from histobridge.masks.labels import names_class
from histobridge.models.folder import Model, load_model
from histobridge.models.prediction import Tiling
from histobridge.objects.settings import Cleanup, CleanupRequest, as_request
from histobridge.results.exports import EXPORTS
from histobridge.results.folder import ModelSummary, RunRecord
from histobridge.results.ledger import Ledger
from histobridge.results.sclerosis import Scoring
from histobridge.results.tables import write_summaries
from histobridge.segmentation.run import Run, SegmentResult
from histobridge.segmentation.slide import Settings, Worker
from histobridge.slides.discovery import find_slides
from histobridge.slides.info import SlideInfo, check_given_mpp
from histobridge.slides.slide import slide_info
from histobridge.support.files import StrPath, digest
from histobridge.support.locking import exclusive
from histobridge.support.text import as_names

if TYPE_CHECKING:
    from histobridge.results.into import Target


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
    float32: bool = False,
    scheduler: str | None = None,
    force: bool = False,
) -> SegmentResult:
    """Segment slides, or folders of them, into `out`. Each keyword is the flag of that name.

    A second call adds to `out` and skips what is finished. A slide that fails is listed in the
    result, unless every slide fails, which raises.
    """
    wanted = {"geojson", *(name.lower() for name in as_names(exports))}
    if unknown := wanted - set(EXPORTS):
        raise UsageError(f"`exports` takes {', '.join(EXPORTS)}, not '{min(unknown)}'.")
    limits = {
        "`tile`": (tile, 32, 8192),
        "`margin`": (margin, 0, 1024),
        "`sections`": (sections, 1, 1000),
    }
    for flag, (value, low, high) in limits.items():
        if value is not None and not low <= value <= high:
            raise UsageError(f"{flag} takes a number from {low} to {high}, not {value}.")
    model = model if isinstance(model, Model) else load_model(model)
    paths, out = find_slides(slides), Path(out)
    if out.is_file():
        raise OutputError(out, "this is a file", "Give `out` a folder")
    scoring = scoring or Scoring()
    scoring.classes_among(model.classes)  # a mistyped class fails now, not after segmenting
    groups = as_request(cleanup).groups(model.classes, model.card.cleanup)
    keep_glass = keep_glass or model.card.keep_glass
    int8 = not (float32 and model.card.int8)
    settings = Settings(groups, Tiling(tile, margin), keep_glass, sections, int8, "mask" in wanted)
    record = _new_record(model, settings, roi)
    infos = list(_readable(paths)) if into or slide_mpp else []
    check_given_mpp(slide_mpp, infos)
    target = _checked_target(into, infos, path_map) if into else None

    portable = replace(model, folder=model.folder.absolute()) if scheduler else model
    worker = Worker(portable, record.model.fingerprint, device, settings)

    with exclusive(out):
        ledger = Ledger.for_run(out, record, paths, force)
        result = Run(ledger, worker, wanted, roi, slide_mpp, target, path_map, scheduler).all(paths)
        redraw = {slide.name for slide in result.segmented}
        result.report = write_summaries(ledger, scoring if report else None, redraw)
    return result


def _readable(paths: list[Path]) -> Iterator[SlideInfo]:
    """A slide that cannot be opened is reported when its turn comes."""
    for path in paths:
        with suppress(HistobridgeError):
            yield slide_info(path)


def _checked_target(
    into: StrPath, slides: list[SlideInfo], path_map: Mapping[str, str] | None
) -> Target:
    from histobridge.results.into import open_target

    target = open_target(into, path_map=path_map)
    for slide in slides:
        target.check(slide)
    return target


def _new_record(model: Model, settings: Settings, roi: StrPath | None) -> RunRecord:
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
        "keep_glass": settings.keep_glass,
        "sections": settings.sections,
        "tile": settings.tiling.tile,
        "margin": settings.tiling.margin,
        "float32": None if settings.int8 else True,
    }
    return RunRecord(model=summary, settings=msgspec.to_builtins(stated))
