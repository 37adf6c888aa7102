"""Reading the corrections to a results folder, and passing on what was corrected or confirmed.

A missing file is never evidence: it neither undoes a review nor lets a slide be accepted.
"""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath

import numpy as np
import shapely
from msgspec import structs

from histobridge.annotations import UNCLASSIFIED, Annotations
from histobridge.errors import FileError, InputError, UsageError
from histobridge.formats import read_annotations, write_annotations
from histobridge.geometry import twins
from histobridge.objects.measure import measure_shapes
from histobridge.results.corrections import Corrections, differences
from histobridge.results.folder import Results, open_results
from histobridge.results.handover import find_corrections
from histobridge.results.ledger import Ledger
from histobridge.results.lessons import Changes, Edit
from histobridge.results.record import Review, SlideResult, as_geometry, as_text
from histobridge.results.saved import SavedFiles
from histobridge.results.sclerosis import Scoring
from histobridge.results.tables import write_summaries
from histobridge.slides.identity import SlideLocator
from histobridge.slides.info import PixelSize, SlideInfo
from histobridge.slides.names import SlideNames, name_key
from histobridge.slides.slide import open_slide, slide_info
from histobridge.slides.tissue import find_tissue
from histobridge.study.editor import ImportResult, editing
from histobridge.study.layers import review_layer
from histobridge.study.manifest import MANIFEST, ReviewLayer, open_study
from histobridge.support.files import StrPath, as_paths, real_path, set_aside
from histobridge.support.in_use import check_free, remove
from histobridge.support.locking import exclusive
from histobridge.support.progress import track
from histobridge.support.records import resolved_path, stored_path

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
    accept: StrPath | Iterable[StrPath] = (),
    accept_all: bool = False,
    withdraw: StrPath | Iterable[StrPath] = (),
    into: StrPath | None = None,
    patients: StrPath | None = None,
    patient_pattern: str | None = None,
    slides: StrPath | None = None,
    path_map: Mapping[str, str] | None = None,
    report: bool = True,
    scoring: Scoring | None = None,
) -> ReviewResult:
    """Compare what was saved in QuPath or ImageScope with what was handed over.

    `annotations` is a file, folder or project that was saved elsewhere. The study `into` gets the
    corrections, all that lies in a `Reviewed` region, and the slides named in `accept`. Untouched
    predictions elsewhere stay unconfirmed. `withdraw` takes back all that a slide has given so far.
    `slides` is a folder in which to look for slides. A slide that fails is listed in the result.
    """
    with (
        exclusive(open_results(folder).folder),
        Ledger(results := open_results(folder), path_map) as ledger,
    ):
        if not results.finished:
            fix = "Run `histobridge segment` again"
            raise InputError(folder, "it holds no finished slide", fix)
        check_free(_replaced_by_review(results, into))
        result, locator = ReviewResult(results), SlideLocator(slides)
        reviewer = _Reviewer(ledger, locator)
        withdrawn = reviewer.named(withdraw, "withdraw")
        accepted = reviewer.named(accept, "accept")
        if both := accepted & withdrawn:
            raise UsageError(f"Both `accept` and `withdraw` name {min(both)}.")
        files = SavedFiles(
            results, Path(annotations) if annotations else None, path_map, reviewer.info
        )
        layers: dict[str, Annotations | None] = {}
        for slide in track(finished := results.finished, "Reading the corrections"):
            is_withdrawn = slide.name in withdrawn
            accepts = slide.name in accepted or (accept_all and not is_withdrawn)
            try:
                layer = reviewer.record(slide, files, accepts, is_withdrawn)
                layers[slide.name] = layer if into else None
            except FileError as error:
                result.failed.append(error)
                if len(result.failed) == len(finished):
                    raise
                log.error("%s", error)
        result.report = write_summaries(ledger, scoring, locator if report else None)
        studies = _Studies(reviewer, withdrawn & layers.keys(), result)
        if into is not None:
            result.imported = studies.update(Path(into), layers, patients, patient_pattern)
        studies.update_others(into)
    return result


