"""Adding to a study what a reviewer has confirmed."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely
from msgspec import structs

from histobridge.annotations import Annotations
from histobridge.errors import InputError
from histobridge.geometry import Geometries, areas_only, same_as
from histobridge.masks.labels import Labels
from histobridge.results.folder import SlideOutcome
from histobridge.roles import IGNORE_CLASS, REGION_CLASS
from histobridge.slides.info import SlideInfo
from histobridge.study.entries import Addition
from histobridge.study.importing import describe, editing, label_slides, store
from histobridge.study.manifest import Study, StudySlide
from histobridge.study.merging import merged_labels
from histobridge.study.sources import ImportOptions, ImportResult, Loaded
from histobridge.study.splits import patient_finder
from histobridge.support.files import StrPath

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Confirmed:
    """A slide's corrected objects, which are right and complete inside `region`."""

    slide: SlideInfo
    outcome: SlideOutcome
    origin: Path
    objects: Annotations
    region: shapely.Geometry
    ignored: Geometries


def add_reviews(
    reviews: list[Confirmed], out: StrPath, patients: StrPath | None, pattern: str | None
) -> ImportResult:
    """A new slide goes to training, unless its patient is held out: it is there to teach."""
    options, result = ImportOptions(), ImportResult()
    patient_of, loaded = patient_finder(patients, pattern), list(map(_loaded, reviews))
    sources = {each.outcome.fingerprint: each.outcome.mpp_source for each in reviews}
    with editing(Path(out), loaded, False, result) as study:
        additions: list[Addition] = []
        if was_empty := not study.slides:
            log.warning("There was no study at %s, so a new one is made.", out)
        for each, labels in label_slides(study, loaded, options, result):
            with result.catching():
                earlier = study.find(each.fingerprint)
                entry = describe(study, Path(out), each, labels, options, additions)
                review_digest, source = entry.labels_digest, sources[each.fingerprint]
                if any(other.entry.fingerprint == each.fingerprint for other in additions):
                    cause = "a copy of this slide is reviewed too"
                    raise InputError(each.info.path, cause, "Correct only one of them")
                if earlier and earlier.review_digest == review_digest:
                    result.skip(each.info.path, "the study has this review already")
                    continue
                entry.mpp_source = source or entry.mpp_source
                if earlier:
                    labels = merged_labels(*_earlier_labels(study, earlier), labels)
                    entry = structs.replace(earlier, path=entry.path, unannotated="roi")
                entry.review_digest = review_digest
                entry.patient = entry.patient or patient_of(each.info.path)
                if not (earlier or entry.patient) and any(s.patient for s in study.slides):
                    cause = "the study is split by patient, but this slide has none"
                    raise InputError(each.info.path, cause, "Pass `patients` or `patient_pattern`")
                additions.append(Addition(entry, each.info.path, each.origin, labels))
        store(study, additions, options, result, may_hold_out=was_empty)
    return result


def _loaded(review: Confirmed) -> Loaded:
    objects, region = review.objects, review.region
    outlines = objects.geometries.copy()
    crossing = ~shapely.covers(region, outlines)
    outlines[crossing] = areas_only(shapely.intersection(outlines[crossing], region))
    confirmed = replace(
        objects, geometries=outlines, predicted=np.zeros(len(objects), bool), measurements={}
    )
    parts = [
        confirmed[confirmed.has_area],
        Annotations.of([region], classes=REGION_CLASS),
        Annotations.of(
            areas_only(shapely.intersection(review.ignored, region)), classes=IGNORE_CLASS
        ),
    ]
    annotations = Annotations.concatenate(parts)
    return Loaded(
        review.origin, review.slide, review.outcome.fingerprint, annotations[annotations.has_area]
    )


def _earlier_labels(study: Study, slide: StudySlide) -> tuple[Labels, shapely.Geometry]:
    """With the area in which they tell the background, whichever rule the import used."""
    labels = study.labels(slide)
    known = labels.region or shapely.box(0, 0, slide.width, slide.height)
    if slide.unannotated == "sparse":
        return labels, known.intersection(shapely.union_all(labels.objects.geometries))
    is_bare_section = same_as(labels.excluded, study.tissue(slide))
    known = known.difference(shapely.union_all(labels.excluded[is_bare_section]))
    return replace(labels, excluded=labels.excluded[~is_bare_section]), known
