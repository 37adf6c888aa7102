"""Which predictions are scored against which reference, and on which slide."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain
from pathlib import Path

from histobridge.annotations import Annotations
from histobridge.errors import InputError, UsageError
from histobridge.evaluation.sides import Side, is_folder, sides_of
from histobridge.formats.convert.names import telling_folders
from histobridge.formats.convert.sources import in_series
from histobridge.slides.discovery import slides_among, slides_under
from histobridge.slides.identity import fingerprint
from histobridge.slides.info import SlideInfo
from histobridge.slides.mask_names import mask_stem
from histobridge.slides.names import SlideNames, ambiguity, name_key, shared_folders
from histobridge.slides.pairing import slides_for
from histobridge.support.files import StrPath, real_path, split_series, stem_of, with_series

_Key = Callable[[Side], Hashable]

log = logging.getLogger(__name__)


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
    series: int | None = None,
    roi: Annotations | StrPath | None = None,
    results: Sequence[Annotations | StrPath] = (),
) -> Pairing:
    """`slide` is the slide or a folder of them. Otherwise they are looked for beside the files.

    `results` are all that are scored against `truth`.
    """
    given = slide.path if isinstance(slide, SlideInfo) else slide
    place = None if given is None else Path(given)
    folder = place if place and is_folder(place) else None
    if place and not folder and series is not None:
        slide = place = with_series(place, series)
    # One of these may lie inside another, and is then no part of it.
    folders = [
        Path(each)
        for each in (predicted, truth, roi, *results)
        if isinstance(each, str | os.PathLike)
    ]
    found = sides_of(predicted, "predicted", place, folders)
    true = sides_of(truth, "truth", place, folders)
    whole = [
        is_folder(s) or bool(sides[0].entries) for s, sides in ((predicted, found), (truth, true))
    ]
    lone = None if all(whole) else found[0] if whole[1] else true[0]
    if lone and any(whole) and not (found[0].entries or true[0].entries):
        raise UsageError("Give two files, or two folders whose files pair by name.")
    slides, result = _Slides(found, true, folder, series, search=slide is None), Pairing()
    if len(found) == len(true) == 1 and (lone or (slide and not folder)):
        matched = [(found[0], true[0])]
    else:
        matcher = _Matcher(found, true, slides, result.failures)
        matched = matcher.matched()
        result.unpaired = [] if lone else sorted(map(str, chain(*matcher.left)))
        if not (matched or result.failures):
            cause = f"nothing in it is of the same slide as anything in {_name(truth, true)}"
            fix = "Name each file after its slide" + ", or pass `slide`" * bool(lone)
            raise InputError(_name(predicted, found), cause, fix)
        if slide and not folder and len(matched) > 1:
            raise UsageError("With two folders, `slide` must be the folder of the slides.")
    matched.sort(key=lambda sides: (name_key(sides[1].named.name), sides[1].below))
    names = _distinct_names([sides[whole[1]].named for sides in matched])
    for name, (one, other) in zip(names, matched, strict=True):
        own = slides.of(one, other) if slide is None or folder else slide
        result.pairs.append(Pair(name, one, other, own, slide is not None))
    for name in result.unpaired:
        log.warning("%s has no partner of the same slide, and is not scored.", name)
    return result


def _name(source: Annotations | StrPath, sides: list[Side]) -> Path:
    return sides[0].path if isinstance(source, Annotations) else Path(source)


def _distinct_names(paths: list[Path]) -> list[str]:
    """Each stem, with the folders or the suffix that tell it from its namesakes."""
    names, namesakes = [stem_of(path).strip("`") for path in paths], defaultdict(list)
    for place, name in enumerate(names):
        namesakes[name].append(place)
    for places in (each for each in namesakes.values() if len(each) > 1):
        ways = list(map(tuple, telling_folders(paths[place] for place in places)))
        uses = Counter(ways)
        for place, way in zip(places, ways, strict=True):
            names[place] = "/".join([*way, names[place] if uses[way] == 1 else paths[place].name])
    return names


class _Slides:
    """The slides that the two sides may be of. A results folder knows its own by fingerprint."""

    def __init__(
        self,
        found: list[Side],
        true: list[Side],
        folder: Path | None,
        series: int | None,
        *,
        search: bool,
    ) -> None:
        sides, self._series = [*found, *true], series
        self._recorded = {s.slide: s.fingerprint for s in sides if s.slide and s.fingerprint}
        self._by_name = {name_key(stem_of(s.path)): s.slide for s in sides if s.fingerprint}
        self.fingerprint = cache(self._read_fingerprint)
        files = [side.path for side in true if side.is_file and not side.slide]
        if folder:
            near = slides_under(folder)
        else:
            near = list(chain.from_iterable(slides_for(files).values())) if search else []
        scored = {real_path(side.path) for side in sides}
        near = [slide for slide in dict.fromkeys(near) if real_path(slide) not in scored]
        linked = [side.slide for side in sides if side.slide]
        self._names = SlideNames({*slides_among([*near, *self._recorded]), *linked})
        self._owner: dict[Side, Path | None] = {}

    def assign(self, sides: list[Side], failures: list[InputError]) -> list[Side]:
        """Find the slide of each file of one side. Returns those that can be scored."""
        claims = defaultdict(list)
        for side in sides:
            try:
                owners = [side.slide] if side.slide else self._names.owners(side.path)
                if (chosen := self._of_series(owners)) or not owners:
                    slide = next(
                        iter(self._unambiguous(side, chosen)), self._by_name.get(_stem(side))
                    )
                    claims[slide and self._key(slide, side)].append((side, slide))
            except InputError as error:
                failures.append(error)
        # Where each case has an HE.xml, one whose slide is missing must not take another's.
        for group in claims.values():
            fits = [
                shared_folders(slide, s.path) if slide and not s.slide else 0 for s, slide in group
            ]
            for (side, slide), fit in zip(group, fits, strict=True):
                self._owner[side] = slide if fit == max(fits) else None
        return [side for side in sides if side in self._owner]

    def identity(self, side: Side) -> str | None:
        slide = self._owner[side]
        return self._key(slide, side) if slide else None

    def known(self, side: Side) -> Path | None:
        """Its slide, if it is more than a name in a project from elsewhere."""
        slide = self._owner[side]
        return slide if slide and (slide in self._recorded or _exists(slide)) else None

    def of(self, predicted: Side, truth: Side) -> Path | None:
        for side in (truth, predicted):
            slide, recorded = side.slide, side.fingerprint
            if slide and _exists(slide) and (not recorded or self.fingerprint(slide) == recorded):
                return slide
        side = truth if truth.is_file else predicted
        if side in self._owner and not self._owner[side]:
            return None
        owners = self._unambiguous(side, self._of_series(self._names.owners(side.path)))
        return next((each for each in owners if each not in self._recorded and _exists(each)), None)

    def _of_series(self, slides: list[Path]) -> list[Path]:
        return slides if self._series is None else in_series(slides, self._series)

    def _unambiguous(self, side: Side, owners: list[Path]) -> list[Path]:
        """Several slides that a file fits are refused, unless they are copies of one."""
        owners = sorted(owners)
        if len(owners) > 1 and len(different := {self._key(p): p for p in owners}) > 1:
            raise ambiguity(side.path, list(different.values()))
        return owners

    def _key(self, slide: Path, side: Side | None = None) -> str:
        if side and side.fingerprint:
            return side.fingerprint
        if self._recorded and (slide in self._recorded or _exists(slide)):
            return self.fingerprint(slide)
        return str(real_path(slide))

    def _read_fingerprint(self, slide: Path) -> str:
        is_gone = slide in self._recorded and not _exists(slide)
        return self._recorded[slide] if is_gone else fingerprint(slide)


def _exists(slide: Path) -> bool:
    return os.path.exists(split_series(slide)[0])  # noqa: PTH110 (never raises on odd names)


def _stem(side: Side) -> str:
    return name_key(stem_of(side.named))


def _image_stem(side: Side) -> str:
    return name_key(mask_stem(side.path)) if side.is_mask else _stem(side)


class _Matcher:
    """Pairs by the surest sign first: the same place in two folders, the same slide, a name."""

    def __init__(
        self, found: list[Side], true: list[Side], slides: _Slides, failures: list[InputError]
    ) -> None:
        self._slides, self._failures = slides, failures
        self._all = [self._one_per_folder(slides.assign(each, failures)) for each in (found, true)]
        self.left = [dict.fromkeys(sides) for sides in self._all]
        self._pairs: list[tuple[Side, Side]] = []

    def matched(self) -> list[tuple[Side, Side]]:
        self._by_name(lambda side: not side.slide and (_folders(side), _image_stem(side)))
        self._by_slide()
        if any(sides and sides[0].entries for sides in self._all):
            self._by_copy()
        for stem in (_stem, _image_stem, lambda side: name_key(side.named.name)):
            for part in (slice(-1, None), slice(1), slice(0)):
                self._by_name(partial(_placed_name, stem, part))
        self._refuse_namesakes()
        return self._pairs

    def _one_per_folder(self, sides: list[Side]) -> list[Side]:
        groups = _grouped(sides, lambda s: (s.path.parent, self._slides.identity(s) or _stem(s)))
        for first, *others in groups.values():
            for side in others:
                log.warning("%s is not scored, since %s is of that slide too.", side, first)
        return [group[0] for group in groups.values()]

    def _by_name(self, key: _Key) -> None:
        """A name that is used twice says nothing, even after one of the two has found a partner."""
        first, second = (_grouped(sides, key) for sides in self._all)
        for name, (one, *others) in first.items():
            if others or len(second.get(name, ())) != 1:
                continue
            both = one, second[name][0]
            slides = {self._slides.identity(side) for side in both if self._slides.known(side)}
            if len(slides) < 2 and one in self.left[0] and both[1] in self.left[1]:
                self._take(*both)

    def _by_slide(self) -> None:
        first, second = (_grouped(sides, self._slides.identity) for sides in self.left)
        for slide in (each for each in second if each in first):
            one, other = self._uppermost(first[slide], 0), self._uppermost(second[slide], 1)
            if one and other:
                self._take(one, other)

    def _uppermost(self, sides: list[Side], at: int) -> Side | None:
        """Older versions are kept in folders below. Among equals there is no telling."""
        first, *others = sorted(sides, key=lambda side: len(side.below))
        is_clear = not others or len(first.below) < len(others[0].below) or first.slide
        for side in others:
            del self.left[at][side]
            if is_clear:
                log.warning("%s is not scored, since %s is of that slide too.", side, first)
        if not is_clear:
            del self.left[at][first]
            cause = f"{others[0]} is of the same slide"
            self._failures.append(InputError(first.path, cause, "Give the folder of one of them"))
        return first if is_clear else None

    def _by_copy(self) -> None:
        """Each person's project may link to a copy of the slides."""

        def content(side: Side) -> str | None:
            with suppress(InputError):
                slide = self._slides.known(side)
                return side.fingerprint or (self._slides.fingerprint(slide) if slide else None)
            return None

        for key in (content, lambda side: content(side) and (content(side), _stem(side))):
            first, second = (_grouped(sides if all(self.left) else (), key) for sides in self.left)
            for name, sides in first.items():
                if len(sides) == len(second.get(name, ())) == 1:
                    self._take(sides[0], second[name][0])

    def _refuse_namesakes(self) -> None:
        groups = [_grouped(sides, _image_stem) for sides in self._all]
        for at in (0, 1):
            for name, (side, *others) in groups[at].items():
                fitting = [
                    each for each in groups[1 - at].get(name, ()) if each in self.left[1 - at]
                ]
                is_lone = side in self.left[at] and not (others or self._slides.known(side))
                if is_lone and len(fitting) > 1:
                    self._failures.append(ambiguity(side, [each.named for each in fitting]))
                    del self.left[at][side]

    def _take(self, predicted: Side, truth: Side) -> None:
        self._pairs.append((predicted, truth))
        del self.left[0][predicted], self.left[1][truth]


def _folders(side: Side) -> tuple[str, ...]:
    return tuple(map(name_key, side.below))


def _placed_name(stem: Callable[[Side], str], part: slice, side: Side) -> Hashable:
    return _folders(side)[part], stem(side)


def _grouped(sides: Iterable[Side], key: _Key) -> dict[Hashable, list[Side]]:
    """Without those that have no key."""
    groups: dict[Hashable, list[Side]] = {}
    for side in sides:
        if name := key(side):
            groups.setdefault(name, []).append(side)
    return groups
