"""Reading the annotations of Hamamatsu's NDP.view."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from histobridge.annotations import Annotations, Color
from histobridge.classes import unpacked
from histobridge.formats.frames import from_nanometres
from histobridge.formats.marks import DESCRIPTION_KEY
from histobridge.formats.parsing import Element, html_color, parse_document
from histobridge.geometry import Points, cut_holes, drawings, repaired
from histobridge.slides.info import SlideInfo
from histobridge.support.text import number

# The format has no holes. QuPath's NDPA extension writes them as outlines with this title.
_HOLE_TITLE = "clear"


def read_ndpa(path: Path, slide: SlideInfo | None, _class_from: str) -> Annotations:
    tools, vertices, titles, details, own_colors = [], [], [], [], []
    colors: dict[str, Color] = {}
    for view in parse_document(path).root.iter("ndpviewstate"):
        title = view.findtext("title", "").strip()
        for element in view.iterchildren("annotation"):
            tool, nanometres = _drawing(element)
            rgb = html_color(element.get("color"))
            if title not in ("", _HOLE_TITLE) and rgb >= 0 and len(nanometres):
                rgb = -1 if colors.setdefault(title, unpacked(rgb)) == unpacked(rgb) else rgb
            tools.append(tool)
            vertices.append(from_nanometres(nanometres, slide, path))
            titles.append(title)
            details.append(view.findtext("details", "").strip())
            own_colors.append(rgb)
    annotations = Annotations.of(
        drawings(tools, vertices),
        classes=titles,
        shapes=["" if tool in ("polygon", "line", "points") else tool for tool in tools],
        object_colors=own_colors,
        metadata=[{DESCRIPTION_KEY: text} if text else None for text in details],
        colors=colors,
    )
    return _with_holes(repaired(annotations))


def _drawing(element: Element) -> tuple[str, Points]:
    match element.get("type", "").lower():
        case "freehand":
            tool = "line" if element.findtext("closed", "1").strip() == "0" else "polygon"
            if element.findtext("specialtype") == "rectangle":
                tool = "rectangle"
            return tool, np.reshape([_position(point) for point in element.iter("point")], (-1, 2))
        case "circle":
            centre, radius = np.array(_position(element)), number(element.findtext("radius"))
            return "ellipse", np.array([centre - radius, centre + radius])
        case "pin":
            return "points", np.array([_position(element)])
        case "linearmeasure" | "pointer" as name:
            ends = np.array([_position(element, "1"), _position(element, "2")])
            return ("arrow", ends[::-1]) if name == "pointer" else ("ruler", ends)
    return "points", np.empty((0, 2))


def _position(element: Element, suffix: str = "") -> tuple[float, float]:
    return number(element.findtext("x" + suffix)), number(element.findtext("y" + suffix))


def _with_holes(annotations: Annotations) -> Annotations:
    holes = (annotations.classes == _HOLE_TITLE) & annotations.has_area
    if not holes.any():
        return annotations
    geometries, solid = annotations.geometries.copy(), annotations.has_area & ~holes
    geometries[solid], idle = cut_holes(geometries[solid], geometries[holes])
    if idle:  # one lies in no other outline, so the title is a class, as for clear cells
        return annotations
    cut = replace(annotations, geometries=geometries)[~holes]
    return repaired(cut).with_notes(f"Read the outlines titled '{_HOLE_TITLE}' as holes.")
