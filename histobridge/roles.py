"""What an outline means: an object, a region, background, ignored, reviewed or predicted."""

from collections.abc import Iterable
from enum import IntEnum

import numpy as np

from histobridge.annotations import UNCLASSIFIED, Annotations
from histobridge.classes import Spellings, class_key, tidy_name
from histobridge.geometry import subtracted
from histobridge.support.arrays import Array

REGION_CLASS = "Region*"
REVIEWED_CLASS = "Reviewed"
IGNORE_CLASS = "Ignore*"
# A box that asks for a review is known by its class, and by its name if that class is changed.
SUGGESTED_CLASS, SUGGESTED_NAME = "Suggested*", "Review here: "
# A study keeps two more kinds of ignored area: what `ignore` named, and what a model outlined.
EXCLUDED_CLASS = "Excluded*"
PREDICTED_CLASS = "Predicted*"
# And it keeps what `background` named, which is known even where unannotated tissue is not.
BACKGROUND_CLASS = "Known background*"
# Beyond its regions, a review keeps what lies around its examples, and the deleted and the
# untouched predictions.
CORRECTED_CLASS, DELETED_CLASS, UNTOUCHED_CLASS = "Corrected*", "Deleted*", "Untouched*"
# The class of all objects when none has one.
ONLY_CLASS = "Object"


class Role(IntEnum):
    OBJECT = 0
    UNCLASSIFIED = 1
    IGNORED = 2
    """Its class ends in *, as in QuPath."""
    REGION = 3
    """A region of interest: all that is in it has been annotated."""
    REVIEWED = 4
    """A person has checked all the predictions in it."""
    LAYOUT = 5
    """A tissue microarray's core, one of QuPath's tiles, or a suggested box."""
    BACKGROUND = 6
    """It holds no object, but for the smaller ones that are drawn in it."""


_RESERVED = {
    UNCLASSIFIED: Role.UNCLASSIFIED,
    class_key(REGION_CLASS): Role.REGION,
    class_key(REVIEWED_CLASS): Role.REVIEWED,
    class_key(BACKGROUND_CLASS): Role.BACKGROUND,
    class_key(SUGGESTED_CLASS): Role.LAYOUT,
}


def role_of(class_name: str) -> Role:
    unreserved = Role.IGNORED if tidy_name(class_name).endswith("*") else Role.OBJECT
    return _RESERVED.get(class_key(class_name), unreserved)


def roles_of(annotations: Annotations, model_classes: Iterable[str] = ()) -> Array:
    """Each row's role. A model's own classes are objects, whatever they are called."""
    own = Spellings(model_classes)
    by_class = {n: Role.OBJECT if own.get(n) else role_of(n) for n in set(annotations.classes)}
    roles = np.array([by_class[name] for name in annotations.classes], np.int8)
    is_tile = (annotations.kinds == "tile") & (roles == Role.UNCLASSIFIED)
    roles[is_tile | ((annotations.kinds == "tma_core") & (roles != Role.REGION))] = Role.LAYOUT
    # ImageScope has no command for a region's class, so there a box is confirmed by its text.
    for row in np.flatnonzero(annotations.names != ""):
        name, role = annotations.names[row], by_class[annotations.classes[row]]
        if role == Role.LAYOUT and class_key(name) == class_key(REVIEWED_CLASS):
            roles[row] = Role.REVIEWED
        elif role != Role.REVIEWED and name.startswith(SUGGESTED_NAME):
            roles[row] = Role.LAYOUT
    return roles


def are_boxes(annotations: Annotations) -> Array:
    """Which rows were suggested for review, and have not been confirmed."""
    return (roles_of(annotations) == Role.LAYOUT) & (annotations.kinds == "annotation")


def ignoring(annotations: Annotations, unconfirmed: Array) -> Annotations:
    """Turn these rows into ignored areas: a prediction is neither truth nor background.

    They never cover what a person drew.
    """
    if not unconfirmed.any():
        return annotations
    drawn = annotations[~unconfirmed]
    objects = drawn.geometries[roles_of(drawn) <= Role.UNCLASSIFIED]
    areas = subtracted(annotations.geometries[unconfirmed], objects)
    planes = annotations.planes[unconfirmed]
    ignored = Annotations.of(areas, classes=PREDICTED_CLASS, planes=planes)
    return Annotations.concatenate([drawn, ignored[ignored.has_area]])
