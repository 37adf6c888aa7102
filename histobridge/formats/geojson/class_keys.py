"""Finding the class among the properties that other programs write."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from histobridge.annotations import Annotations
from histobridge.classes import (
    UNCLASSIFIED_LABEL,
    class_key,
    hex_color,
    property_keys,
    property_values,
    unpacked,
)
from histobridge.errors import InputError
from histobridge.formats.geojson.values import as_rgb
from histobridge.support.arrays import Array
from histobridge.support.files import StrPath
from histobridge.support.text import counted

_CLASS = "class|classification|pathclass|objectclass|annotationclass|cellclass|predictedclass|cls"
_LABEL = "labels?|category|celltype|phenotype|terms?|tissuetype"
_NAMED = "(name|value|label|title|text|str)?"
# Keys without case and punctuation, the surest first. Words go before numbers.
_PATTERNS = (
    f"({_CLASS}|classes)s?{_NAMED}",
    f"({_LABEL}){_NAMED}",
    f"(type|annotationtype|regiontype|objecttype|group|tags?|tissue|structure|diagnosis){_NAMED}",
    f".*(class|classification|label|category|celltype){_NAMED}",
    "annotation|layer(name)?",
    f"({_CLASS}|{_LABEL}|type)(id|idx|index|code|number)",
)
# What programs also keep under such keys: the drawing tool, or the type of object.
_TOOLS = re.compile(
    "(multi)?(point|polygon|(poly)?line(string)?)|rect(angle)?|box|circle|ellipse|arrow|ruler|path"
    "|freehand|area|shape|feature|annotation|detection|roi"
)
# What every object of a file may be called, beside the key that has its class.
_GENERIC = re.compile(f"cell|nucle(us|i)|object|region|tile|{_TOOLS.pattern}")
_ABOUT_DRAWING = re.compile(
    r"(?i)(^|[^a-z])(uu|gu)?id$|date|time|creat|updat|modif|author|user|annotator|colou?r|stroke"
    r"|fill|descr|comment|note|histobridge|^_"
)
_NUMBER = re.compile(r"-?\d+")
_FRACTION = re.compile(r"-?\d*\.\d+(e[-+]\d+)?|.*\de-\d+")
_SERIAL = re.compile(r".*\d|[0-9a-f-]{12,}")
_MOST_CLASSES = 100
_MOST_OFFERS = 6


def with_found_classes(objects: Annotations, keys: Iterable[str]) -> Annotations:
    """Give objects without a class that of a known key, and say what else could be the class."""
    keys = list(keys)
    known = _known_columns(objects, keys)
    for key, values in list(known.items()):
        has_class, has_value = objects.classes != "", values != ""
        both = has_class & has_value
        # A key that says something else of the classified objects is not their class.
        agrees = all(class_key(a) == class_key(b) for a, b in _pairs(objects.classes, values, both))
        if agrees and (has_value & ~has_class).any():
            objects = _with_classes(objects, key, np.where(has_class, objects.classes, values))
            del known[key]
    return objects.with_notes(
        *_rivals(objects, known), *_offers(objects, keys), *_color_offer(objects)
    )


def check_one_class(objects: Annotations, source: StrPath) -> None:
    """Before objects with no class are taken for one kind: words may sort them into several."""
    classless = objects[objects.classes == ""]
    keys = (key for key in property_keys(classless) if key not in objects.measurements)
    columns = {key: property_values(classless, key) for key in keys}
    # People number the objects of one kind by their names.
    columns["name"] = np.array([n for n in classless.names if not _SERIAL.fullmatch(n)], object)
    for key, values in columns.items():
        words = {class_key(each) for each in values if each and not _TOOLS.fullmatch(each.lower())}
        if len(words) > 1 and _could_be_classes(values) and not _ABOUT_DRAWING.search(key):
            cause = f"its objects have no class, but differ in the property {_shown(key, values)}"
            one = f"`renames` {UNCLASSIFIED_LABEL}=NAME if they are of one class"
            raise InputError(source, cause, f'Pass `class_from="{key}"`, or {one}')


def with_color_classes(objects: Annotations) -> Annotations:
    """A class for each colour that objects have of their own."""
    own = objects.object_colors.tolist()
    names = {rgb: hex_color(unpacked(rgb)) for rgb in own if rgb >= 0}
    classes = [names.get(rgb, name) for rgb, name in zip(own, objects.classes, strict=True)]
    colors = {name: unpacked(rgb) for rgb, name in names.items()}
    return replace(objects, classes=np.array(classes, object), colors=objects.colors | colors)


def _known_columns(objects: Annotations, keys: list[str]) -> dict[str, Array]:
    found: list[tuple[bool, bool, int, int, str, Array]] = []
    for key in keys:
        plain = re.sub("[^a-z]", "", key.lower())
        rank = next((n for n, each in enumerate(_PATTERNS) if re.fullmatch(each, plain)), None)
        if rank is None:
            continue
        values = property_values(objects, key)
        distinct = set(values) - {""}
        if rank and all(_TOOLS.fullmatch(each.lower()) for each in distinct):
            continue
        are_numbers = all(map(_NUMBER.fullmatch, distinct))
        is_sure = plain.startswith("class") and plain.endswith(("class", "name", "id"))
        # Under a key such as n_class, a number is a count.
        if are_numbers and rank in (3, 4):
            continue
        if (is_sure and not any(map(_FRACTION.fullmatch, distinct))) or _could_be_classes(values):
            is_generic = len(distinct) == 1 and bool(_GENERIC.fullmatch(min(distinct).lower()))
            found.append((are_numbers, is_generic, rank, len(found), key, values))
    return {key: values for *_, key, values in sorted(found)}


def _could_be_classes(values: Array) -> bool:
    """False for measurements, and for what names each object, as an instance's label does."""
    given = values[values != ""]
    distinct = set(given)
    if not distinct or any(map(_FRACTION.fullmatch, distinct)):
        return False
    if len(distinct) == len(given) > 3 and all(map(_SERIAL.fullmatch, distinct)):
        return False
    return len(distinct) <= max(_MOST_CLASSES, len(given) // 20)


def _pairs(first: Array, second: Array, rows: Array) -> set[tuple[str, str]]:
    return set(zip(first[rows], second[rows], strict=True))


def _with_classes(objects: Annotations, key: str, classes: Array) -> Annotations:
    """The property goes, or it would contradict a class that is changed later."""
    colors = dict(objects.colors)
    color_keys = f"{key.rpartition('.')[0]}.color", "lineColor", "stroke", "fill"
    rows = {name: row for row, name in enumerate(classes) if name}
    for name, row in rows.items():
        entries = objects.metadata[row] or {}
        stated = [objects.object_colors[row], *(as_rgb(entries.get(each)) for each in color_keys)]
        if given := [int(rgb) for rgb in stated if rgb >= 0]:
            colors.setdefault(name, unpacked(given[0]))
    metadata = [
        {k: v for k, v in (entries or {}).items() if k != key} or None
        for entries in objects.metadata
    ]
    return replace(
        objects,
        classes=classes,
        colors=colors,
        metadata=np.array(metadata, object),
        measurements={k: v for k, v in objects.measurements.items() if k != key},
    ).with_notes(f"Took the classes from the property '{key}'.")


def _rivals(objects: Annotations, known: dict[str, Array]) -> list[str]:
    """Name the known keys that would split a class."""
    notes = []
    for key, values in known.items():
        pairs = _pairs(objects.classes, values, (objects.classes != "") & (values != ""))
        if len(pairs) > len({name for name, _ in pairs}):
            notes.append(
                f"Objects of one class differ in the property {_shown(key, values)}. "
                f'If that is the class, pass `class_from="{key}"`.'
            )
    return notes


def _offers(objects: Annotations, keys: list[str]) -> list[str]:
    """Name the properties of objects that have no class. One value may differ in the next file."""
    if not keys or not (classless := objects.classes == "").any():
        return []
    columns = {}
    for key in keys:
        numbers = objects.measurements.get(key)
        if numbers is None or not (np.modf(numbers[classless])[0] > 0).any():
            values = property_values(objects, key)[classless]
            is_class_key = any(re.fullmatch(each, key.lower()) for each in _PATTERNS[:2])
            if _could_be_classes(values) or (is_class_key and values.any()):
                columns[key] = values
    # Words before numbers, and what tells objects apart before what does not.
    order = sorted(columns, key=lambda key: bool(_ABOUT_DRAWING.search(key)))
    order.sort(key=lambda key: (len(set(columns[key])) < 2, key in objects.measurements))
    shown = [_shown(key, columns[key]) for key in order[:_MOST_OFFERS]]
    shown += [f"{len(order) - _MOST_OFFERS:,} more"] * (len(order) > _MOST_OFFERS)
    return [
        f"Found {counted(int(classless.sum()), 'object')} with no class, but with the properties "
        f'{", ".join(shown)}. If one is the class, name it, as in `class_from="{key}"`.'
        for key in order[:1]
    ]


def _color_offer(objects: Annotations) -> list[str]:
    """For a file in which nothing but colours tells objects apart."""
    colors = np.unique(objects.object_colors)
    if not 1 < len(colors) <= _MOST_CLASSES or objects.classes.any() or objects.names.any():
        return []
    return ['Found no classes, but several colours. To use those, pass `class_from="color"`.']


def _shown(key: str, values: Array) -> str:
    distinct = [value[:30] for value in dict.fromkeys(values) if value]
    return f"'{key}' ({', '.join(distinct[:3] + ['...'] * (len(distinct) > 3))})"
