"""Reading each pair into the pixels of one slide."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.classes import unnamed_layer_class
from histobridge.errors import InputError, UsageError
from histobridge.evaluation.pairs import Pair, Pairing
from histobridge.evaluation.sides import Side, read_entries
from histobridge.formats import read_annotations
from histobridge.formats.frames import as_slide_info
from histobridge.formats.geojson.reading import stated_origin
from histobridge.formats.qupath.images import UNPLACED
from histobridge.formats.table import as_annotations
from histobridge.masks.files import MaskFile, on_slide, palettes_disagree, trace_mask
from histobridge.masks.instances import instance_files, read_instances, with_classes
from histobridge.masks.labels import RegionSource, on_one_plane
from histobridge.masks.naming import LabelNames
from histobridge.slides.info import SlideInfo
from histobridge.slides.kinds import UNREAD_SUFFIXES, has_suffix
from histobridge.slides.mask_names import mask_stem
from histobridge.support.files import StrPath, require_file, stem_of
from histobridge.support.progress import track

# Ten times the longest side of the largest scans.
MAX_COORDINATE = 5_000_000

# The objects, and the part of the slide that was shown, unless that is all of it.
_Read = tuple[Annotations, shapely.Geometry | None]
_Numbers = dict[Path, Path | InputError]

log = logging.getLogger(__name__)


@dataclass
class Case:
    """One pair as it was read, in the pixels of its slide."""

    name: str
    files: list[str]
    """What messages call the two sides."""
    sides: list[Annotations]
    """The predictions, then the reference."""
    slide: SlideInfo | None
    roi: str | Annotations | None
    views: list[shapely.Geometry]
    """Nobody saw the slide outside one of QuPath's cropped views."""
    project_mpp: float | None
    reference: str
    """The same for every result that is scored against this file or entry."""


@dataclass(frozen=True)
class Reader:
    roi: Annotations | StrPath | None
    plane: str | None
    instances: bool
    names: LabelNames
    by_color: bool
    class_from: str
    instance_maps: StrPath | None = None
    """Object numbers for the reference's masks: their folder, or the file of a single mask."""

    def read_all(self, pairing: Pairing, truth: Path) -> list[Case]:
        """A pair that cannot be read joins the pairing's failures, unless none can."""
        regions = RegionSource(self.roi, [pair.path for pair in pairing.pairs])
        numbers = self._instance_files(pairing.pairs)
        cases: list[Case] = []
        for pair in track(pairing.pairs, "Reading"):
            try:
                cases += filter(None, [self._read(pair, regions, numbers)])
            except InputError as error:
                pairing.failures.append(error)
        if not cases:
            fix = "Draw a Reviewed region or accept a slide, and run `histobridge review`"
            if any(pair.truth.entries for pair in pairing.pairs):
                fix = "Annotate its images, and save them in QuPath"
            raise next(iter(pairing.failures), InputError(truth, "nothing is confirmed", fix))
        for failure in pairing.failures:
            log.error("%s", failure)
        return cases

    def _instance_files(self, pairs: list[Pair]) -> _Numbers:
        if self.instance_maps is None:
            return {}
        if not all(pair.truth.is_mask for pair in pairs):
            raise UsageError("With `instance_maps`, the reference must be masks of the classes.")
        images = [_image_of(pair.truth) for pair in pairs]
        if len(pairs) == 1 and Path(self.instance_maps).is_file():
            return {images[0]: Path(self.instance_maps)}
        return instance_files(images, self.instance_maps)

    def _numbered(
        self, areas: Annotations, mask: Side, slide: SlideInfo, numbers: _Numbers
    ) -> Annotations:
        file, folder = numbers.get(image := _image_of(mask)), Path(self.instance_maps or "")
        objects = read_instances(file, replace(slide, path=image), mask.path, folder)
        objects = with_classes(objects, areas, self.names)
        for note in objects.notes:
            log.warning("%s: %s", mask, note)
        return objects

    def _classed(self, read: Callable[[str], _Read], side: Side, pair: Pair) -> _Read:
        """A model's output has its classes. A second person keeps them where the first does."""
        found = read(self.class_from if side is pair.truth else "auto")
        if side is not pair.truth and self.class_from != "auto" and _lacks_classes(found[0]):
            with suppress(InputError):  # it has no such property
                return read(self.class_from)
        return found

    def _read(self, pair: Pair, regions: RegionSource, numbers: _Numbers) -> Case | None:
        both = dict(enumerate([pair.predicted, pair.truth]))
        objects = {index: side.objects() for index, side in both.items() if side.objects}
        if any(each is None for each in objects.values()):
            log.warning("%s is not scored, since nothing on it is confirmed.", pair.name)
            return None
        slide, sides = _slide_of(pair), {}
        # Masks go first, because they know the size and frame of the slide.
        for index in [index for index, side in both.items() if side.is_mask]:
            with MaskFile(both[index].path, slide) as mask:
                foreign, grid = mask.legend is None, mask.grid
                has_numbers = both[index] is pair.truth and self.instance_maps is not None
                traced = trace_mask(
                    mask,
                    instances=self.instances and foreign and not has_numbers,
                    zero=self.names.traces_zero and foreign,
                    by_color=self.by_color,
                    background=self.names.background,
                )
                sides[index] = on_slide(traced, mask)
                slide = (
                    slide or mask.slide or SlideInfo(mask.path, grid.width, grid.height, grid.mpp)
                )
            if has_numbers:
                sides[index] = self._numbered(sides[index], pair.truth, slide, numbers)
        frame = slide or _stated_frame([side.path for side in both.values() if side.is_file])
        views: list[shapely.Geometry] = []
        project_mpp = None
        # The reference is often XML, which needs the most memory to read, so it goes first.
        for index in sorted(both.keys() - sides.keys(), reverse=True):
            given, side = objects.get(index), both[index]
            if side.entries:
                read, view = self._classed(partial(read_entries, side.entries, slide), side, pair)
                _check_placed(read, pair)
                if side is pair.truth and not len(read):
                    log.warning("%s is not scored, since it has no objects in the project.", side)
                    return None
                views += filter(None, [view])
                project_mpp = project_mpp or side.entries[0].mpp
            else:
                read, _ = self._classed(partial(_read_file, side, given, frame), side, pair)
            for note in read.notes:
                log.warning("%s: %s", side, note)
            read = on_one_plane(read, side.path, self.plane)
            # Ids and measurements are not scored, and a million of them take much memory.
            sides[index] = replace(read, ids=np.full(len(read), "", object), measurements={})
            del read
        roi, files = regions.of(pair.path, frame), list(map(str, both.values()))
        reference = str(pair.truth.path)
        return Case(
            pair.name, files, [sides[0], sides[1]], slide, roi, views, project_mpp, reference
        )


