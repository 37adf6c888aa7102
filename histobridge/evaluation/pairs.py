"""Which predictions are scored against which reference, and on which slide."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain
from pathlib import Path

from histobridge.annotations import Annotations
from histobridge.errors import InputError, UsageError
from histobridge.formats.table import SUFFIXES, annotation_files
from histobridge.results.folder import CORRECTED_FOLDER, RECORD, open_results
from histobridge.slides.discovery import (
    MASK_SUFFIXES,
    SlideNames,
    ambiguity,
    fingerprint,
    masks_in,
    name_key,
    slides_among,
    slides_for,
    slides_under,
)
from histobridge.slides.info import SlideInfo
from histobridge.support.files import StrPath, real_path, require_file, stem_of

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Side:
    path: Path
    """The file to read. If there are `objects`, it only names them in messages."""
    objects: Callable[[], Annotations | None] | None = None
    """Gives None for a slide on which a reviewer has confirmed nothing."""
    slide: Path | None = None
    fingerprint: str = ""
    """The slide and its fingerprint, if a results folder records them."""

    @property
    def is_mask(self) -> bool:
        return self.path.suffix.lower() in MASK_SUFFIXES


@dataclass(frozen=True)
class Pair:
    name: str
    predicted: Side
    truth: Side
    slide: StrPath | SlideInfo | None
    slide_is_given: bool

    @property
    def path(self) -> Path:
        """The slide, or else the reference: the path by which a `roi` folder's file is found."""
        if isinstance(self.slide, SlideInfo):
            return self.slide.path
        return Path(self.slide or self.truth.slide or self.predicted.slide or self.truth.path)


@dataclass
class Pairing:
    pairs: list[Pair] = field(default_factory=list)
    unpaired: list[str] = field(default_factory=list)
    failures: list[InputError] = field(default_factory=list)


def pair_sides(
    predicted: Annotations | StrPath,
    truth: Annotations | StrPath,
    slide: StrPath | SlideInfo | None,
) -> Pairing:
    """`slide` is the slide or a folder of them. Otherwise they are looked for beside the files."""
    folder = Path(slide) if not isinstance(slide, SlideInfo | None) and _is_folder(slide) else None
    found, true = _sides(predicted, "predicted"), _sides(truth, "truth")
    if _is_folder(predicted) != _is_folder(truth):
        raise UsageError("Give two files, or two folders whose files pair by name.")
    slides = _Slides(found, true, folder, search=slide is None)
    result = Pairing()
    if _is_folder(truth):
        first, second = (slides.by_identity(sides, result.failures) for sides in (found, true))
        matched = [(first[key], side) for key, side in second.items() if key in first]
        alone = [
            side for key, side in (first | second).items() if (key in first) != (key in second)
        ]
        result.unpaired = sorted(str(side.path) for side in alone)
        if not (matched or result.failures):
            cause = f"no file here is of the same slide as one in {true[0].path.parent}"
            raise InputError(found[0].path.parent, cause, "Name each file after its slide")
        if slide and not folder and len(matched) > 1:
            raise UsageError("With two folders, `slide` must be the folder of the slides.")
    else:
        matched = [(found[0], true[0])]
    for one, other in sorted(matched, key=lambda sides: name_key(sides[1].path.name)):
        name = stem_of(other.path if _is_folder(truth) else one.path).strip("`")
        own = slides.of(one, other) if slide is None or folder else slide
        result.pairs.append(Pair(name, one, other, own, slide is not None))
    for name in result.unpaired:
        log.warning("%s has no partner of the same slide, and is not scored.", name)
    return result


def _is_folder(source: Annotations | StrPath) -> bool:
    return not isinstance(source, Annotations) and os.path.isdir(source)  # noqa: PTH112 (never raises on odd names)


