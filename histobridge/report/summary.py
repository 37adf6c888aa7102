"""The numbers that a report shows for one slide."""

import msgspec
import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.objects.measuring import SECTION, diameter_of, section_of
from histobridge.report.sclerosis import Sclerosis, Scoring, assess
from histobridge.results import Flag, SlideOutcome


class ClassSummary(msgspec.Struct):
    count: int
    area: float
    """In µm²."""
    median_diameter: float | None


class SlideSummary(msgspec.Struct):
    name: str
    classes: dict[str, ClassSummary]
    sections: list[dict[str, ClassSummary]]
    sclerosis: Sclerosis | None
    warnings: list[str]
    status: str
    """Predicted, partly reviewed or reviewed."""
    review: dict[str, int] | None
    flags: list[Flag]
    """With any, the counts and scores are unreliable. A whole review clears them."""


def areas_um2(objects: Annotations, slide: SlideOutcome) -> np.ndarray:
    return shapely.area(objects.geometries) * (slide.mpp or 1) ** 2


def summarise(
    slide: SlideOutcome, objects: Annotations, classes: list[str], scoring: Scoring
) -> SlideSummary:
    area = areas_um2(objects, slide)
    section = section_numbers(objects, slide)
    names = list(dict.fromkeys([*classes, *objects.classes]))
    members = {name: objects.classes == name for name in names}

    def by_class(rows: np.ndarray) -> dict[str, ClassSummary]:
        areas = {name: area[rows & is_member] for name, is_member in members.items()}
        return {
            name: ClassSummary(
                len(a), float(a.sum()), float(np.median(diameter_of(a))) if len(a) else None
            )
            for name, a in areas.items()
        }

    sections = [by_class(section == number) for number in range(1, len(slide.sections) + 1)]
    sclerosis = None
    if glomerular := scoring.classes_among(classes):
        counts = [
            [sum(each[name].count for name in kind) for kind in glomerular] for each in sections
        ]
        sclerosis = assess([(scarred, scarred + spared) for scarred, spared in counts], scoring)
    is_checked = slide.review_status == "reviewed"
    return SlideSummary(
        slide.name,
        by_class(np.ones(len(objects), bool)),
        sections,
        sclerosis,
        [] if is_checked else slide.warnings,
        slide.review_status,
        slide.review.counts if slide.review else None,
        [] if is_checked else slide.flags,
    )


def section_numbers(objects: Annotations, slide: SlideOutcome) -> np.ndarray:
    """As measured. An object without measurements takes the section whose box it is in."""
    numbers = objects.measurements.get(SECTION, np.full(len(objects), np.nan)).copy()
    boxes = np.array([shapely.box(*section.bounds) for section in slide.sections], object)
    unknown = np.isnan(numbers)
    numbers[unknown] = section_of(objects.geometries[unknown], boxes)
    return numbers.astype(int)
