"""From one slide to measured polygons."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.errors import FileError, HistobridgeError, InputError, OutputError
from histobridge.formats.marks import with_ids
from histobridge.geometry import Geometries
from histobridge.models.card import ModelCard
from histobridge.models.folder import Model
from histobridge.models.prediction import Predictor
from histobridge.models.runtimes import Runtime, choose_device
from histobridge.objects.extract import extract_objects
from histobridge.objects.measure import CONFIDENCE, SECTION, measure_shapes, section_of
from histobridge.objects.smooth import smooth
from histobridge.raster.grid import Raster
from histobridge.raster.rasterize import PolygonRaster
from histobridge.results.record import Flag, Section, Settings, Suggestion, as_outlines
from histobridge.segmentation.suggestions import Evidence, Wanted, apart, with_chance
from histobridge.slides.color import CorrectedSlide, appearance_of, differences
from histobridge.slides.slide import Slide, open_slide
from histobridge.slides.tissue import Tissue, find_sections, survey_tissue
from histobridge.support.locking import exclusive

# QuPath needs seconds to open this many annotations, and grows slower with their square.
MOST_ANNOTATIONS = 5000
# An empty piece of tissue smaller than this share of the largest is dirt, not a section.
_LEAST_SECTION_SHARE = 0.1
# One this small is no section even with objects on it. They count to the nearest.
_SPECK_SHARE = 0.002


@dataclass(frozen=True)
class Segmentation:
    objects: Annotations
    mask: PolygonRaster | None
    """The objects before smoothing, on the model's grid."""
    sections: list[Section]
    flags: list[Flag]
    warnings: list[str]
    seconds: float
    suggestions: list[Suggestion]


def segment_slide(
    slide: Slide,
    predictor: Predictor,
    settings: Settings,
    region: shapely.Geometry | None,
    with_mask: bool,
    wanted: Wanted | None = None,
) -> Segmentation:
    started, card = time.monotonic(), predictor.card
    info, grid = slide.info, slide.working_grid(card.mpp)
    mpp = card.mpp / grid.downsample
    whole = shapely.box(0, 0, info.width, info.height)
    if region is not None and not region.intersection(whole).area:
        raise InputError(info.path, "the regions of `roi` lie outside it", "Give this slide's own")
    tissue = survey_tissue(slide)
    ink = shapely.Polygon() if settings.keep_glass else tissue.ink
    area = _within(np.array([whole]) if settings.keep_glass else tissue.pieces, region)
    if ink:
        area = shapely.difference(area, ink)
    corrected = CorrectedSlide(slide, tissue.pieces, card.corrections)
    with predictor.probabilities(corrected, area, with_chance if wanted else None) as stored:
        probabilities, chance = apart(stored) if wanted else (stored, None)
        found = extract_objects(
            probabilities,
            card.classes,
            settings.cleanup,
            boundary=card.boundary,
            regions=card.regions,
        )
        stained = None if settings.keep_glass else tissue.mask
        evidence = Evidence.of(chance, found, area, stained) if chance else None
    suggestions = []
    if wanted and evidence:
        if card.appearances:
            evidence.add_unlike(slide.view(grid), card.appearances)
        suggestions = evidence.boxes(wanted, whole if region is None else region & whole)

    mask = None
    if with_mask:
        mask = PolygonRaster(grid.to_slide(found.polygons), found.values, slide.grid(card.mpp))
    outlines = smooth(found.polygons, grid, (info.width, info.height), out=found.polygons)
    sections = _real_sections(find_sections(tissue.pieces, mpp, settings.sections), outlines)
    classes = np.array(card.classes, object)[found.values - 1]
    is_detection = np.isin(classes, card.detections)
    # The largest stay editable when there are too many for QuPath.
    rank = np.argsort(np.argsort(-shapely.area(outlines) * ~is_detection, kind="stable"))
    objects = Annotations.of(
        outlines,
        classes=classes,
        kinds=np.where(is_detection | (rank >= MOST_ANNOTATIONS), "detection", "annotation"),
        predicted=True,
        colors=card.colors,
        mpp=info.mpp,
        measurements={
            **measure_shapes(outlines, mpp),
            CONFIDENCE: found.confidence.round(4),
            SECTION: section_of(outlines, sections),
        },
    )
    flags = _flags(card, slide.view(grid), area, len(objects))
    warnings = list(flags.values())
    if grid.downsample < 0.67:
        warnings.append(
            f"The scan ({mpp:g} µm per pixel) is coarser than the model needs ({card.mpp:g})."
        )
    return Segmentation(
        with_ids(objects),
        mask,
        _recorded(sections, region, tissue, ink, mpp),
        list(flags),
        warnings,
        round(time.monotonic() - started, 2),
        suggestions,
    )


