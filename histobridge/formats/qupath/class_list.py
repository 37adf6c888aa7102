"""The list from which a project's users pick a class."""

import json
from collections.abc import Mapping
from pathlib import Path

from histobridge.annotations import QUPATH_CLASSES, Color
from histobridge.classes import argb, class_key, class_parts, packed
from histobridge.formats.qupath.project import CLASSES_FILE, class_list
from histobridge.support.files import write_bytes


def offer_classes(folder: Path, colors: Mapping[str, Color]) -> None:
    """Add classes to the list. A new list also gets QuPath's defaults, after them."""
    listed = class_list(folder)
    wanted = {": ".join(class_parts(name)): color for name, color in colors.items()}
    if wanted and not listed:
        own = set(map(class_key, wanted))
        wanted |= {
            name: color for name, color in QUPATH_CLASSES.items() if class_key(name) not in own
        }
    present = {str(entry.get("name")) for entry in listed} | {""}  # to QuPath, case counts
    new = [
        {"name": name, "color": argb(packed(color))}
        for name, color in wanted.items()
        if name not in present
    ]
    if new:
        document = {"pathClasses": listed + new}
        write_bytes(folder / CLASSES_FILE, json.dumps(document, indent=2).encode())
