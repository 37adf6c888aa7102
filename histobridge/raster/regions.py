"""Finding the regions and classes that flags name."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from histobridge.annotations import Annotations, class_key
from histobridge.errors import InputError
from histobridge.files import StrPath
from histobridge.formats import (
    ANNOTATION_SUFFIXES,
    annotation_file_for,
    read_annotations,
    unnamed_layer_class,
)
from histobridge.formats.classes import UNCLASSIFIED_LABEL
from histobridge.raster.labels import REGION_CLASS, has_class
from histobridge.slide_info import SlideInfo


def names_class(roi: StrPath | None) -> bool:
    is_text = isinstance(roi, str) and not roi.lower().endswith(ANNOTATION_SUFFIXES)
    return is_text and not os.path.isdir(str(roi))  # noqa: PTH112 (never raises on odd names)


def resolve_roi(
    roi: StrPath | None, companion: Path, slide: SlideInfo | None
) -> str | Annotations | None:
    """A class name as it is, or the regions in a file, or in a folder's file for `companion`."""
    if roi is None or names_class(roi):
        return None if roi is None else str(roi)
    path = Path(roi)
    if path.is_dir():
        found = annotation_file_for(companion, path)
        if found is None:
            raise InputError(
                path, f"it has no regions for {companion.name}", "Add a file of that stem"
            )
        path = found
    regions = read_annotations(path, slide=slide)
    regions = regions[regions.has_area]
    if not len(regions):
        raise InputError(path, "it holds no region with an area", "Draw one, or leave out --roi")
    is_region = has_class(regions, [REGION_CLASS])
    return regions[is_region] if is_region.any() else regions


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
