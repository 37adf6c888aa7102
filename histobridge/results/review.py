"""Reading the corrections to a results folder, and passing on what was confirmed."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import shapely

from histobridge.errors import FileError, InputError, UsageError
from histobridge.formats import write_annotations
from histobridge.objects.measure import measure_shapes
from histobridge.results.corrections import Comparison, compare_review
from histobridge.results.folder import Results, Review, SlideOutcome, open_results
from histobridge.results.ledger import Ledger
from histobridge.results.report import find_slide
from histobridge.results.saved import Saved, SavedFiles
from histobridge.results.sclerosis import Scoring
from histobridge.results.tables import write_summaries
from histobridge.slides.slide import Slide
from histobridge.slides.tissue import find_tissue
from histobridge.study.from_review import Confirmed, add_reviews
from histobridge.study.sources import ImportResult
from histobridge.study.splits import slide_key
from histobridge.support.files import StrPath
from histobridge.support.locking import exclusive
from histobridge.support.progress import track
from histobridge.support.records import stored_path
from histobridge.support.text import as_names

# Tissue is found with a rim and with dust, so a region drawn around all of it covers a little less.
_WHOLE_SLIDE_SHARE = 0.9

log = logging.getLogger(__name__)


@dataclass
class ReviewResult:
    results: Results
    """Each slide's `review` has its counts, and is None where nobody has done anything."""
    failed: list[FileError] = field(default_factory=list)
    imported: ImportResult | None = None
    report: Path | None = None


def review(
    folder: StrPath,
    *,
    annotations: StrPath | None = None,
    accept: Iterable[str] = (),
    into: StrPath | None = None,
    patients: StrPath | None = None,
    patient_pattern: str | None = None,
    slides: StrPath | None = None,
    path_map: Mapping[str, str] | None = None,
    report: bool = True,
    scoring: Scoring | None = None,
) -> ReviewResult:
    """Compare what was saved in QuPath or ImageScope with the predictions in a results folder.

    The study `into` gets only what lies in a `Reviewed` region, and the slides named in `accept`.
    Each keyword is the flag of that name. A slide that fails is listed in the result.
    """
    with exclusive(open_results(folder).folder):
        results, scoring = open_results(folder), scoring or Scoring()
        scoring.classes_among(results.record.model.classes)
        accepted = {_named(results, name).name for name in as_names(accept)}
        files = SavedFiles(results, Path(annotations) if annotations else None, path_map)
        ledger, result, confirmed = Ledger(results), ReviewResult(results), []
        for outcome in track(results.finished, "Reading the corrections"):
            try:
                with _open(results, outcome, slides) as slide:
                    part = _review_slide(ledger, files, outcome, slide, outcome.name in accepted)
                confirmed += [part] if part else []
            except FileError as error:
                result.failed.append(error)
                if len(result.failed) == len(results.finished):
                    raise
                log.error("%s", error)
        redraw = {outcome.name for outcome in results.finished if outcome.review}
        result.report = write_summaries(ledger, scoring if report else None, redraw, slides)
    if into is not None and confirmed:
        result.imported = add_reviews(confirmed, into, patients, patient_pattern)
    elif into is not None:
        log.warning(
            "Nothing was added to %s, because no slide has a region of the class Reviewed. "
            "Draw one and save, or name a slide with `accept`. If ImageScope saved beside the "
            "slides, pass their folder as `annotations`.",
            into,
        )
    return result


def _named(results: Results, name: str) -> SlideOutcome:
    slides = results.finished
    found = [each for each in slides if results.slide_path(each) == Path(name).resolve()]
    found = found or [each for each in slides if slide_key(each.name) == slide_key(name)]
    if not found:
        known = ", ".join(each.name for each in slides[:12])
        raise UsageError(f"`accept` names '{name}', which is not among the slides: {known}.")
    return found[0]


def _open(results: Results, outcome: SlideOutcome, folder: StrPath | None) -> Slide:
    if slide := find_slide(results, outcome, folder):
        slide.calibrate(outcome.mpp)
        return slide
    fix = "Pass `slides` with its folder"
    raise InputError(results.slide_path(outcome), "this slide has moved or changed", fix)


