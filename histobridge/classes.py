"""Class names: when two are the same, and how they are renamed and coloured."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np

from histobridge.annotations import UNCLASSIFIED, Annotations, Color
from histobridge.errors import InputError, UsageError
from histobridge.support.arrays import Array
from histobridge.support.files import StrPath
from histobridge.support.text import sentences

CLASS_SOURCES = ("auto", "layer", "attribute", "text", "name", "id", "color")
UNCLASSIFIED_LABEL = "Unclassified"


def unnamed_layer_class(layer_id: str | int) -> str:
    """The class of the objects in a layer that has no name."""
    return f"Layer {layer_id}"


def tidy_name(name: str) -> str:
    """One line with single spaces: QuPath refuses a class with a tab or a line break."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def class_parts(name: str) -> list[str]:
    """A derived class's names from the most general, as in 'Tumor: Positive'."""
    return list(filter(None, map(tidy_name, name.split(":"))))


def argb(rgb: int) -> int:
    """An opaque colour as Java's signed integer."""
    return rgb - (1 << 24)


def packed(color: Color) -> int:
    return int(color[0]) << 16 | int(color[1]) << 8 | int(color[2])


def hex_color(color: Color) -> str:
    return f"#{packed(color):06X}"


def unpacked(rgb: int) -> Color:
    return rgb >> 16 & 255, rgb >> 8 & 255, rgb & 255


def merge_spellings(annotations: Annotations) -> Annotations:
    """Give names that differ only in case or spacing the spelling that comes first."""
    first: dict[str, str] = {}
    spelling = {
        name: first.setdefault(class_key(name), tidy_name(name)) for name in annotations.class_names
    }
    if all(old == new for old, new in spelling.items()):
        return annotations
    colors: dict[str, Color] = {}
    for name, color in annotations.colors.items():
        if spelling.get(name):
            colors.setdefault(spelling[name], color)
    classes = np.array([spelling.get(name, name) for name in annotations.classes], object)
    return replace(annotations, classes=classes, colors=colors).with_notes(
        *(
            f"Read the class '{tidy_name(old)}' as '{new}'."
            for old, new in spelling.items()
            if tidy_name(old) != new
        )
    )


def rename_classes(annotations: Annotations, renames: Mapping[str, str]) -> Annotations:
    """Rename or merge classes. Each key is a class in any spelling, a layer Id or 'Unclassified'.

    A new name takes the place and the colour of the first class that it replaces.
    """
    if not renames:
        return annotations
    by_class = {class_key(unnamed_layer_class(old)): new for old, new in renames.items()}
    by_class |= {class_key(old): new for old, new in renames.items()}

    def renamed(name: str, layer: str) -> str:
        return by_class.get(class_key(name or UNCLASSIFIED_LABEL), renames.get(layer, name))

    sources = list(zip(annotations.classes, annotations.layers, strict=True))
    target = {source: renamed(*source) for source in dict.fromkeys(sources)}
    colors: dict[str, Color] = {}
    for name, color in annotations.colors.items():
        heirs = [new for (old, _), new in target.items() if old == name] or [renamed(name, "")]
        for heir in heirs:
            colors.setdefault(heir, color)
    colors.pop(UNCLASSIFIED, None)
    classes = np.array([target[source] for source in sources], object)
    merged = merge_spellings(replace(annotations, classes=classes, colors=colors))
    return replace(merged, notes=annotations.notes)


def unmatched_renames(annotations: Annotations, keys: Iterable[str]) -> list[str]:
    """The keys for which `rename_classes` finds nothing."""
    names = {
        *annotations.class_names,
        *(name or UNCLASSIFIED_LABEL for name in annotations.classes),
    }
    present, layers = set(map(class_key, names)), set(annotations.layers)
    return [
        key
        for key in keys
        if key not in layers and not present & {class_key(key), class_key(unnamed_layer_class(key))}
    ]


def check_class_source(class_from: str) -> None:
    if not (isinstance(class_from, str) and class_from.strip()):
        raise UsageError(f"`class_from` takes {', '.join(CLASS_SOURCES)} or a property's key.")


class UnknownProperty(InputError, UsageError):
    """A wrong call if it is about the only file, and one file's failure among many."""


def classified(
    annotations: Annotations, class_from: str, source: StrPath = "the objects"
) -> Annotations:
    """Take classes from names or a property if asked to, or say that names are there to be taken.

    `source` is named in errors.
    """
    is_property = class_from not in CLASS_SOURCES or (
        class_from not in ("auto", "name") and class_from in property_keys(annotations)
    )
    if is_property:
        return merge_spellings(_classified_by(annotations, class_from, source))
    named = annotations.names != ""
    if class_from in ("name", "text"):
        classes = np.where(named, annotations.names, annotations.classes)
        return merge_spellings(replace(annotations, classes=classes))
    classless = sum(
        name in ("", unnamed_layer_class(layer))
        for name, layer in zip(annotations.classes[named], annotations.layers[named], strict=True)
    )
    offer = 'Found {} with a name but no class. To use names as classes, pass `class_from="name"`.'
    offers = sentences({offer: classless}) if class_from == "auto" else []
    return merge_spellings(annotations).with_notes(*offers)