def _within(tissue: Geometries, region: shapely.Geometry | None) -> Geometries:
    return tissue if region is None else shapely.intersection(tissue, region)


def _recorded(
    sections: Geometries,
    region: shapely.Geometry | None,
    tissue: Tissue,
    ink: shapely.Geometry,
    mpp: float,
) -> list[Section]:
    used = _within(sections, region)
    return [
        Section(
            tuple(np.round(section.bounds, 2).tolist()),
            round(tissue.area_in(part) * mpp**2, 0),
            outline,
            round(tissue.area_in(part & ink) * mpp**2, 0) if ink else 0,
        )
        for section, part, outline in zip(sections, used, as_outlines(used), strict=True)
    ]


def _flags(card: ModelCard, view: Raster, area: Geometries, found: int) -> dict[Flag, str]:
    """Why the result is not to be trusted, as sentences."""
    if not shapely.area(area).sum():
        return {"no tissue": "No tissue was found. If there is some, pass `keep_glass=True`."}
    flags: dict[Flag, str] = {}
    appearance = card.appearances and appearance_of(view, area)
    if appearance and (words := differences(appearance, card.appearances)):
        flags["unlike"] = (
            f"This slide is unlike the model's training slides: it is {' and '.join(words)}. "
            "Check the outlines and the pixel size, and fine-tune on a review of such slides."
        )
    if not found:
        flags["no objects"] = (
            "There is tissue but no object. Check the pixel size, and that the model fits."
        )
    return flags


def _real_sections(sections: Geometries, objects: Geometries) -> Geometries:
    area = shapely.area(sections)
    real = area >= _LEAST_SECTION_SHARE * area.max(initial=0)
    if not real.all():
        real[section_of(objects, sections) - 1] = True
    return sections[real & (area >= _SPECK_SHARE * area.max(initial=0))]


# A process keeps the last model open for its next slide.
_opened: dict[object, tuple[str, dict[str, Runtime]]] = {}


class ModelError(HistobridgeError):
    """Carries an error that is not the slide's fault, past the handling of those that are."""


@dataclass(frozen=True)
class Worker:
    model: Model
    fingerprint: str
    device: str
    settings: Settings

    def segment(
        self,
        path: Path,
        mpp: float | None,
        region: shapely.Geometry | None,
        with_mask: bool,
        unfinished: Path,
        wanted: Wanted | None = None,
    ) -> Segmentation:
        """Finished tiles are kept under `unfinished`, where the same work finds them again."""
        device, runtimes = self._runtimes()
        settings = self.settings
        work = self.fingerprint, settings, device == "cpu", mpp, region and region.wkb
        key = hashlib.sha256(msgspec.json.encode(work)).hexdigest()[:16]
        key += "-chance" * bool(wanted)  # these tiles have one more channel
        with open_slide(path) as slide, _own_folder(unfinished / key) as folder:
            slide.calibrate(mpp)
            predictor = Predictor(self.model.card, runtimes, settings.tile, settings.margin, folder)
            return segment_slide(slide, predictor, settings, region, with_mask, wanted)

    def _runtimes(self) -> tuple[str, dict[str, Runtime]]:
        key = self.fingerprint, self.device, self.settings.float32
        if key not in _opened:
            close_model()
            try:
                if self.model.fingerprint() != self.fingerprint:
                    raise OutputError(self.model.folder, "the model has changed", "Start again")
                device = choose_device("cpu" if self.model.external else self.device)
                _opened[key] = (
                    device,
                    self.model.open_runtimes(device, int8=not self.settings.float32),
                )
            except FileError as error:
                raise ModelError(error) from error
        return _opened[key]


def close_model() -> None:
    _opened.clear()


@contextmanager
def _own_folder(folder: Path) -> Iterator[Path | None]:
    """None if a worker that was given up for dead is still writing there."""
    with ExitStack() as stack:
        try:
            stack.enter_context(exclusive(folder))
        except OutputError:
            yield None
        else:
            yield folder