def _review_slide(
    ledger: Ledger, files: SavedFiles, outcome: SlideOutcome, slide: Slide, accept: bool
) -> Confirmed | None:
    """Record the slide's review and corrected objects, and return what of them is confirmed."""
    results = ledger.results
    accept = accept or bool(outcome.review and outcome.review.is_accepted)
    saved, found, was_named = _compared(ledger, files, outcome, slide)
    if not (accept or found.shows_work):
        outcome.review = None
        ledger.save()
        return None
    region = found.region
    if accept:
        whole = _segmented_region(results, outcome, slide)
        region = whole if region is None else whole.union(region)
    objects = found.objects
    shapely.prepare(region)
    inside = shapely.intersects(region, shapely.point_on_surface(objects.geometries))
    is_whole = accept or (region and inside.all() and _covers_tissue(region, outcome, slide))
    sizes = measure_shapes(objects.geometries, slide.info.mpp or 1)
    with ledger.writing(results.corrected_file(outcome)) as partial:
        measured = replace(objects, measurements=sizes | objects.measurements)
        write_annotations(measured, partial, slide=slide.info)
    outcome.review = Review(
        status="reviewed" if is_whole else "partly reviewed",
        counts=found.counts,
        confirmed=int(inside.sum()),
        source=stored_path(saved.path, results.folder),
        was_named=was_named,
        is_accepted=accept,
    )
    ledger.save()
    if region is None:
        return None
    return Confirmed(slide.info, outcome, saved.path, objects, region, found.ignored)


def _compared(
    ledger: Ledger, files: SavedFiles, outcome: SlideOutcome, slide: Slide
) -> tuple[Saved, Comparison, bool]:
    """Against the one file that somebody has worked in, and whether `annotations` named it."""
    results, original = ledger.results, ledger.results.file(outcome)
    if not ledger.is_untouched(original):
        cause = "it has been changed, so it no longer shows what was predicted"
        fix = "Move it to another folder, run segment again, and pass that folder as `annotations`"
        raise InputError(original, cause, fix)
    predicted = replace(results.predictions(outcome), colors=results.record.model.colors)

    def compare_all(candidates: list[Saved]) -> list[tuple[Saved, Comparison]]:
        return [(each, compare_review(predicted, each.read(), each.path)) for each in candidates]

    compared = compare_all(files.named(outcome, slide.info))
    if compared and not any(found.concerns_predictions for _, found in compared):
        log.warning("%s holds none of the predictions, so it is passed over.", compared[0][0].path)
        compared = []
    was_named = bool(compared)
    compared = compared or compare_all(
        files.exported(outcome, slide.info) or [Saved(original, lambda: predicted)]
    )
    worked = [pair for pair in compared if pair[1].shows_work]
    if len(worked) > 1:
        first, second = (each.path for each, _ in worked[:2])
        cause = f"both this and {second} hold corrections to {outcome.name}"
        fix = "Choose one with `annotations`"
        if first == second:
            cause, fix = f"two of its entries hold corrections to {outcome.name}", "Remove one"
        raise InputError(first, cause, fix)
    return *(worked or compared)[0], was_named


def _segmented_region(results: Results, outcome: SlideOutcome, slide: Slide) -> shapely.Geometry:
    """Outside a region of interest nothing was predicted, so nothing there can be accepted."""
    if outcome.region:
        return shapely.make_valid(shapely.from_wkt(outcome.region), method="structure")
    if results.record.settings.get("roi"):
        cause = f"it does not record the region in which {outcome.name} was segmented"
        raise InputError(results.folder, cause, "Run the same segment command again")
    return shapely.box(0, 0, slide.info.width, slide.info.height)


def _covers_tissue(region: shapely.Geometry, outcome: SlideOutcome, slide: Slide) -> bool:
    tissue = find_tissue(slide)
    if outcome.region:
        tissue = shapely.intersection(tissue, shapely.make_valid(shapely.from_wkt(outcome.region)))
    covered = shapely.area(shapely.intersection(tissue, region))
    return bool(np.sum(covered) >= _WHOLE_SLIDE_SHARE * shapely.area(tissue).sum())