def _image_of(mask: Side) -> Path:
    """Both masks are named after the image: a_inst.png goes with a_class.png."""
    stem = mask_stem(mask.path)
    return mask.path if stem == stem_of(mask.path) else mask.path.with_name(stem + mask.path.suffix)


def _read_file(
    side: Side, given: Annotations | None, frame: SlideInfo | None, class_from: str
) -> _Read:
    return as_annotations(side.path if given is None else given, frame, class_from), None


def colors_are_classes(pairs: list[Pair]) -> bool:
    """A mask's numbers mean nothing if each file of its side has a palette of its own."""
    both = zip(*((pair.predicted, pair.truth) for pair in pairs), strict=True)
    masks = ([side.path for side in sides if side.is_mask] for sides in both)
    return len(pairs) > 1 and any(map(palettes_disagree, masks))


def _lacks_classes(objects: Annotations) -> bool:
    pairs = zip(objects.classes, objects.layers, strict=True)
    return all(name in ("", unnamed_layer_class(layer)) for name, layer in pairs)


def _check_placed(objects: Annotations, pair: Pair) -> None:
    """Two projects share an origin, even where only the slide tells where that is."""
    if UNPLACED in objects.notes and not (pair.predicted.entries and pair.truth.entries):
        entry = pair.truth if pair.truth.entries else pair.predicted
        cause = "only the slide tells where these objects lie, and it was not found"
        raise InputError(str(entry), cause, "Pass `slide` with its folder")


def _slide_of(pair: Pair) -> SlideInfo | None:
    if pair.slide_is_given and not _is_unread(pair.slide):
        return as_slide_info(pair.slide)
    # An image that merely has the reference's name may be a thumbnail, which would clip it.
    with suppress(InputError):
        info = as_slide_info(pair.slide)
        is_recorded = pair.truth.slide or pair.predicted.slide
        if not info or info.vendor or is_recorded or pair.truth.is_mask:
            return info
        corners = shapely.bounds(read_annotations(pair.truth.path).geometries)[:, :2]
        if (corners < (info.width, info.height)).all():
            return info
    return None


def _is_unread(slide: object) -> bool:
    """Annotations of such a slide are scored without it."""
    return isinstance(slide, Path) and has_suffix(slide, UNREAD_SUFFIXES)


def _stated_frame(files: list[Path]) -> SlideInfo | None:
    """Our GeoJSON says where QuPath's origin is on the slide, which QuPath's own does not."""
    for file in files:
        if origin := stated_origin(require_file(file)):
            bounds = (round(origin[0]), round(origin[1]), MAX_COORDINATE, MAX_COORDINATE)
            return SlideInfo(files[-1], MAX_COORDINATE, MAX_COORDINATE, bounds=bounds)
    return None
