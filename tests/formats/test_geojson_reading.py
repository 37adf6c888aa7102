import json

import pytest
import shapely

from histobridge.formats import read_annotations

SQUARE = {"type": "Polygon", "coordinates": [[[0, 0], [4, 0], [4, 4], [0, 4], [0, 0]]]}


@pytest.fixture
def read(tmp_path):
    def from_json(content):
        (tmp_path / "a.geojson").write_text(json.dumps(content))
        return read_annotations(tmp_path / "a.geojson")

    return from_json


def feature(geometry=SQUARE, **properties):
    return {"type": "Feature", "geometry": geometry, "properties": properties}


@pytest.mark.parametrize(
    "content",
    [
        feature(),
        [feature()],
        {"type": "FeatureCollection", "features": [feature()]},
        SQUARE,
        [SQUARE],
    ],
)
def test_every_container_loads_and_no_class_is_unclassified(read, content):
    found = read(content)
    assert (found.classes.tolist(), found.geometries[0].area) == ([""], 16)


@pytest.mark.parametrize(
    "classification",
    [
        "A: B",
        {"names": ["A", "B"], "color": [1, 2, 3]},
        {"name": "B", "colorRGB": -1, "parentClass": {"name": "A"}},
    ],
)
def test_name_and_derived_class_are_kept_apart(read, classification):
    found = read(feature(name="mine", classification=classification))
    assert (found.names[0], found.classes[0]) == ("mine", "A: B")


def test_names_are_offered_as_classes(data):
    path = data / "formats/qupath-geojson/v05_names_only.geojson"
    assert 'class_from="name"' in read_annotations(path).notes[0]
    found = read_annotations(path, class_from="name")
    assert all(found.names) and found.classes.tolist() == found.names.tolist()


def test_bare_nan_is_a_number_but_not_inside_a_name(read):
    found = read(feature(name='NaN "NaN', measurements={"a": float("nan"), "b": -float("inf")}))
    assert (found.names[0], found.measurements["b"][0]) == ('NaN "NaN', -float("inf"))


def test_nested_objects_know_their_parent(read):
    inner = feature(objectType="detection")
    root = feature(None, objectType="root", childObjects=[feature(childObjects=[inner, inner])])
    assert read(root).parents.tolist() == [-1, 0, 0]


def test_odd_geometries_are_mended_or_counted(read):
    line = {"type": "LineString", "coordinates": [[0, 0], [9, 9]]}
    found = read(
        [
            feature({"type": "Polygon", "coordinates": [[[0, 0, 7], [4, 0, 7], [4, 4, 7]]]}),
            feature({"type": "MultiPolygon", "coordinates": [SQUARE["coordinates"]] * 2}),
            feature({"type": "GeometryCollection", "geometries": [line, SQUARE]}),
            feature({"type": "Polygon", "coordinates": []}),
            feature(None),
        ]
    )
    assert shapely.area(found.geometries).tolist() == [8, 16, 16]
    assert "Skipped 2 objects with no coordinates." in found.notes


def test_xml_and_its_qupath_twin_agree(data):
    xml = read_annotations(data / "formats/aperio/type1_freehand_b.xml")
    twin = read_annotations(data / "formats/qupath-geojson/pair_type1_freehand_b.json")
    expected = sorted(shapely.area(twin.geometries))
    assert sorted(shapely.area(xml.geometries)) == pytest.approx(expected, rel=6e-3)
