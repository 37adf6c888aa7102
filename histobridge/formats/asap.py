"""Reading ASAP's XML."""

from pathlib import Path

import numpy as np

from histobridge.annotations import UNCLASSIFIED, Annotations
from histobridge.classes import unpacked
from histobridge.formats.parsing import Element, html_color, parse_document, points_of
from histobridge.geometry import Points, checked, drawings, repaired
from histobridge.slides.info import SlideInfo
from histobridge.support.text import number

_TOOLS = {"dot": "points", "pointset": "points", "measurement": "ruler", "rectangle": "rectangle"}
_STEPS_PER_SPLINE_SEGMENT = 16


def read_asap(path: Path, _slide: SlideInfo | None, _class_from: str) -> Annotations:
    root = parse_document(path).root
    elements = root.findall("Annotations/Annotation")
    types = [element.get("Type", "").lower() for element in elements]
    tools = [_TOOLS.get(name, "polygon") for name in types]
    vertices = [_vertices(element, name) for element, name in zip(elements, types, strict=True)]
    groups = [element.get("PartOfGroup", "None") for element in elements]
    classes = [UNCLASSIFIED if group == "None" else group for group in groups]
    colors = {g.get("Name", ""): html_color(g.get("Color")) for g in root.iter("Group")}
    parents = {g.get("Name", ""): g.get("PartOfGroup", "None") for g in root.iter("Group")}
    return repaired(
        Annotations.of(
            drawings(tools, vertices),
            classes=classes,
            names=[element.get("Name", "") for element in elements],
            shapes=[tool if tool in ("ruler", "rectangle") else "" for tool in tools],
            # ASAP draws a member of a group in the group's colour.
            object_colors=[
                -1 if name else html_color(element.get("Color"))
                for element, name in zip(elements, classes, strict=True)
            ],
            metadata=[
                None if parents.get(name, "None") == "None" else {"Parent group": parents[name]}
                for name in classes
            ],
            colors={name: unpacked(rgb) for name, rgb in colors.items() if name and rgb >= 0},
        )
    )


def _vertices(element: Element, type_name: str) -> Points:
    ordered = sorted(element.iter("Coordinate"), key=lambda point: number(point.get("Order", "0")))
    points = checked(points_of(ordered))
    return _catmull_rom(points) if type_name == "spline" and len(points) > 2 else points


def _catmull_rom(points: Points) -> Points:
    """The closed curve that ASAP draws through a spline's control points."""
    before, start, end, after = (np.roll(points, -shift, axis=0)[:, None] for shift in range(-1, 3))
    t = np.linspace(0, 1, _STEPS_PER_SPLINE_SEGMENT, endpoint=False)[:, None]
    bend = 2 * before - 5 * start + 4 * end - after + t * (3 * (start - end) + after - before)
    return (start + t / 2 * (end - before + t * bend)).reshape(-1, 2)