def _replaced_by_review(results: Results, into: StrPath | None) -> Iterator[Path]:
    for slide in results.finished:
        yield from results.review_files(slide)
    if into is not None and Path(into, MANIFEST).exists():
        study, own = open_study(into), {slide.fingerprint for slide in results.finished}
        yield study.folder / MANIFEST
        for entry in (each for each in study.slides if each.fingerprint in own):
            yield from (study.mask_path(entry), study.preview_path(entry))
            yield from (study.annotations_path(entry), *study.layer_paths(entry))


class _Reviewer:
    def __init__(self, ledger: Ledger, locator: SlideLocator) -> None:
        self.ledger, self.results = ledger, ledger.results
        self.paths: dict[str, Path] = {}
        self.changed: list[SlideResult] = []
        for slide in self.results.finished:
            if path := locator.find(self.results.slide_path(slide), slide.fingerprint):
                self.paths[slide.name] = path
                ledger.move(slide, path)

    def info(self, slide: SlideResult) -> SlideInfo:
        if slide.name not in self.paths:
            fix = "Pass `slides` with its folder, or segment a new scan first"
            raise InputError(self.results.slide_path(slide), "this slide has moved or changed", fix)
        return slide_info(self.paths[slide.name]).with_mpp(slide.mpp)

    def named(self, given: StrPath | Iterable[StrPath], keyword: str) -> set[str]:
        """The slides that the user means: by their names here, their files' names, or paths."""
        slides = self.results.finished
        by_path = {self.results.slide_path(slide): slide.name for slide in slides}
        by_label = {name_key(slide.name): slide.name for slide in slides}
        by_target = {real_path(path): name for path, name in by_path.items()}
        index, chosen = SlideNames(by_path), set()
        for text in map(str, as_paths(given)):
            parts = [name_key(part) for part in PureWindowsPath(text).parts]
            paths = [
                p
                for p in index.fitting(text)
                if [*map(name_key, p.parts[-len(parts) : -1])] == parts[:-1]
            ]
            found, label = [by_path[path] for path in paths], by_label.get(name_key(text))
            if real_path(text) in by_target:
                found = [by_target[real_path(text)]]
            elif label:
                found = [label] if label in found else [label, *found]
            if len(found) != 1:
                known = ", ".join(found or [slide.name for slide in slides[:12]])
                problem = "fits several slides" if found else "is not among the slides"
                raise UsageError(f"`{keyword}` names '{text}', which {problem}: {known}.")
            chosen.add(found[0])
        return chosen

    def record(
        self, slide: SlideResult, files: SavedFiles, accept: bool, withdraw: bool
    ) -> Annotations | None:
        """Record the slide's review and corrected objects. Return what it teaches, as a layer."""
        results, before = self.results, slide.review
        if not self.ledger.is_untouched(slide, results.file(slide)):
            cause = "it has been changed, so it no longer shows what was predicted"
            fix = "Move it to another folder, run segment again, and pass that as `annotations`"
            raise InputError(results.file(slide), cause, fix)
        is_accepted = accept or bool(before and before.is_accepted and not withdraw)
        new = deepcopy(slide)  # a slide that fails keeps its record
        source, found = find_corrections(
            new, files, accept=accept, withdraw=withdraw, needed=is_accepted
        )
        layer, new.review, new.withdrawn_edits = None, None, []
        if found:
            withdrawn = found.regions if withdraw else shapely.from_wkt(slide.withdrawn)
            is_void = twins(found.regions, withdrawn)[0]
            new.withdrawn = sorted(map(as_text, found.regions[is_void]))
            found = replace(found, regions=np.delete(found.regions, is_void))
        else:
            new.withdrawn = []
        if found and (is_accepted or found.shows_work):
            info = self.info(slide)
            if is_accepted and (accept or not results.accepted_file(slide).exists()):
                seen = found.outlines if accept else results.objects(slide)  # as format 1 kept it
                write_annotations(seen, results.accepted_file(slide), backup=False)
            new.review, region, changed = self._summary(slide, info, found, source, is_accepted)
            sizes = measure_shapes(found.objects.geometries, info.mpp or 1)
            measured = replace(found.objects, measurements=sizes | found.objects.measurements)
            write_annotations(measured, results.corrected_file(slide), slide=info, backup=True)
            void = None if withdraw else slide.withdrawn_edits
            layer = self._layer(new, found, region, changed, void)
        if new != slide:
            if new.review != (before and structs.replace(before, source=source)):
                self.changed.append(slide)
            slide.handovers, slide.withdrawn = new.handovers, new.withdrawn
            slide.review, slide.withdrawn_edits = new.review, new.withdrawn_edits
            self.ledger.save(slide)
        if not slide.review:
            set_aside(results.corrected_file(slide))
        if not is_accepted:
            remove(results.accepted_file(slide))
        return layer

    def _layer(
        self,
        slide: SlideResult,
        found: Corrections,
        region: shapely.Geometry,
        changed: shapely.Geometry,
        withdrawn: list[Edit] | None,
    ) -> Annotations | None:
        """None if nothing is corrected or confirmed. It notes what is withdrawn in `slide`."""
        changes, slide.withdrawn_edits = Changes.of(found).without(withdrawn)
        if count := (~shapely.intersects(region, changes.swept)).sum():
            log.warning(
                "%s: %d prediction(s) went or changed class as a whole class or layer, which "
                "teaches a study nothing. If you meant each, draw a Reviewed region around them.",
                slide.name,
                count,
            )
        lessons = changes.lessons(region, self.results.record.model.mpp / (slide.mpp or 1))
        if not (region or len(lessons.around) or len(lessons.deleted)):
            return None
        return review_layer(found.objects, region, found.ignored, found.unknown, changed, lessons)

    def _summary(
        self,
        slide: SlideResult,
        info: SlideInfo,
        found: Corrections,
        source: str | None,
        is_accepted: bool,
    ) -> tuple[Review, shapely.Geometry, shapely.Geometry]:
        """With the region that is confirmed, and what has changed since an accept."""
        if count := (found.objects.classes == UNCLASSIFIED).sum():
            log.warning(
                "%s: %d object(s) have no class, and training will ignore them.", slide.name, count
            )
        nested, _ = shapely.STRtree(found.regions).query(found.regions, "contains_properly")
        if len(nested):
            said = "%s: %d Reviewed region(s) lie in another. Are they objects?"
            log.warning(said, slide.name, len(nested))
        # Outside a region of interest nothing was predicted, so nothing there can be accepted.
        whole = (
            as_geometry(slide.region)
            if slide.region
            else shapely.box(0, 0, info.width, info.height)
        )
        region = drawn = shapely.union_all(found.regions)
        is_whole, doubtful = False, shapely.Polygon()
        if is_accepted:
            changed = differences(
                read_annotations(self.results.accepted_file(slide)), found.outlines
            )
            doubtful = shapely.union_all(shapely.buffer(changed, 1, quad_segs=1)) - drawn
            region, is_whole = (whole - doubtful) | drawn, not doubtful.area
            if not is_whole:
                said = "%s has changed since it was accepted. Pass `accept` again to confirm that."
                log.warning(said, slide.name)
        shapely.prepare(region)
        inside = shapely.intersects(region, shapely.point_on_surface(found.objects.geometries))
        if drawn and inside.all() and not is_accepted:
            with open_slide(info.path) as opened:
                opened.calibrate(slide.mpp)
                tissue = shapely.intersection(find_tissue(opened), whole)
            covered = shapely.area(shapely.intersection(tissue, drawn)).sum()
            is_whole = covered >= _WHOLE_SLIDE_SHARE * shapely.area(tissue).sum()
        summary = Review(
            status="reviewed" if is_whole else "partly reviewed",
            counts=found.counts,
            confirmed=int(inside.sum()),
            source=source,
            is_accepted=is_accepted,
            classes=sorted(set(found.objects.classes)),
            region=as_text(region) if region else None,
            ignored=sorted(map(as_text, np.append(found.ignored, found.unknown))),
        )
        return summary, region, doubtful & whole


