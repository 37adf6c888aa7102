"""QuPath's `serverBuilder`: a file's reader, inside wrappers that crop, turn or recolour it."""

from typing import Any, NamedTuple

import msgspec
import numpy as np
import shapely

from histobridge.formats.parsing import Int32
from histobridge.geometry import Points
from histobridge.slides.info import plausible_mpp
from histobridge.support.arrays import Array

Size = tuple[int, int]
# Starts the id of an image that we have put together from the series of one slide.
CANVAS = "histobridge canvas of "

# These change colours or the pyramid, and move nothing.
_IN_PLACE = (
    *("channels", "color", "color_deconvolved", "normalized", "pyramidize", "swapRedBlue"),
    *("typeConvert", "z_projected"),
)
# Where a step to the right, and a step down, in the view lead in the image that it wraps.
_TURNS = {
    "ROTATE_NONE": ((1, 0), (0, 1)),
    "ROTATE_90": ((0, -1), (1, 0)),
    "ROTATE_180": ((-1, 0), (0, -1)),
    "ROTATE_270": ((0, 1), (-1, 0)),
    "NONE": ((1, 0), (0, 1)),
    "HORIZONTAL": ((-1, 0), (0, 1)),
    "VERTICAL": ((1, 0), (0, -1)),
    "BOTH": ((-1, 0), (0, -1)),
}
_MAX_SCALE = 10_000


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int


class _Extent(msgspec.Struct):
    width: Int32
    height: Int32
    x: Int32 = 0
    y: Int32 = 0


class _Length(msgspec.Struct):
    value: float
    unit: str | None = None


class _Calibration(msgspec.Struct, rename="camel"):
    pixel_width: _Length | None = None
    pixel_height: _Length | None = None


class _Affine(msgspec.Struct):
    m00: float
    m01: float
    m02: float
    m10: float
    m11: float
    m12: float


class Builder(msgspec.Struct, rename="camel"):
    builder_type: str = "uri"
    uri: str = ""
    provider_class_name: str | None = None
    args: list[Any] | None = None
    metadata: dict[str, Any] | None = None
    region: Any = None
    rotation: str = ""
    flip: str = ""
    transform: Any = None
    builder: "Builder | None" = None
    path: str = ""
    regions: Any = None

    @property
    def size(self) -> Size | None:
        box = msgspec.convert(self.metadata or None, _Extent | None, strict=False)
        return (box.width, box.height) if box else None

    @property
    def pixel_size(self) -> float | None:
        """The side in µm of a square with the area of a pixel."""
        stated = (self.metadata or {}).get("pixelCalibration") or {}
        sides = msgspec.structs.astuple(msgspec.convert(stated, _Calibration, strict=False))
        if not all(side and side.unit in ("µm", "μm", "um") and side.value > 0 for side in sides):
            return None
        return float(sides[0].value * sides[1].value) ** 0.5


class _Resolution(msgspec.Struct, rename="camel"):
    server_builder: Builder


class _Part(msgspec.Struct):
    resolutions: list[_Resolution]


class Unwrapped(NamedTuple):
    reader: Builder
    to_file: Array
    """The 3 × 3 matrix from the view's pixels to the file's."""
    crop: shapely.Polygon | None = None
    """What the view shows of the file, unless that is all of it."""
    mpp: float | None = None
    """Of the file's pixels."""
    obstacle: str = ""
    """The name of a wrapper that cannot be undone, if there is one."""


def unwrap(server_builder: object) -> Unwrapped:
    """Raises msgspec's ValidationError for what is not a `serverBuilder`."""
    reader, wrappers = msgspec.convert(server_builder, Builder), []
    while reader.builder_type != "uri":
        if reader.builder_type == "sparse" and reader.path.startswith(CANVAS):
            parts = msgspec.convert(reader.regions, list[_Part])
            uri = next((each.server_builder.uri for p in parts for each in p.resolutions), "")
            reader = Builder(uri=uri, metadata=reader.metadata)
        else:
            wrappers.append(reader)
            reader = reader.builder or Builder()
    to_file, size, mpp = np.eye(3), reader.size, plausible_mpp(reader.pixel_size)
    seen = whole = shapely.box(0, 0, *size) if size else None
    for wrapper in reversed(wrappers):
        if not (undone := _undone(wrapper, size)):
            return Unwrapped(reader, np.eye(3), mpp=mpp, obstacle=wrapper.builder_type)
        step, size = undone
        to_file = to_file @ step
        zoom = float(abs(to_file[0, 0] * to_file[1, 1] - to_file[0, 1] * to_file[1, 0])) ** 0.5
        mpp = plausible_mpp((wrapper.pixel_size or 0) / zoom) or mpp
        if size and wrapper.builder_type in ("cropped", "affine"):
            outline = mapped_outline(shapely.box(0, 0, *size), to_file)
            seen = outline if seen is None else seen.intersection(outline)
    if seen is not None and not seen.area:
        return Unwrapped(reader, to_file, mpp=mpp, obstacle="empty")
    is_whole = seen is None or (whole and seen.buffer(1).covers(whole))
    return Unwrapped(reader, to_file, None if is_whole else seen, mpp)


def relink(builder: Any, uri: str) -> None:
    """Point every reader in a `serverBuilder` to this file."""
    if isinstance(builder, dict) and "uri" in builder:
        builder["uri"] = uri
    elif isinstance(builder, dict | list):
        for inner in builder.values() if isinstance(builder, dict) else builder:
            relink(inner, uri)


def mapped(points: Points, matrix: Array) -> Points:
    return points @ matrix[:2, :2].T + matrix[:2, 2]


def mapped_outline(outline: shapely.Polygon, matrix: Array) -> shapely.Polygon:
    return shapely.transform(outline, lambda points: mapped(points, matrix))


def translation(x: float, y: float) -> Array:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def _undone(wrapper: Builder, inner: Size | None) -> tuple[Array, Size | None] | None:
    """The matrix from a wrapper's pixels to those of what it wraps, and the wrapper's size."""
    kind = wrapper.builder_type
    if kind in _IN_PLACE:
        return np.eye(3), wrapper.size or inner
    if kind == "cropped":
        box = msgspec.convert(wrapper.region, _Extent, strict=False)
        return translation(box.x, box.y), (box.width, box.height)
    if kind == "affine":
        return _undone_affine(wrapper, inner)
    turn = _TURNS.get({"rotated": wrapper.rotation, "flipped": wrapper.flip}.get(kind, ""))
    if not turn:
        return None
    matrix = np.eye(3)
    matrix[:2, :2] = np.transpose(turn)
    size = wrapper.size or (inner if inner is None or matrix[0, 0] else (inner[1], inner[0]))
    if size is None:
        return None
    matrix[:2, 2] = -np.minimum(matrix[:2, :2] @ size, 0)
    return matrix, size


def _undone_affine(wrapper: Builder, inner: Size | None) -> tuple[Array, Size | None] | None:
    values = msgspec.structs.astuple(msgspec.convert(wrapper.transform, _Affine, strict=False))
    forward = np.reshape([*values, 0, 0, 1], (3, 3))
    if not (np.abs(forward) < 2**31).all():
        return None
    scales = np.linalg.svd(forward[:2, :2], compute_uv=False)
    if not 1 / _MAX_SCALE < scales.min() <= scales.max() < _MAX_SCALE:
        return None
    # The view has the size of the transformed image, but starts at (0, 0) wherever that lies.
    size = wrapper.size
    if size is None and inner:
        width, height = np.ceil(np.abs(forward[:2, :2]) @ inner)
        size = int(width), int(height)
    return np.linalg.inv(forward), size
