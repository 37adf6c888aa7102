"""What a results folder says about all its slides together: two tables and the report."""

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.classes import UNCLASSIFIED_LABEL
from histobridge.formats.marks import review_verdicts
from histobridge.objects.measure import AREA, CONFIDENCE, DIAMETER, SECTION, SOLIDITY
from histobridge.results.folder import OBJECT_TABLE, SLIDE_TABLE
from histobridge.results.ledger import Ledger
from histobridge.results.sclerosis import Scoring
from histobridge.support.arrays import batches
from histobridge.support.files import StrPath
from histobridge.support.progress import track
from histobridge.support.tables import write_table

_MEASURES = {
    "area_um2": AREA,
    "diameter_um": DIAMETER,
    "solidity": SOLIDITY,
    "confidence": CONFIDENCE,
}
_HEADER = ("slide", "id", "class", "section", "x", "y", *_MEASURES, "review")


def write_summaries(
    ledger: Ledger, scoring: Scoring | None, redraw: Collection[str], slides: StrPath | None = None
) -> Path | None:
    """With `scoring` the report is written too, and its index returned."""
    results, report = ledger.results, None
    if scoring:
        from histobridge.results.report import Report

        report = Report(results, scoring, slides)

    counts: dict[str, Counter[str]] = {}

    def rows() -> Iterator[tuple[object, ...]]:
        for slide in track(results.finished, "Summing up"):
            objects = results.objects(slide)
            counts[slide.name] = Counter(name or UNCLASSIFIED_LABEL for name in objects.classes)
            if report:
                report.add(slide, objects, redraw=slide.name in redraw)
            yield from _rows(slide.name, objects)

    with ledger.writing(results.folder / OBJECT_TABLE) as partial:
        write_table(partial, _HEADER, rows())
    classes = list(dict.fromkeys(chain(results.record.model.classes, *counts.values())))
    by_slide = (
        (s.name, s.review_status, "; ".join(s.flags), *(counts[s.name][name] for name in classes))
        for s in results.finished
    )
    with ledger.writing(results.folder / SLIDE_TABLE) as partial:
        write_table(partial, ("slide", "status", "flags", *classes), by_slide)
    return report.finish() if report else None


def _rows(slide: str, objects: Annotations) -> Iterator[tuple[object, ...]]:
    unknown, verdicts = np.full(len(objects), np.nan), review_verdicts(objects)
    for rows in batches(len(objects)):
        centres = shapely.centroid(objects.geometries[rows])
        numbers = [
            objects.measurements.get(SECTION, unknown)[rows],
            shapely.get_x(centres).round(1),
            shapely.get_y(centres).round(1),
            *(objects.measurements.get(name, unknown)[rows] for name in _MEASURES.values()),
        ]
        cells = ([f"{n:.12g}" if n == n else "" for n in column.tolist()] for column in numbers)
        names = [slide] * len(centres), objects.ids[rows], objects.classes[rows]
        yield from zip(*names, *cells, verdicts[rows], strict=True)