def _classified_by(annotations: Annotations, wanted: str, source: StrPath) -> Annotations:
    keys = property_keys(annotations)
    inner = re.sub(r"^(properties\.)?(metadata\.|measurements\.)?", "", wanted)
    spellings = wanted, inner, f"{inner}.name", f"{inner}.value", f"ANNOTATION_{inner}"
    by_spelling = {class_key(key): key for key in keys}
    found = filter(None, (by_spelling.get(class_key(each)) for each in spellings))
    key = wanted if wanted in keys else next(found, None)
    if key is None:
        if inner in ("classification", "classification.name") or not len(annotations):
            return annotations
        listed = ", ".join([f"'{each}'" for each in keys[:30]] + ["..."] * (len(keys) > 30))
        cause = f"no object has the property '{wanted}', which `class_from` names"
        fix = f"Choose from {', '.join(CLASS_SOURCES)}" + f", or its keys: {listed}" * bool(keys)
        raise UnknownProperty(source, cause, fix)
    values = property_values(annotations, key)
    classes = np.where(values != "", values, annotations.classes)
    # A class that has lost all its objects must not stay declared.
    gone = set(annotations.classes) - set(classes)
    colors = {name: color for name, color in annotations.colors.items() if name not in gone}
    lacking = {f"Left the class of {{}} without '{key}' as it was.": (values == "").sum()}
    return replace(annotations, classes=classes, colors=colors).with_notes(*sentences(lacking))


def property_keys(annotations: Annotations) -> list[str]:
    """The keys of the objects' metadata, and the names of their measurements."""
    keys = chain.from_iterable(filter(None, annotations.metadata))
    return list(dict.fromkeys([*dict.fromkeys(keys), *annotations.measurements]))


def property_values(annotations: Annotations, key: str) -> Array:
    """Each object's metadata or measurement of that name, spelled as a class, or ''."""
    texts = [entries.get(key, "") if entries else "" for entries in annotations.metadata]
    spelled = {text: _joined_list(text).strip() for text in set(texts)}
    values = np.array([spelled[text] for text in texts], object)
    if (numbers := annotations.measurements.get(key)) is not None:
        rows = ~np.isnan(numbers) & (values == "")
        values[rows] = [repr(number).removesuffix(".0") for number in numbers[rows].tolist()]
    return values


def _joined_list(text: str) -> str:
    """Several labels, kept as a list in JSON, make a derived class."""
    if text.startswith("["):
        with suppress(ValueError, RecursionError):
            items = json.loads(text)
            return ": ".join(str(i.get("name", i) if isinstance(i, dict) else i) for i in items)
    return text


def class_key(name: str) -> str:
    """What two spellings of one class share: they may differ in letter case and spacing."""
    return "".join(":".join(class_parts(name)).casefold().split())


class Spellings:
    """The spelling of each class: the first that was seen."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._by_key: dict[str, str] = {}
        for name in names:
            self.add(name)

    def add(self, name: str) -> str:
        return self._by_key.setdefault(class_key(name), name)

    def get(self, name: str) -> str | None:
        """The known class that `name` spells."""
        return self._by_key.get(class_key(name))

    def chosen(self, names: Iterable[str], keyword: str) -> list[str]:
        """The known classes that a user named. Any other is a typing error."""
        if unknown := [name for name in names if self.get(name) is None]:
            known = ", ".join(self._by_key.values())
            raise UsageError(f"`{keyword}` names '{unknown[0]}', which is not one of {known}.")
        return [self.add(name) for name in names]

    def applied(self, annotations: Annotations) -> Annotations:
        """Respell the known classes, and learn the others."""
        spelled = {name: self.add(name) for name in annotations.class_names}
        return rename_classes(annotations, {a: b for a, b in spelled.items() if a != b})


def has_class(annotations: Annotations, names: Iterable[str]) -> Array:
    """Which objects have one of these classes, in any spelling, or lie in a layer of that Id."""
    keys = {class_key(name) for name in names}
    wanted = {name for name in set(annotations.classes) if class_key(name) in keys}
    layers = keys - {class_key(name) for name in wanted}
    found = np.zeros(len(annotations), bool)
    for column, values in ((annotations.classes, wanted), (annotations.layers, layers)):
        for value in values & set(column):
            found |= column == value
    return found


def check_classes(path: StrPath, sets: Sequence[Annotations], named: Mapping[str, object]) -> None:
    """Refuse a flag that names a class which no set has: a typing error must not pass."""
    names = list(dict.fromkeys(name for each in sets for name in each.class_names))
    known = {class_key(name) for name in (*names, UNCLASSIFIED_LABEL)}
    known |= {layer for each in sets for layer in set(each.layers)}
    for flag, value in named.items():
        for name in (
            [value] if isinstance(value, str) else value if isinstance(value, list | tuple) else ()
        ):
            if not {class_key(name), class_key(unnamed_layer_class(name))} & known:
                listed = ", ".join(f"'{each}'" for each in names[:12]) or "it has none"
                cause = f"there is no class '{name}' for {flag}"
                raise InputError(path, cause, f"Choose from its classes: {listed}")
