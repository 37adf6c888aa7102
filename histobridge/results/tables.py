"""What a results folder says about all its slides together: two tables and the report."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path

import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.classes import UNCLASSIFIED_LABEL
from histobridge.errors import InUseError, UsageError
from histobridge.formats.marks import review_verdicts
from histobridge.formats.measurements import AREA
from histobridge.objects.measure import CONFIDENCE, DIAMETER, SOLIDITY
from histobridge.results.folder import OBJECT_TABLE, SLIDE_TABLE
from histobridge.results.ledger import Ledger
from histobridge.results.record import SlideResult
from histobridge.results.sclerosis import Scoring
from histobridge.slides.identity import SlideLocator
from histobridge.support.arrays import batches
from histobridge.support.progress import track
from histobridge.support.tables import write_table

_MEASURES = {
    "area_um2": AREA,
    "diameter_um": DIAMETER,
    "solidity": SOLIDITY,
    "confidence": CONFIDENCE,
}
_HEADER = ("slide", "id", "class", "section", "x", "y", *_MEASURES, "review")

log = logging.getLogger(__name__)


def write_summaries(
    ledger: Ledger,
    scoring: Scoring | None,
    locator: SlideLocator | None,
    in_memory: Mapping[str, Annotations] = {},
) -> Path | None:
    """With a `locator` for its pictures, the report is written too, and its index returned."""
    try:
        return _write_summaries(ledger, scoring, locator, in_memory)
    except InUseError as error:  # opened while the command ran
        fix = "The slides' results are saved. Close it, and run again, without `force`"
        raise InUseError(error.path, error.cause, fix) from error


def _write_summaries(
    ledger: Ledger,
    scoring: Scoring | None,
    locator: SlideLocator | None,
    in_memory: Mapping[str, Annotations],
) -> Path | None:
    ledger.commit()
    ledger.check_free()  # both tables, so that they stay in step
    results, mistake = ledger.results, None
    try:
        results.record.scoring = results.scoring_after(scoring)
    except UsageError as error:  # the tables must not fall behind what has been recorded
        mistake = error
    finished = {slide.key for slide in results.finished}
    for slide in results.record.slides:
        if slide.fingerprint and slide.key not in finished:
            said = "%s: its results are not whole, so the tables leave it out. Segment it again."
            log.warning(said, slide.name)
    report = None
    if locator:
        from histobridge.results.report import Report

        report = Report(results, locator)

    counts: dict[str, Counter[str]] = {}

    def rows() -> Iterator[tuple[object, ...]]:
        for slide in track(results.finished, "Summing up"):
            is_kept = slide.name in in_memory and not slide.review
            objects = in_memory[slide.name] if is_kept else results.objects(slide)
            counts[slide.name] = Counter(name or UNCLASSIFIED_LABEL for name in objects.classes)
            if report:
                report.add(slide, objects)
            yield from _rows(slide, objects)

    with ledger.writing(results.record, results.folder / OBJECT_TABLE) as partial:
        write_table(partial, _HEADER, rows())
    classes = list(dict.fromkeys(chain(results.record.model.classes, *counts.values())))
    by_slide = (
        (s.name, s.review_status, "; ".join(s.flags), *(counts[s.name][name] for name in classes))
        for s in results.finished
    )
    with ledger.writing(results.record, results.folder / SLIDE_TABLE) as partial:
        write_table(partial, ("slide", "status", "flags", *classes), by_slide)
    index = report.finish() if report else None
    if mistake:
        raise mistake
    return index


def _rows(slide: SlideResult, objects: Annotations) -> Iterator[tuple[object, ...]]:
    unknown, verdicts = np.full(len(objects), np.nan), review_verdicts(objects)
    sections = slide.section_numbers(objects)
    for rows in batches(len(objects)):
        centres = shapely.centroid(objects.geometries[rows])
        numbers = [
            sections[rows],
            shapely.get_x(centres).round(1),
            shapely.get_y(centres).round(1),
            *(objects.measurements.get(name, unknown)[rows] for name in _MEASURES.values()),
        ]
        cells = ([f"{n:.12g}" if n == n else "" for n in column.tolist()] for column in numbers)
        names = [slide.name] * len(centres), objects.ids[rows], objects.classes[rows]
        yield from zip(*names, *cells, verdicts[rows], strict=True)
