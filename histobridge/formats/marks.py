"""The mark that tells a prediction from a person's annotation, and our other marks in files.

QuPath clears an object's measurements when it is reshaped, and 0.4 leaves metadata out of
GeoJSON, but the id always stays. So a prediction has both a metadata entry and an id with a
fixed beginning. The rest of the id is a hash of its class and outline.
"""

import hashlib
import re
from dataclasses import replace
from functools import lru_cache

import numpy as np
import shapely
from numpy.typing import NDArray

from histobridge.annotations import Annotations

MARK_KEY = "histobridge"
PREDICTED = "predicted"
MARK = {MARK_KEY: PREDICTED}
REVIEW_KEY = "histobridge review"
MISSING_CORE_KEY = "Missing core"
DESCRIPTION_KEY = "ANNOTATION_DESCRIPTION"
# QuPath has no layers, so each object carries what its ImageScope layer said.
LAYER_DESCRIPTION_KEY = "Layer description"
LAYER_ATTRIBUTE_PREFIX = "Layer attribute: "
PREDICTED_ID_PREFIX = "b21d6e00"

# ImageScope has no metadata, so ours is an attribute whose value is this prefix and then words.
TAG_PREFIX = f"{MARK_KEY}:"
UNCLASSIFIED_TAG = "unclassified"
LINE_TAG = "line"
PART_TAG = "part-of-"
"""Followed by a code that the regions of one object share."""

_ROWS_PER_BATCH = 2000
UUID = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")


def with_ids(annotations: Annotations) -> Annotations:
    """Give every prediction and every parent a unique id that agrees with `predicted`."""
    ids = annotations.ids.copy()
    parents = set(annotations.parents.tolist())
    taken: set[str] = set()
    if not (annotations.predicted.any() or any(ids) or parents - {-1}):
        return annotations

    @lru_cache(maxsize=1)
    def outlines(batch: int) -> NDArray[np.object_]:
        return shapely.to_wkb(annotations.geometries[batch * _ROWS_PER_BATCH :][:_ROWS_PER_BATCH])

    for row, (given, predicted) in enumerate(zip(ids, annotations.predicted.tolist(), strict=True)):
        if given in taken:
            usable = False
        elif predicted:
            usable = bool(UUID.fullmatch(given))
        else:
            usable = not given.startswith(PREDICTED_ID_PREFIX) if given else row not in parents
        if not usable:
            batch, place = divmod(row, _ROWS_PER_BATCH)
            content = annotations.classes[row].encode() + outlines(batch)[place]
            ids[row] = _id_from(content, predicted)
            if ids[row] in taken:
                ids[row] = _id_from(content + str(row).encode(), predicted)
        if ids[row]:
            taken.add(ids[row])
    return replace(annotations, ids=ids)


def _id_from(content: bytes, predicted: bool) -> str:
    digits = hashlib.sha256(content).hexdigest()
    start = PREDICTED_ID_PREFIX if predicted else digits[:8]
    return f"{start}-{digits[8:12]}-8{digits[13:16]}-8{digits[17:20]}-{digits[20:32]}"


def review_verdicts(annotations: Annotations) -> NDArray[np.object_]:
    """What a reviewer did to each object, or '' for one that no review has seen."""
    return np.array(
        [(entries or {}).get(REVIEW_KEY, "") for entries in annotations.metadata], object
    )


def stored_metadata(annotations: Annotations) -> NDArray[np.object_]:
    """Each object's metadata as QuPath should hold it: with the mark, and an arrow's head."""
    metadata = annotations.metadata.copy()
    for row in np.flatnonzero(annotations.shapes == "arrow"):
        metadata[row] = {"arrowhead": "<", **(metadata[row] or {})}
    for row in np.flatnonzero(annotations.predicted):
        metadata[row] = {**metadata[row], **MARK} if metadata[row] else MARK
    return metadata


def from_stored_metadata(annotations: Annotations) -> Annotations:
    """The inverse of `stored_metadata`, which also knows a prediction by its id."""
    predicted = np.array([text.startswith(PREDICTED_ID_PREFIX) for text in annotations.ids], bool)
    metadata, shapes = annotations.metadata.copy(), annotations.shapes.copy()
    for row in np.flatnonzero(metadata.astype(bool)):
        entries = dict(metadata[row])
        predicted[row] |= entries.pop(MARK_KEY, None) == PREDICTED
        if "arrowhead" in entries:
            shapes[row] = "arrow"
            if entries["arrowhead"] == "<":
                del entries["arrowhead"]
        metadata[row] = entries or None
    metadata[~metadata.astype(bool)] = None
    return replace(annotations, predicted=predicted, metadata=metadata, shapes=shapes)


def tag_value(words: list[str]) -> str:
    return " ".join([TAG_PREFIX, *words])
