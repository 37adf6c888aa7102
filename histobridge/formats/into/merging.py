"""Deciding which predictions are new to a file."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.errors import OutputError
from histobridge.formats.text import sentences

# A new outline repeats earlier ones when they cover this much of it, or match it at this IoU.
_COVERED, _MATCHED = 0.5, 0.25


def marked(predictions: Annotations) -> Annotations:
    return replace(predictions, predicted=np.ones(len(predictions), bool))


def result_tag(predictions: Annotations) -> str:
    """A name for these results. A file that holds it has had them, deleted since or not."""
    outlines = shapely.to_wkb(predictions.geometries)
    pairs = zip(predictions.classes, outlines, strict=True)
    digests = sorted(hashlib.sha256(name.encode() + outline).digest() for name, outline in pairs)
    return "result-" + hashlib.sha256(b"".join(digests)).hexdigest()[:16]


def new_only(predictions: Annotations, existing: Annotations) -> tuple[Annotations, list[str]]:
    """Leave out what repeats an earlier prediction, which may have been edited or accepted."""
    ours, earlier = predictions.geometries, existing.geometries[existing.predicted]
    new, old = shapely.STRtree(earlier).query(ours, predicate="intersects")
    shared = shapely.area(shapely.intersection(ours[new], earlier[old]))
    areas = shapely.area(ours)
    repeats = np.bincount(new, shared, len(ours)) > _COVERED * areas
    repeats[new[shared >= _MATCHED * (areas[new] + shapely.area(earlier)[old] - shared)]] = True
    repeats |= np.isin(predictions.ids.astype(str), existing.ids[existing.ids != ""].astype(str))
    note = "Left out {} where earlier predictions lie. Delete those to make room for new ones."
    return predictions[~repeats], sentences({note: repeats.sum()})


def check_unchanged(path: Path, before: bytes | None) -> None:
    """Viewers take no lock, so look once more just before replacing their file."""
    if (path.read_bytes() if path.exists() else None) != before:
        raise OutputError(path, "another program saved it just now", "Close that, and run again")


def already_added(path: Path) -> list[str]:
    return [f"Left {path} as it is: it has had these predictions."]
