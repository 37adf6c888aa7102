"""Telling GeoJSON from other JSON by how a file starts, and naming the other kinds."""

import re
from pathlib import Path

from histobridge.errors import InputError

_GEOJSON = re.compile(
    rb'"type"\s*:\s*"(Feature(Collection)?|(Multi)?(Point|LineString|Polygon)|GeometryCollection)"'
    # With sorted keys, the first type may come after megabytes of coordinates.
    rb'|(^|"geometry"\s*:)\s*\{\s*"coordinates"'
    rb"|^\s*\[\s*]\s*$"  # QuPath's export of no objects
)
_KEY = re.compile(rb'"([\w #@.-]{1,40})"\s*:')
# The first kind of which a file has every key.
_KINDS = (
    ("a QuPath project's list", "createTimestamp images"),
    ("QuPath's list of classes", "pathClasses"),
    ("a QuPath classifier", "pixel_classifier_type"),
    ("a QuPath classifier", "object_classifier_type"),
    ("a record of histobridge", "format_version"),
    ("COCO JSON", "images file_name"),
    ("COCO JSON", "image_id category_id"),
    ("COCO JSON", "annotations categories"),
    ("LabelMe JSON", "shapes points"),
    ("LabelMe JSON", "shapes imagePath"),
    ("VGG Image Annotator (VIA) JSON", "shape_attributes"),
    ("VGG Image Annotator (VIA) JSON", "_via_settings"),
    ("Digital Slide Archive JSON", "elements type"),
    ("Digital Slide Archive JSON", "lineColor type"),
    ("CellViT JSON", "type_map cells"),
    ("HoVer-Net JSON", "centroid contour"),
    ("WholeSlideData JSON", "index coordinates label"),
    ("Cytomine JSON", "location term"),
    ("Label Studio JSON", "from_name to_name"),
    ("Labelbox JSON", "data_row"),
    ("Supervisely JSON", "classTitle"),
    ("W3C Web Annotation JSON", "target selector"),
    ("TopoJSON", "arcs"),
    ("Esri JSON", "geometry rings"),
)


def is_geojson(start: bytes) -> bool:
    return bool(_GEOJSON.search(start))


def json_kind(start: bytes) -> str:
    """What JSON that is not GeoJSON is, to follow 'this is'."""
    keys = dict.fromkeys(key.decode() for key in _KEY.findall(start))
    for kind, needed in _KINDS:
        if keys.keys() >= set(needed.split()):
            return kind
    if not keys:
        return "a list or text of another kind"
    return f"JSON of another kind, such as settings (with {', '.join(list(keys)[:3])})"


def not_geojson(path: Path, start: bytes) -> InputError:
    fix = "Give annotations that were exported as GeoJSON, or converted to it"
    return InputError(path, f"this is {json_kind(start)}, not GeoJSON", fix)
