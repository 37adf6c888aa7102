"""From layers and regions to annotations."""

import math
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace

import numpy as np
import shapely

from histobridge.annotations import Annotations, Color
from histobridge.classes import class_key, packed
from histobridge.formats.aperio.labels import layer_class, region_classes
from histobridge.formats.aperio.layers import ALGORITHM_LAYER, Layer, Region, read_layers
from histobridge.formats.aperio.negatives import subtract
from histobridge.formats.aperio.tags import PART_TAG
from histobridge.formats.marks import DESCRIPTION_KEY, PREDICTED
from histobridge.formats.xml import Document
from histobridge.geometry import Geometries, Points, are_invalid, drawings, even_odd, made_valid
from histobridge.slides.info import plausible_mpp
from histobridge.support.text import number, sentences

_SHAPES = ("rectangle", "ellipse", "ruler", "arrow")
_OPEN_GAP = 30  # pixels


def is_halo(document: Document) -> bool:
    region = document.root.find("Annotation/Regions/Region")
    return region is not None and region.get("Type", "").isalpha()


def read_aperio(document: Document, class_from: str) -> Annotations:
    all_layers = read_layers(document)
    layers = _without_repeats(all_layers)
    events: Counter[str] = Counter()
    colors: dict[str, Color] = {}
    colors_by_key: dict[str, Color] = {}
    parts, regions = [], []
    for layer in layers:
        default = layer_class(layer, layers, class_from)
        part, kept = _layer_objects(layer, region_classes(layer, default, class_from), events)
        names = part.class_names if len(part) else list(filter(None, [default]))
        for name in names:
            # Classes that share a layer would all look alike in its colour.
            color = layer.color if len(names) == 1 or name == default else None
            first = colors_by_key.setdefault(class_key(name), color or part.color_of(name))
            colors.setdefault(name, first)
        if layer.color and len(names) == 1 and colors[names[0]] != layer.color:
            part.object_colors[:] = packed(layer.color)  # a class's second layer, in another colour
        parts.append(part)
        regions += kept
    mpp = None
    with suppress(ValueError):
        mpp = plausible_mpp(number(document.root.get("MicronsPerPixel")))
    repeats = "Skipped {} of analysis results, which repeat drawn outlines."
    notes = sentences({repeats: len(all_layers) - len(layers)}, "layer")
    return replace(
        _joined(Annotations.concatenate(parts), regions),
        colors=colors,
        mpp=mpp,
        notes=(*notes, *sentences(events, "region")),
    )


def _without_repeats(layers: list[Layer]) -> list[Layer]:
    """An analysis repeats its input without the holes, so it counts only if the input is gone."""
    present = {layer.id for layer in layers}
    if any(layer.type != ALGORITHM_LAYER for layer in layers):
        present.add("")
    kept = []
    for layer in layers:
        if layer.type == ALGORITHM_LAYER:
            if layer.input_id in present:
                continue
            present.add(layer.input_id)
        kept.append(layer)
    return kept


def _layer_objects(
    layer: Layer, classes: list[str], events: Counter[str]
) -> tuple[Annotations, list[Region]]:
    regions = layer.regions
    geometries = _valid_geometries(regions, events)
    has_area = shapely.area(geometries) > 0
    negative = np.array([region.negative for region in regions], bool)
    if (negative & has_area).any():
        positive = has_area & ~negative
        geometries[positive], idle = subtract(geometries[positive], geometries[negative & has_area])
        events["Skipped {} drawn with the negative pen outside every outline."] += idle
    absent = shapely.is_missing(geometries)
    erased = shapely.is_empty(geometries)
    events["Skipped {} with no vertices."] += absent.sum()
    events["Skipped {} wholly erased by negative regions."] += erased.sum()
    events["Skipped {} drawn with the negative pen around no area."] += (
        negative & ~has_area & ~absent
    ).sum()
    predicted = [PREDICTED in region.tags for region in regions]
    remarks = [
        region.comments or (region.attribute if region.attribute != name else "")
        for region, name in zip(regions, classes, strict=True)
    ]
    rows = np.flatnonzero(~(negative | absent | erased))
    objects = Annotations.of(
        geometries,
        classes=classes,
        names=[region.text for region in regions],
        shapes=[region.tool if region.tool in _SHAPES else "" for region in regions],
        layers=layer.id,
        # Regions that a person adds to our layer have no mark. If none has, trust the layer's.
        predicted=predicted if any(predicted) else PREDICTED in layer.tags,
        metadata=[{DESCRIPTION_KEY: remark} if remark else None for remark in remarks],
    )
    return objects[rows], [regions[row] for row in rows]


def _valid_geometries(regions: list[Region], events: Counter[str]) -> Geometries:
    geometries = drawings([r.tool for r in regions], [r.vertices for r in regions])
    pen = np.array([region.tool == "polygon" for region in regions], bool)
    for row, region in enumerate(regions):
        if region.tool == "rings" and len(region.vertices):
            geometries[row] = _chained_rings(region.vertices)
    broken = are_invalid(geometries)
    geometries[broken] = made_valid(geometries[broken])
    flat = pen & (shapely.area(geometries) == 0)
    events["Repaired {} whose outline crossed or touched itself."] += (broken & ~flat).sum()
    events["Kept {} with no area as lines or points."] += flat.sum()
    gaping = sum(_is_open(region.vertices) for region in regions if region.tool == "polygon")
    events["Closed {} with a straight line, where the pen stopped far from its start."] += gaping
    return geometries


def _is_open(stroke: Points) -> bool:
    gap = math.dist(stroke[0].tolist(), stroke[-1].tolist()) if len(stroke) > 2 else 0
    # A polygon that is clicked corner by corner ends one ordinary side away from its start.
    return gap > _OPEN_GAP and gap > 3 * np.hypot(*np.diff(stroke, axis=0).T).max()


def _chained_rings(vertices: Points) -> shapely.Geometry:
    """Scripts list an area's rings one after another, each ending where it began."""
    rings, start = [], 0
    points = vertices.tolist()
    for end, point in enumerate(points):
        if end == len(points) - 1 or (end > start + 2 and point == points[start]):
            rings.append(vertices[start : end + 1])
            start = end + 1
    return even_odd(rings)


def _joined(objects: Annotations, regions: list[Region]) -> Annotations:
    """Put together again the objects that were written as several regions."""
    groups = defaultdict(list)
    for row, region in enumerate(regions):
        for tag in region.tags:
            if tag.startswith(PART_TAG):
                dimension = shapely.get_dimensions(objects.geometries[row])
                groups[tag, objects.classes[row], dimension].append(row)
    kept = np.ones(len(objects), bool)
    for (_, _, dimension), rows in groups.items():
        collect = (shapely.multipoints, shapely.multilinestrings, shapely.multipolygons)[dimension]
        parts = shapely.get_parts(objects.geometries[rows])
        if len(parts) > 1:
            whole = collect(parts)
            objects.geometries[rows[0]] = whole if whole.is_valid else shapely.union_all(parts)
        kept[rows[1:]] = False
    return objects[kept] if groups else objects
