"""Where each side keeps its classes."""

import pytest
import shapely

from histobridge import Annotations, evaluate, write_annotations

BOXES = [shapely.box(0, 0, 10, 10), shapely.box(20, 0, 30, 10)]


@pytest.mark.parametrize("suffix", [".geojson", ".xml"])
def test_a_second_persons_classes_are_found_like_the_references(tmp_path, suffix):
    """C1"""
    named = Annotations.of(BOXES, names=["Tumor", "Stroma"])
    write_annotations(named, file := tmp_path / f"a{suffix}")
    model = Annotations.of(BOXES, classes=["Tumor", "Stroma"], names=["first", "second"])
    for predicted in (file, model):
        scores = evaluate(predicted, file, class_from="name").pooled.classes
        assert {name: each.f1 for name, each in scores.items()} == {"Tumor": 1, "Stroma": 1}
