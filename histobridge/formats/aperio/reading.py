"""Reading layers and regions as annotations.

ImageScope has no field for a class, so labs use several places. A hole is a negative region,
which cuts everything in its own layer.
"""

import math
import re
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from histobridge.annotations import UNCLASSIFIED, Annotations, Color
from histobridge.classes import (
    UNCLASSIFIED_LABEL,
    class_key,
    hex_color,
    packed,
    unnamed_layer_class,
)
from histobridge.errors import Malformed
from histobridge.formats.aperio.columns import add_results, layer_metadata, typed_columns
from histobridge.formats.aperio.layers import (
    ALGORITHM_LAYER,
    COUNTER_LAYER,
    Layer,
    Region,
    read_layers,
)
from histobridge.formats.frames import from_halo, from_imagescope
from histobridge.formats.marks import (
    DESCRIPTION_KEY,
    PART_TAG,
    PREDICTED,
    UNCLASSIFIED_TAG,
)
from histobridge.formats.parsing import Document, parse_document
from histobridge.formats.tools import CLOSED_NOTE, OPEN_STROKE
from histobridge.geometry import (
    Geometries,
    Points,
    are_invalid,
    cut_holes,
    drawings,
    even_odd,
    made_valid,
)
from histobridge.slides.info import SlideInfo, plausible_mpp
from histobridge.support.text import number, sentences

# Serial numbers, measurements and hashes name one object, not a class.
_IDENTIFIER = re.compile(r"[\W\d_]+|[0-9a-fA-F-]{12,}|[\d.,]+ ?[µμumn]m.?")
_NUMBERED = re.compile(r".*\d")
_SHAPES = ("rectangle", "ellipse", "ruler", "arrow", OPEN_STROKE)
_OPEN_GAP = 30  # pixels
_SCRIBBLE_GAP = 0.2  # of the stroke's length


def read_aperio_file(
    path: Path, slide: SlideInfo | None, class_from: str, *, strokes: bool = False
) -> Annotations:
    """With `strokes`, a pen stroke that is nowhere near closed stays a line."""
    document = parse_document(path)
    place = from_halo if is_halo(document) else from_imagescope
    return place(read_aperio(document, class_from, strokes=strokes), slide)


def is_halo(document: Document) -> bool:
    region = document.root.find("Annotation/Regions/Region")
    return region is not None and region.get("Type", "").isalpha()


def read_aperio(document: Document, class_from: str, *, strokes: bool = False) -> Annotations:
    all_layers = read_layers(document)
    layers = _without_repeats(all_layers)
    for layer in layers if strokes else ():
        _leave_open(layer)
    analysis_notes = add_results(all_layers, layers)
    events: Counter[str] = Counter()
    described = 0
    colors: dict[str, Color] = {}
    colors_by_key: dict[str, Color] = {}
    parts, regions = [], []
    for layer in layers:
        default = _layer_class(layer, layers, class_from)
        about = layer_metadata(layer, default)
        classes = _region_classes(layer, default, class_from)
        part, kept = _layer_objects(layer, classes, about, events)
        described += bool(about) and not len(part)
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
    with suppress(Malformed):
        mpp = plausible_mpp(number(document.root.get("MicronsPerPixel")))
    lost = {"Left out the description of {} with no regions.": described}
    notes = [*analysis_notes, *sentences(lost, "layer")]
    return replace(
        _joined(parts[0] if len(parts) == 1 else Annotations.concatenate(parts), regions),
        colors=colors,
        mpp=mpp,
        notes=(*notes, *sentences(events, "region")),
    )


def _layer_class(layer: Layer, layers: list[Layer], class_from: str) -> str:
    """The class of the layer's regions, unless they carry their own."""
    if layer.type == COUNTER_LAYER and not layer.name:
        layer = next((other for other in layers if other.id == layer.input_id), layer)
    if UNCLASSIFIED_TAG in layer.tags and layer.name == UNCLASSIFIED_LABEL:
        return UNCLASSIFIED
    label = {
        "attribute": layer.attribute,
        "layer": layer.name,
        "id": "",
        "color": hex_color(layer.color) if layer.color else "",
    }.get(class_from, layer.name or layer.attribute)
    return label or unnamed_layer_class(layer.id)


