"""The classes in a .qpdata file. Their names and fields are the same from QuPath 0.2 to 0.7."""

from histobridge.formats.qupath.java import BLOCK_MODE, EXTERNALIZABLE, Schema

_STRING = "Ljava/lang/String;"
_CORNERS = (("I", "c"), ("I", "t"), *(("D", n) for n in ("x", "x2", "y", "y2")), ("I", "z"))
_PLANE = (("I", "c"), ("I", "t"), ("I", "z"))
_VERTICES = (*_PLANE, ("[F", "x"), ("[F", "y"))


def _object(name: str, parent: Schema | None = None) -> Schema:
    return Schema(f"qupath.lib.objects.{name}", (), parent, EXTERNALIZABLE | BLOCK_MODE)


def _roi(name: str, fields: tuple[tuple[str, str], ...]) -> Schema:
    return Schema(f"qupath.lib.roi.{name}ROI$SerializationProxy", fields)


IMAGE_TYPE = "qupath.lib.images.ImageData$ImageType"
HIERARCHY = Schema(
    "qupath.lib.objects.hierarchy.PathObjectHierarchy",
    (("Lqupath/lib/objects/PathObject;", "rootObject"),),
)
METADATA = _object("MetadataMap")
ID_KEY = "Object ID"
PATH_CLASS = Schema(
    "qupath.lib.objects.classes.PathClass",
    (
        ("Ljava/lang/Integer;", "colorRGB"),
        (_STRING, "name"),
        ("Lqupath/lib/objects/classes/PathClass;", "parentClass"),
    ),
)

_PATH_OBJECT = _object("PathObject")
_ROI_OBJECT = _object("PathROIObject", _PATH_OBJECT)
_DETECTION = _object("PathDetectionObject", _ROI_OBJECT)
ROOT = _object("PathRootObject", _PATH_OBJECT)
KINDS = {
    "annotation": _object("PathAnnotationObject", _ROI_OBJECT),
    "detection": _DETECTION,
    "cell": _object("PathCellObject", _DETECTION),
    "tile": _object("PathTileObject", _DETECTION),
    "tma_core": _object("TMACoreObject", _ROI_OBJECT),
}

RECTANGLE = _roi("Rectangle", _CORNERS)
ELLIPSE = _roi("Ellipse", _CORNERS)
LINE = _roi("Line", _CORNERS)
POLYGON = _roi("Polygon", _VERTICES)
POLYLINE = _roi("Polyline", _VERTICES)
POINTS = _roi("Points", _VERTICES)
AREA = _roi("Area", ())
GEOMETRY = Schema("qupath.lib.roi.GeometryROI$WKBSerializationProxy", (*_PLANE, ("[B", "wkb")))

_MEASUREMENTS = "qupath.lib.measurements."
MEASUREMENT = Schema(_MEASUREMENTS + "DoubleMeasurement", (("D", "value"), (_STRING, "name")))
MEASUREMENT_LIST = Schema(
    _MEASUREMENTS + "DefaultMeasurementList", (("Ljava/util/ArrayList;", "list"),)
)
FLOAT_LIST = Schema(
    _MEASUREMENTS + "NumericMeasurementList$FloatList",
    (("[F", "values"),),
    Schema(
        _MEASUREMENTS + "NumericMeasurementList$AbstractNumericMeasurementList",
        (("Z", "isClosed"), ("Ljava/util/List;", "names")),
    ),
)
DOUBLE_LIST = Schema(_MEASUREMENTS + "NumericMeasurementList$DoubleList")