@dataclass
class _Studies:
    """Keeps studies in step with the reviews."""

    reviewer: _Reviewer
    withdrawn: set[str]
    result: ReviewResult

    def update(
        self,
        folder: Path,
        layers: Mapping[str, Annotations | None],
        patients: StrPath | None = None,
        pattern: str | None = None,
    ) -> ImportResult | None:
        """Give the study each slide's layer, and take out the layer of a slide that has None."""
        reviewer, imported = self.reviewer, ImportResult.for_folder(folder)
        ledger, results = reviewer.ledger, reviewer.results
        has_layers, exists = (
            any(each is not None for each in layers.values()),
            (folder / MANIFEST).exists(),
        )
        if not (has_layers or self.withdrawn):
            log.warning(
                "Nothing was added to %s, because no slide has a correction that counts or a "
                "region of the class Reviewed. Draw one and save, or name a slide with `accept`. "
                "If ImageScope saved beside the slides, pass their folder as `annotations`.",
                folder,
            )
        if not exists:
            if not has_layers:
                return None
            log.warning("There was no study at %s, so a new one is made.", folder)
        slides = [slide for slide in results.finished if slide.name in layers]
        found = {reviewer.paths[s.name]: s.fingerprint for s in slides if s.name in reviewer.paths}
        place = stored_path(folder, results.folder)
        with editing(imported, found, patients=patients, patient_pattern=pattern) as editor:
            for slide in slides:
                layer, entry = layers[slide.name], editor.find(slide.fingerprint)
                with imported.catching():
                    if layer is not None:
                        if not slide.layer or place not in slide.studies:
                            slide.layer = slide.layer or os.urandom(4).hex()
                            slide.studies = sorted({*slide.studies, place})
                            ledger.save(slide)
                        size = PixelSize(slide.mpp or 1, slide.mpp_source or "")
                        key = ReviewLayer(slide.layer, results.record.id, "")
                        editor.put_review(reviewer.info(slide), slide.fingerprint, size, layer, key)
                    elif entry and (own := self._layers_to_remove(slide, entry.reviews)):
                        editor.remove_reviews(entry, own)
            editor.write()
            imported.require(exists or editor.study.slides, results.folder, "Check the slides")
        return imported

    def _layers_to_remove(self, slide: SlideResult, layers: list[ReviewLayer]) -> list[ReviewLayer]:
        """Reviews from before the slide was segmented again stay, unless they are withdrawn."""
        own = (self.reviewer.results.record.id, "") if slide.name in self.withdrawn else ()
        return [layer for layer in layers if layer.id == slide.layer or layer.results in own]

    def update_others(self, into: StrPath | None) -> None:
        """A withdrawal reaches every study that has the review. Other changes wait for `into`."""
        results, affected = self.reviewer.results, defaultdict(list)
        changed = {slide.name for slide in self.reviewer.changed} | self.withdrawn
        for slide in results.finished:
            for place in slide.studies if slide.name in changed else ():
                affected[resolved_path(place, results.folder)].append(slide.name)
        for folder, names in affected.items():
            withdrawn = dict.fromkeys(self.withdrawn.intersection(names))
            if into is not None and real_path(folder) == real_path(into):
                continue
            if (folder / MANIFEST).exists():
                if withdrawn and (done := self.update(folder, withdrawn)):
                    self.result.failed += done.failed
                if len(withdrawn) < len(names):
                    log.warning("%s has an older state of this review. Pass it as `into`.", folder)
            elif withdrawn and into is None:
                cause = "this study has the withdrawn review, and has moved"
                self.result.failed.append(InputError(folder, cause, "Pass it as `into`"))
                log.error("%s", self.result.failed[-1])