def _region_classes(layer: Layer, default: str, class_from: str) -> list[str]:
    texts = [region.text.strip() for region in layer.regions]
    attributes = [region.attribute for region in layer.regions]
    labels = [""] * len(texts)
    if class_from in ("text", "name"):
        labels = texts
    elif class_from == "attribute":
        labels = attributes
    elif class_from == "auto" and default == unnamed_layer_class(layer.id) and not layer.name:
        either = [attribute or text for attribute, text in zip(attributes, texts, strict=True)]
        if layer.texts_are_classes or _look_like_classes(either, layer):
            labels = either
    return [label or default for label in labels]


def _look_like_classes(labels: list[str], layer: Layer) -> bool:
    """True when most regions are labelled, and not with a remark on a few or a number on each."""
    drawn = [
        label
        for label, region in zip(labels, layer.regions, strict=True)
        if not region.negative and region.tool not in ("ruler", "arrow")
    ]
    given = list(filter(None, drawn))
    distinct = set(given)
    if 2 * len(given) <= len(drawn) or any(map(_IDENTIFIER.fullmatch, distinct)):
        return False
    return len(distinct) < len(given) or not all(map(_NUMBERED.fullmatch, distinct))


def _without_repeats(layers: list[Layer]) -> list[Layer]:
    """Drop analysis layers, which copy drawn outlines, unless the drawn layer is gone."""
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
    layer: Layer, classes: list[str], about: dict[str, str], events: Counter[str]
) -> tuple[Annotations, list[Region]]:
    regions = layer.regions
    geometries = _valid_geometries(regions, events)
    has_area = shapely.area(geometries) > 0
    negative = np.array([region.negative for region in regions], bool)
    if (negative & has_area).any():
        positive = has_area & ~negative
        geometries[positive], idle = cut_holes(
            geometries[positive], geometries[negative & has_area]
        )
        events["Skipped {} drawn with the negative pen outside every outline."] += idle
    absent = shapely.is_missing(geometries)
    erased = shapely.is_empty(geometries)
    events["Skipped {} with no vertices."] += absent.sum()
    events["Skipped {} wholly erased by negative regions."] += erased.sum()
    events["Skipped {} drawn with the negative pen around no area."] += (
        negative & ~has_area & ~absent
    ).sum()
    predicted = [PREDICTED in region.tags for region in regions]
    events["Left out the columns of {} drawn with the negative pen."] += sum(
        bool(regions[row].columns or regions[row].description) for row in np.flatnonzero(negative)
    )
    texts, measurements = typed_columns(regions)
    for row, region in enumerate(regions):
        if region.comments or region.description not in ("", classes[row]):
            description = region.description if region.description != classes[row] else ""
            remark = "\n".join(filter(None, (region.comments, description)))
            texts.setdefault(row, {})[DESCRIPTION_KEY] = remark
    metadata = np.full(len(regions), None, object)
    for row in range(len(regions)) if about else texts:
        metadata[row] = texts.get(row, {}) | about or None
    rows = np.flatnonzero(~(negative | absent | erased))
    objects = Annotations.of(
        geometries,
        classes=classes,
        names=[region.text for region in regions],
        shapes=[region.tool if region.tool in _SHAPES else "" for region in regions],
        layers=layer.id,
        # Regions that a person adds to our layer have no mark. If none has, trust the layer's.
        predicted=predicted if any(predicted) else PREDICTED in layer.tags,
        metadata=metadata,
        measurements=measurements,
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
    events[CLOSED_NOTE] += gaping
    return geometries


def _leave_open(layer: Layer) -> None:
    """ImageScope has no tool for scribbles but the pen. A layer with holes is one of outlines."""
    if not any(region.negative for region in layer.regions):
        for region in layer.regions:
            if region.tool == "polygon" and _is_open(stroke := region.vertices):
                length = np.hypot(*np.diff(stroke, axis=0).T).sum()
                if math.dist(stroke[0], stroke[-1]) > _SCRIBBLE_GAP * length:
                    region.tool = OPEN_STROKE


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
