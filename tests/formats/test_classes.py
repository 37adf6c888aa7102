import pytest
import shapely

from histobridge.annotations import Annotations
from histobridge.classes import rename_classes

OBJECTS = Annotations.of(
    [shapely.Point(0, 0)] * 4,
    classes=["Layer 1", "Tumor", "Stroma", ""],
    layers=["1", "2", "3", ""],
    colors={"Layer 1": (1, 1, 1), "Tumor": (2, 2, 2), "Stroma": (3, 3, 3), "Layer 4": (4, 4, 4)},
)


@pytest.mark.parametrize(
    ("renames", "classes", "declared"),
    [
        ({"1": "Fat", "4": "Ink"}, ["Fat", "Tumor", "Stroma", ""], "Fat,Tumor,Stroma,Ink"),
        ({" TUMOR": "Stroma"}, ["Layer 1", "Stroma", "Stroma", ""], "Layer 1,Stroma,Layer 4"),
        (
            {"Tumor": "Stroma", "3": "Tumor", "unclassified": "Rest"},
            ["Layer 1", "Stroma", "Tumor", "Rest"],
            "Layer 1,Stroma,Tumor,Layer 4",
        ),
    ],
)
def test_renaming_by_class_or_layer(renames, classes, declared):
    renamed = rename_classes(OBJECTS, renames)
    assert renamed.classes.tolist() == classes
    assert list(renamed.colors) == declared.split(",")
    assert renamed.colors[classes[0]] == (1, 1, 1)
