"""The members that we read and write. QuPath ignores those named 'histobridge'."""

from typing import Annotated, Any

from msgspec import Meta, Raw, Struct

from histobridge.formats.parsing import Int32

Byte = Annotated[int, Meta(ge=0, le=255)]


class Plane(Struct):
    c: Int32 = -1
    z: Int32 = 0
    t: Int32 = 0


class Geometry(Struct, omit_defaults=True, rename="camel"):
    type: str
    coordinates: Raw = Raw(b"[]")
    geometries: "list[Geometry] | None" = None
    is_ellipse: bool = False
    plane: Plane | None = None


class ObjectExtras(Struct, omit_defaults=True):
    shape: str = ""
    layer: str = ""
    parent: str = ""


class Properties(Struct, omit_defaults=True):
    objectType: str
    name: str | None = None
    color: tuple[int, int, int] | None = None
    classification: dict[str, Any] | None = None
    isLocked: bool | None = None
    isMissing: bool | None = None
    measurements: dict[str, float] | None = None
    metadata: dict[str, str] | None = None
    histobridge: ObjectExtras | None = None


class Feature(Struct, omit_defaults=True, rename="camel", forbid_unknown_fields=True):
    type: str
    id: str | int | float | None = None
    geometry: Geometry | None = None
    nucleus_geometry: Geometry | None = None
    properties: Raw = Raw(b"null")
    """We write `Properties`. What we read may have any keys, with values of any type."""


class FileExtras(Struct, omit_defaults=True):
    origin: tuple[float, float] | None
    """The position of the file's (0, 0) in the whole image, if it was known."""
    classes: dict[str, tuple[Byte, Byte, Byte]] = {}
    mpp: float | None = None


class Collection(Struct):
    type: str = ""
    features: list[Raw] | None = None
    histobridge: FileExtras | None = None
