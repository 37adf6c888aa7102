"""Which dots are objects when two sides are compared, and which are strays."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely

from histobridge.annotations import UNCLASSIFIED, Annotations
from histobridge.classes import has_class
from histobridge.errors import InputError
from histobridge.evaluation.cases import Case
from histobridge.evaluation.containment import NO_DOTS, DotRule
from histobridge.formats.tools import are_dots
from histobridge.geometry import Geometries
from histobridge.masks.dots import USE_POINTS, Marks, places_of
from histobridge.masks.labels import Labels, are_background, conflict_notes
from histobridge.masks.outlines import repeats
from histobridge.roles import ONLY_CLASS, Role, roles_of
from histobridge.support.arrays import linked_groups
from histobridge.support.text import counted, sentences

# So many dots may be slips of the pen, however few the outlines are.
_MOST_STRAYS = 3

log = logging.getLogger(__name__)


def with_dots(
    cases: Sequence[Case],
    labelled: Sequence[list[Labels]],
    ignore: Sequence[str],
    background: Sequence[str],
    *,
    every_dot: bool,
) -> list[set[str]]:
    """Add the dots that count to the labels' objects. Returns each case's classes of dots.

    Dots count where they outnumber their class's outlines, so that a stray one changes no score.
    """
    dotted: list[set[str]] = [set() for _ in cases]
    marks = [[Marks(side, case.roi, ignore, background) for side in case.sides] for case in cases]
    read = [
        [_Dots.of(*both) for both in zip(*pair, strict=True)]
        for pair in zip(marks, labelled, strict=True)
    ]
    for side in (1, 0):
        own = [pair[side] for pair in read]
        dots = sum((each.dot_counts for each in own), Counter[str]())
        if not any(len(each.dots) or len(each.ignored) or each.dots.notes for each in own):
            continue
        outlines = sum((each.outline_counts for each in own), Counter[str]())
        others = {name for pair in read for name in pair[1 - side].class_names}
        # Among outlines, dots of a class that the other side lacks are a person's bookmarks.
        eligible = (others | set(outlines)) & set(dots) if outlines else set(dots)
        mostly = {n for n in eligible if not outlines[n] or _outnumber(dots[n], outlines[n])}
        if sum(dots[name] for name in mostly) > outlines.total():
            mostly |= others - set(outlines) - set(dots)  # these would have been dots too
        for case, sides, each, classes in zip(cases, labelled, own, dotted, strict=True):
            chosen = each.chosen(eligible, mostly) | set(each.dot_counts if every_dot else ())
            sides[side] = each.labels(chosen, case.files[side], is_mixed=bool(outlines))
            classes |= chosen
    return dotted


def _outnumber(dots: int, outlines: int) -> bool:
    return dots > max(outlines, _MOST_STRAYS)


@dataclass(frozen=True)
class _Dots:
    """One side of one slide."""

    outlined: Labels
    dots: Annotations
    ignored: Geometries

    @classmethod
    def of(cls, marks: Marks, labels: Labels) -> "_Dots":
        dots = marks.dots()
        if not len(dots):
            return cls(labels, dots, dots.geometries)
        excluded = has_class(dots, marks.ignore)
        kept = excluded | ~are_background(dots, marks.background)
        dots, excluded = dots[kept], excluded[kept]
        roles = roles_of(dots)
        is_classed = (roles == Role.OBJECT) & ~excluded
        if not is_classed.any() and set(labels.objects.classes) <= {ONLY_CLASS}:
            dots.classes[dots.classes == UNCLASSIFIED] = ONLY_CLASS
            is_classed = (roles == Role.UNCLASSIFIED) & ~excluded
        elif _outnumber(int(is_classed.sum()), len(labels.objects)) and _lack_a_class(
            marks, labels
        ):
            said = "Ignored {} without a class, since the dots have one."
            dots = dots.with_notes(*sentences({said: len(labels.objects)}, "outline"))
            labels = marks.labels(unclassified_is_class=False)
        _, place = places_of(dots)
        is_classed &= ~np.isin(place, place[excluded])
        objects, place = dots[is_classed], place[is_classed]
        again = np.flatnonzero(np.bincount(place, minlength=1)[place] > 1)
        _, first, group = np.unique(place[again], return_index=True, return_inverse=True)
        groups = linked_groups(len(again), np.arange(len(again)), first[group])
        is_repeat, conflicts = repeats(objects, groups=[again[rows] for rows in groups])
        nameless = (dots.classes == UNCLASSIFIED) & ~excluded
        counts = {
            "Left out {} set twice.": is_repeat.sum(),
            "Ignored {} without a class.": nameless.sum(),
        }
        notes = sentences(counts, "dot")
        notes += conflict_notes(objects, conflicts, "dot")
        ignored = np.append(dots.geometries[~is_classed], objects.geometries[list(conflicts)])
        is_repeat[list(conflicts)] = True
        return cls(labels, objects[~is_repeat].with_notes(*notes), ignored)

    @property
    def dot_counts(self) -> Counter[str]:
        return Counter(self.dots.classes)

    @property
    def outline_counts(self) -> Counter[str]:
        return Counter(self.outlined.objects.classes)

    @property
    def class_names(self) -> set[str]:
        return {*self.outlined.objects.class_names, *self.dots.classes}

    def chosen(self, eligible: set[str], mostly: set[str]) -> set[str]:
        """`mostly` are the classes whose objects are mostly dots over all slides."""
        dots, outlines = self.dot_counts, self.outline_counts
        many = {name for name in eligible if _outnumber(dots[name], outlines[name])}
        return many | (mostly - set(outlines))

    def labels(self, chosen: set[str], file: str, *, is_mixed: bool) -> Labels:
        """With the dots of the `chosen` classes. Among outlines, what became of dots is said."""
        for note in self.dots.notes:
            log.warning("%s: %s", file, note)
        for name, count in self.dot_counts.items():
            if name not in chosen:
                said = "%s: Left out %s of '%s', as strays among outlines. `points` counts them."
                log.warning(said, file, counted(count, "dot"), name)
            elif is_mixed:
                said = "%s: Counted %s of '%s' as objects, so that class has no scores of area."
                log.warning(said, file, counted(count, "dot"), name)
        kept = np.array([name in chosen for name in self.dots.classes], bool)
        objects = Annotations.concatenate([self.outlined.objects, self.dots[kept]])
        return replace(self.outlined, objects=objects, ignored_dots=tuple(self.ignored))


def _lack_a_class(marks: Marks, labels: Labels) -> bool:
    """The outlines are objects only because none of them has a class."""
    return ONLY_CLASS in labels.objects.classes and ONLY_CLASS not in marks.annotations.classes


def dot_rule(
    case: Case, sides: Sequence[Labels], classes: set[str], points: float | None, mpp: float | None
) -> DotRule:
    """Two dots match within `points` µm, for which there is no default."""
    if not classes:
        return NO_DOTS
    found, true = (set(each.objects.classes[are_dots(each.objects)]) for each in sides)
    if not (found and true) or (points is None and _outlines_face(sides, found, true)):
        return DotRule(frozenset(classes))
    if points is None:
        cause = "both sides are dots, and neither has outlines to hold the other's"
        raise InputError(case.files[1], cause, f"{USE_POINTS}, within which two dots match")
    if mpp is None:
        cause = "`points` is in µm, and the pixel size is unknown"
        raise InputError(case.files[1], cause, "Pass `slide_mpp`, or `slide`")
    across, down = (case.slide and case.slide.with_mpp(mpp).pixel_sides) or (mpp, mpp)
    return DotRule(frozenset(classes), (points / across, points / down))


def _outlines_face(sides: Sequence[Labels], found: set[str], true: set[str]) -> bool:
    """Each side has dots, but of other classes, which the other side has outlined."""
    return not found & true and all(each.objects.has_area.any() for each in sides)


def note_unscored(file: str, labels: Labels) -> None:
    """An unclassified box around the dots would otherwise hide them without a word."""
    dots = labels.objects.geometries[are_dots(labels.objects)]
    if hidden := len(set(shapely.STRtree(dots).query(labels.unknown, predicate="intersects")[1])):
        fix = "If an outline marks where dots were counted, name it in `roi`."
        log.warning("%s: Left out %s in ignored areas. %s", file, counted(hidden, "dot"), fix)
