"""A feature's properties: QuPath's in every dialect, and those of other programs."""

import re
import sys
from dataclasses import dataclass, field
from typing import Any

import msgspec

from histobridge.annotations import UNCLASSIFIED, Color
from histobridge.classes import unpacked
from histobridge.formats.geojson.schema import ObjectExtras
from histobridge.formats.geojson.values import as_flag, as_rgb, as_text, flattened, restored
from histobridge.formats.marks import MARK, MISSING_CORE_KEY, UUID

KINDS = {
    "PathAnnotationObject": "annotation",
    "PathDetectionObject": "detection",
    "PathCellObject": "cell",
    "PathTileObject": "tile",
    "TMACoreObject": "tma_core",
    "PathRootObject": "root",
    "tmaCore": "tma_core",
}
KINDS |= {kind: kind for kind in KINDS.values()}

_OWN_KEYS = {
    *("id", "objectType", "object_type", "name", "color", "colorRGB", "isLocked", "isMissing"),
    *("classification", "classifica", "measurements", "measuremen", "metadata"),
    *("predicted", "histobridge"),
}
_CLASS_MEMBERS = {"name", "names", "color", "colorRGB", "parentClass"}
# pandas and GDAL can give each member of a nested object a column.
_COLUMN = re.compile(
    r"classification[._](?P<parents>(parentClass[._])*)(?P<of_class>names?|color|colorRGB)"
    r"|(?P<group>measurements|metadata)[._](?P<member>.+)"
)
_NO_EXTRAS = ObjectExtras()


@dataclass(slots=True)
class Traits:
    """What the properties say of one object."""

    kind: str = ""
    id: str = ""
    name: str = ""
    class_name: str = UNCLASSIFIED
    color: int = -1
    locked: bool = False
    is_boxed_ellipse: bool = False
    extras: ObjectExtras = field(default_factory=lambda: _NO_EXTRAS)
    numbers: dict[str, float] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)


class PropertyReader:
    def __init__(self, colors: dict[str, Color]) -> None:
        self.colors = colors
        self.other_keys: dict[str, None] = {}
        """The keys that are not QuPath's, in order. Their values are measurements and metadata."""

    def read(self, properties: dict[str, Any]) -> Traits:
        traits, others = Traits(), []
        spread: dict[str, Any] = {}
        for key, value in properties.items():
            if value is None or (key in _OWN_KEYS and self._take(traits, key, value)):
                continue
            if not (column := _COLUMN.fullmatch(key)):
                others.append((key, value))
            elif column["of_class"]:
                holder = spread
                for _ in range(column["parents"].count("parentClass")):
                    holder = holder.setdefault("parentClass", {})
                holder[column["of_class"]] = restored(value)
            else:
                self._take(traits, column["group"], {column["member"]: value})
        if spread and traits.class_name:
            others.append(("classification", spread))
        elif spread:
            self._take_class(traits, spread)
        for key, value in others:
            self._keep(traits, key, value)
        # The Digital Slide Archive exports the box around a round shape.
        if others and properties.get("type") in ("circle", "ellipse"):
            traits.is_boxed_ellipse = "radius" in properties or "width" in properties
        return traits

    def _keep(self, traits: Traits, key: str, value: Any) -> None:
        for name, each in flattened(key, value):
            held: dict[str, Any] = traits.texts if isinstance(each, str) else traits.numbers
            if held.setdefault(name, each) != each:
                held[name := f"properties.{name}"] = each
            self.other_keys[name] = None

    def _take(self, traits: Traits, key: str, value: Any) -> bool:
        """False for a property that is not QuPath's, or has a value that QuPath's cannot have."""
        match key:
            # GDAL moves a feature's id here, and QuPath 0.2 keeps the type of object in that.
            case "id" if UUID.fullmatch(as_text(value)):
                traits.id = as_text(value)
            case "id" if as_text(value) in KINDS and as_text(value).endswith("Object"):
                traits.kind = traits.kind or KINDS[as_text(value)]
            case "objectType" | "object_type" if as_text(value) in KINDS:
                traits.kind = KINDS[as_text(value)]
            case "classification" | "classifica":  # a shapefile cuts names to ten letters
                self._take_class(traits, restored(value))
            case "measurements" | "measuremen":
                return _take_measurements(traits, restored(value))
            case "metadata" if isinstance(entries := restored(value) or {}, dict):
                traits.texts |= {k: as_text(v) for k, v in entries.items() if v is not None}
            case "name" if not isinstance(value, dict):
                traits.name = "" if value == "nan" else as_text(value)
            case "isLocked":
                traits.locked = as_flag(value)
            case "isMissing":
                traits.texts |= {MISSING_CORE_KEY: "true"} if as_flag(value) else {}
            case "color" | "colorRGB" if (rgb := as_rgb(value)) >= 0 or restored(value) is None:
                traits.color = rgb
            case "predicted" if isinstance(value, bool):  # as our `__geo_interface__` has it
                traits.texts |= MARK if value else {}
            case "histobridge" if isinstance(extras := restored(value) or {}, dict):
                texts = (as_text(extras.get(name)) for name in ObjectExtras.__struct_fields__)
                traits.extras = ObjectExtras(*texts)
            case _:
                return False
        return True

    def _take_class(self, traits: Traits, classification: Any) -> None:
        traits.class_name = name = sys.intern(class_name(classification))
        if not isinstance(classification, dict):
            return
        if name and name not in self.colors:
            rgb = as_rgb(classification.get("color") or classification.get("colorRGB"))
            if rgb >= 0:
                self.colors[name] = unpacked(rgb)
        if not classification.keys() <= _CLASS_MEMBERS:
            rest = {k: v for k, v in classification.items() if k not in _CLASS_MEMBERS}
            self._keep(traits, "classification", rest)


def class_name(classification: Any) -> str:
    if isinstance(classification, str):
        return classification
    if isinstance(classification, dict):
        own = class_name(classification.get("names") or classification.get("name"))
        parent = classification.get("parentClass")
        return ": ".join(filter(None, [class_name(parent), own])) if parent else own
    if isinstance(classification, list):
        return ": ".join(map(class_name, classification))
    return as_text(classification)


def _take_measurements(traits: Traits, values: Any) -> bool:
    if isinstance(values, list):
        if not all(isinstance(entry, dict) and "name" in entry for entry in values):
            return False
        values = {as_text(entry["name"]): entry.get("value") for entry in values}
    if not isinstance(values, dict):
        return values is None
    try:
        traits.numbers |= msgspec.convert(values, dict[str, float], strict=False)
    except msgspec.ValidationError:
        for name, value in values.items():
            try:
                traits.numbers[name] = float(as_text(restored(value)) or "nan")
            except ValueError:
                traits.texts[name] = as_text(value)
    return True