def _sides(source: Annotations | StrPath, keyword: str) -> list[Side]:
    if isinstance(source, Annotations):
        return [Side(Path(f"`{keyword}`"), lambda: source)]
    path, is_folder = Path(source), _is_folder(source)
    if not os.path.lexists(path):
        raise InputError(path, "no such file or folder", "Check the path")
    place = real_path(path if is_folder else path.parent)
    sides = []
    if place.name == CORRECTED_FOLDER and (place.parent / RECORD).is_file():
        results = open_results(place.parent)
        for each in results.finished:
            file, is_truth = results.corrected_file(each), keyword == "truth"
            if (is_truth or file.exists()) if is_folder else file.name == path.name:
                objects = partial(results.reference, each) if is_truth else None
                sides.append(Side(file, objects, results.slide_path(each), each.fingerprint))
    elif is_folder and (path / RECORD).is_file():
        results = open_results(path)
        for each in results.finished:
            sides.append(Side(results.file(each), None, results.slide_path(each), each.fingerprint))
    elif is_folder:
        files = sorted(annotation_files(path), key=lambda file: SUFFIXES.index(file.suffix.lower()))
        # Beside annotation files, images are slides and not masks.
        sides = list(map(Side, files or masks_in(path)))
    if is_folder and not sides:
        raise InputError(path, "it holds no annotations, masks or results", "Give another folder")
    return sides or [Side(require_file(path))]


class _Slides:
    """The slides that the two sides may be of. A results folder knows its own by fingerprint."""

    def __init__(
        self, found: list[Side], true: list[Side], folder: Path | None, *, search: bool
    ) -> None:
        sides = [*found, *true]
        self._recorded = {side.slide: side for side in sides if side.slide}
        self._by_name = {
            name_key(stem_of(side.path)): side.fingerprint for side in sides if side.slide
        }
        self._fingerprint = cache(self._read_fingerprint)
        files = [side.path for side in true if not (side.slide or side.objects)]
        if folder:
            near = slides_under(folder)
        else:
            near = list(chain.from_iterable(slides_for(files).values())) if search else []
        scored = {real_path(side.path) for side in sides}
        near = [slide for slide in dict.fromkeys(near) if real_path(slide) not in scored]
        self._names = SlideNames({*slides_among([*near, *self._recorded]), *self._recorded})

    def by_identity(self, sides: list[Side], failures: list[InputError]) -> dict[str, Side]:
        found: dict[str, Side] = {}
        for side in sides:
            try:
                first = found.setdefault(self._identity(side), side)
            except InputError as error:
                failures.append(error)
                continue
            if first is not side:
                log.warning(
                    "%s is not scored, since %s is of that slide too.", side.path, first.path
                )
        return found

    def of(self, predicted: Side, truth: Side) -> Path | None:
        for side in (truth, predicted):
            if side.slide and self._is_unchanged(side.slide):
                return side.slide
        owners = self._owners(truth if not truth.objects else predicted)
        return next((slide for slide in owners if slide not in self._recorded), None)

    def _identity(self, side: Side) -> str:
        if side.slide:
            return side.fingerprint
        key = name_key(stem_of(side.path))
        owners = self._owners(side)
        return self._key(owners[0]) if owners else self._by_name.get(key, key)

    def _owners(self, side: Side) -> list[Path]:
        """The slides that a file fits. Several are refused unless they are copies of one."""
        owners = sorted(self._names.owners(side.path))
        if len(owners) > 1 and len(different := {self._key(p): p for p in owners}) > 1:
            raise ambiguity(side.path, list(different.values()))
        return owners

    def _key(self, slide: Path) -> str:
        return self._fingerprint(slide) if self._recorded else str(real_path(slide))

    def _is_unchanged(self, slide: Path) -> bool:
        return slide.is_file() and self._fingerprint(slide) == self._recorded[slide].fingerprint

    def _read_fingerprint(self, slide: Path) -> str:
        is_gone = slide in self._recorded and not slide.is_file()
        return self._recorded[slide].fingerprint if is_gone else fingerprint(slide)
