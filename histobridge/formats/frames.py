"""Where each viewer puts the origin, relative to the full-resolution image."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import shapely

from histobridge.annotations import Annotations
from histobridge.errors import InputError
from histobridge.geometry import Points, repaired
from histobridge.slides.info import SlideInfo
from histobridge.support.files import StrPath
from histobridge.support.text import sentences

Offset = tuple[float, float]


def as_slide_info(slide: StrPath | SlideInfo | None) -> SlideInfo | None:
    if slide is None or isinstance(slide, SlideInfo):
        return slide
    from histobridge.slides.slide import slide_info  # the slide readers are slow to load

    return slide_info(slide)


def bounds_origin(slide: SlideInfo | None) -> Offset:
    """The corner of the scanned area, which QuPath's OpenSlide reader calls (0, 0)."""
    return slide.bounds[:2] if slide and slide.bounds else (0, 0)


def shifted(annotations: Annotations, offset: Offset) -> Annotations:
    return with_points(annotations, lambda points: points + offset) if any(offset) else annotations


def flipped(annotations: Annotations, slide: SlideInfo | None, source: object) -> Annotations:
    """For a file whose y axis runs up from the slide's bottom. `source` is named in errors."""
    if slide is None:
        cause = "`flip_y` needs the slide's height, and the slide was not found"
        raise InputError(str(source), cause, "Give the slide")
    return with_points(annotations, lambda points: points * (1, -1) + (0, slide.height))


def from_halo(annotations: Annotations, slide: SlideInfo | None) -> Annotations:
    mirax = slide and slide.vendor == "mirax"
    return shifted(annotations, bounds_origin(slide)) if mirax else annotations


def from_imagescope(annotations: Annotations, slide: SlideInfo | None) -> Annotations:
    """ImageScope shows the scanned area of a Leica SCN slide turned by 90 degrees."""
    if not slide or slide.vendor != "leica":
        return annotations
    corner = _leica_corner(slide)
    turned = with_points(annotations, lambda points: points[:, ::-1] * (1, -1) + corner)
    return turned.with_notes("Turned the objects by 90 degrees, as ImageScope turns SCN slides.")


def to_imagescope(annotations: Annotations, slide: SlideInfo | None) -> Annotations:
    if not slide or slide.vendor != "leica":
        return annotations
    corner = _leica_corner(slide)
    return with_points(annotations, lambda points: ((points - corner) * (1, -1))[:, ::-1])


def from_nanometres(points: Points, slide: SlideInfo | None, path: Path) -> Points:
    """NDP.view measures from the centre of the glass."""
    if not slide or not slide.pixel_sides or slide.centre_offset_nm is None:
        raise InputError(
            path,
            "NDPA positions are nanometres on the glass, which only the NDPI slide can place",
            "Give that slide as `slide`",
        )
    centre = slide.width / 2, slide.height / 2
    return (points - slide.centre_offset_nm) / 1000 / slide.pixel_sides + centre


def noting_strays(annotations: Annotations, slide: SlideInfo | None) -> Annotations:
    """Objects wholly off the image usually mean the wrong slide or the wrong frame."""
    if not slide:
        return annotations
    left, top, right, bottom = shapely.bounds(annotations.geometries).T
    strays = (right < 0) | (bottom < 0) | (left > slide.width) | (top > slide.height)
    note = f"Found {{}} outside {slide.path.name}. Check that this is the right slide."
    return annotations.with_notes(*sentences({note: strays.sum()}))


def _leica_corner(slide: SlideInfo) -> Offset:
    x, y, _, height = slide.bounds or (0, 0, slide.width, slide.height)
    return x, y + height


def with_points(annotations: Annotations, move: Callable[[Points], Points]) -> Annotations:
    moved = replace(
        annotations,
        geometries=shapely.transform(annotations.geometries, move),
        nuclei=shapely.transform(annotations.nuclei, move),
    )
    # A vertex that touched an edge may now cross it by a rounding error.
    return replace(repaired(moved), notes=annotations.notes)
