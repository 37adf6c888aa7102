"""GeoJSON and JSON as other programs write them. The files are synthetic, in those layouts."""

import json
import math
import zipfile

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import histobridge
from histobridge.annotations import Annotations
from histobridge.errors import InputError
from histobridge.formats import read_annotations
from histobridge.formats.table import SUFFIXES, annotation_files

PREDICTED_ID = "b21d6e00-0000-8000-8000-000000000001"


def feature(properties, x=0, **members):
    geometry = shapely.geometry.mapping(shapely.box(x, 0, x + 4, 4))
    return {"type": "Feature", "geometry": geometry, "properties": properties, **members}


def saved(folder, *properties):
    features = [feature(each, 10 * row) for row, each in enumerate(properties)]
    path = folder / "a.geojson"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


@pytest.fixture
def read(tmp_path):
    return lambda *properties, **options: read_annotations(saved(tmp_path, *properties), **options)


@pytest.mark.parametrize(
    "layout",
    [
        '{"class_name": "%s"}',
        '{"Class": "%s", "class_id": 7}',
        '{"className": "%s"}',
        '{"label": "%s", "shape_type": "polygon"}',
        '{"type": "%s", "prob": 0.9}',
        '{"cell_type": "%s", "label": 4}',
        '{"category": {"id": 3, "name": "%s"}}',
        '{"label": {"value": "%s"}, "type": "polyline", "group": "default"}',
        '{"group": "%s", "type": "rectangle"}',
        '{"terms": [{"id": 12, "name": "%s"}]}',
        '{"labels": ["%s"]}',
        '{"user": {"predicted_label": "%s"}, "n_class": 2}',
        '{"classification": {"label": "%s"}}',
        """{"label": "{'name': '%s'}"}""",
        '{"type": "annotation", "classification": null, "path_class_name": "%s"}',
    ],
)
def test_the_class_is_found_under_other_keys(read, layout):
    """C1"""
    found = read(*(json.loads(layout % name) for name in ("Tumor", "Stroma", "Tumor")))
    assert found.classes.tolist() == ["Tumor", "Stroma", "Tumor"]
    assert len(found.notes) == 1 and set(found.kinds) == {"annotation"}


def test_numbers_are_classes_unless_each_object_has_its_own(read):
    assert read(*({"type": n} for n in (1.0, 2.0, 1.0))).classes.tolist() == ["1", "2", "1"]
    assert read(*({"class_id": n} for n in range(5))).class_names == list("01234")
    instances = read(*({"label": n} for n in range(5)))
    assert instances.class_names == [] and 'class_from="label"' in instances.notes[0]


def test_type_is_the_type_of_object_only_if_it_is_nothing_else(read):
    assert read({"type": "cell"}, {"type": "tile"}).kinds.tolist() == ["cell", "tile"]
    found = read({"type": "cell"}, {"type": "vessel"})
    assert (found.class_names, set(found.kinds)) == (["cell", "vessel"], {"annotation"})


def test_a_second_key_fills_in_only_where_it_agrees_with_the_first(read):
    assert read({"classification": "A"}, {"class": "B"}).classes.tolist() == ["A", "B"]
    found = read({"classification": "A", "group": "first reading"}, {"group": "first reading"})
    assert found.classes.tolist() == ["A", ""]


def test_classes_never_merge_without_a_word(read):
    """C1"""
    (note,) = read({"area": 1.5, "zone": "Tumor"}, {"area": 2.5, "zone": "Stroma"}).notes
    assert "'zone' (Tumor, Stroma)" in note and "area" not in note
    assert "'zone' (Tumor)" in read({"zone": "Tumor"}).notes[0]
    found = read(*({"class": "Lymphocyte", "cell_type": name} for name in "BT"))
    assert 'class_from="cell_type"' in found.notes[-1]


@pytest.mark.parametrize("word", ["Cell", "annotation", "nuclei"])
def test_a_word_for_any_object_gives_way_to_the_class(read, word):
    """C1"""
    found = read(*({"class": word, "cell_type": name} for name in "BT"))
    assert found.classes.tolist() == ["B", "T"] and found.metadata[0] == {"class": word}
    assert read({"class": word, "cell_type": "B"}).classes[0] == "B"
    assert read({"class": word}).classes[0] == word


def test_a_collection_for_each_class_keeps_them_apart(tmp_path):
    """C1"""
    own = feature({"classification": {"name": "Necrosis"}}, 20)
    collections = [
        {"type": "FeatureCollection", "name": "Tumor", "features": [feature({})]},
        {
            "type": "FeatureCollection",
            "properties": {"name": "Stroma"},
            "features": [feature({}, 9)],
        },
    ]
    (path := tmp_path / "a.json").write_text(json.dumps(collections))
    assert read_annotations(path).classes.tolist() == ["Tumor", "Stroma"]
    path.write_text(json.dumps([each | {"features": [own]} for each in collections]))
    assert read_annotations(path).classes.tolist() == ["Necrosis"] * 2


def test_tumor_and_stroma_without_colours_can_be_told_apart(read):
    """C1"""
    found = read({"cls": "Tumor"}, {"cls": "stroma"})
    assert list(map(found.color_of, found.classes)) == [(200, 0, 0), (150, 200, 150)]


@pytest.mark.parametrize("suffix", [each for each in SUFFIXES if each not in (".gz", ".zip")])
def test_what_a_folder_may_hold_a_zip_may_hold_too(tmp_path, suffix):
    """C4"""
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(f"a{suffix}", json.dumps(feature({"label": "A"})))
    assert read_annotations(tmp_path / "a.zip").classes.tolist() == ["A"]


def test_lines_of_json_are_found_if_they_are_features(tmp_path):
    (tmp_path / "a.jsonl").write_text(f"{json.dumps(feature({}))}\n" * 2)
    (tmp_path / "log.jsonl").write_text('{"loss": 1}\n' * 2)
    assert annotation_files(tmp_path) == [tmp_path / "a.jsonl"]


@pytest.mark.parametrize(
    "key", ["user.grade", "User.Grade", "properties.user.grade", "score", "id"]
)
def test_class_from_takes_any_key(read, key):
    """C1"""
    rows = [{"classification": "A", "user": {"grade": str(n)}, "score": n, "id": n} for n in (3, 4)]
    assert read(*rows, class_from=key).class_names == ["3", "4"]


def test_an_object_without_the_key_keeps_its_class(read):
    found = read({"zone": ["A", "B"]}, {"classification": "C"}, class_from="zone")
    assert found.classes.tolist() == ["A: B", "C"] and "1 object without 'zone'" in found.notes[0]


def test_a_key_that_no_object_has_is_refused_with_those_that_exist(cli, tmp_path):
    """C1"""
    path = saved(tmp_path, {"zone": "A", "score": 1})
    done = cli("convert", path, tmp_path / "out.xml", "--class-from", "zoen")
    assert done.status and all(word in done.err for word in ("a.geojson", "'zone', 'score'"))
    assert not (tmp_path / "out.xml").exists()


def test_colours_come_with_found_classes_or_are_the_classes(read):
    rows = {"label": "A", "lineColor": "rgb(1, 2, 3)"}, {"label": "B", "color": "#FF0000"}
    assert read(*rows).colors == {"A": (1, 2, 3), "B": (255, 0, 0)}
    assert read(*rows, class_from="color").classes.tolist() == ["", "#FF0000"]
    assert 'class_from="color"' in read({"color": [9, 0, 0]}, {"color": [0, 9, 0]}).notes[0]


@pytest.mark.parametrize("suffix", [".geojson", ".xml"])
def test_other_properties_are_kept_and_written_again(read, through, suffix):
    """C1"""
    properties = {"class_name": "A", "prob": 0.25, "by": "Zoë <&>", "ok": True, "box": [1, 2]}
    properties |= {"cell": 2**60, "case": "007", "stain": {"dab": 2, "kind": "ER"}, "color": "red"}
    found = through(read(properties), suffix)
    assert {name: column[0] for name, column in found.measurements.items()} == {
        "prob": 0.25,
        "stain.dab": 2,
    }
    texts = {"by": "Zoë <&>", "ok": "true", "box": "[1,2]", "cell": str(2**60), "case": "007"}
    assert found.metadata[0] == texts | {"stain.kind": "ER", "color": "red"}


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("[]{}()'\":,01.-an#\\ "),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(st.sampled_from(["name", "color", "x"]), inner)
    ),
    max_leaves=6,
)
KEYS = "classification objectType type name color colorRGB isLocked isMissing measurements metadata"
KEYS += " children childObjects histobridge id label class classification.name metadata.a"


@given(
    st.lists(st.dictionaries(st.sampled_from(KEYS.split()), JSON_VALUES), min_size=1, max_size=3)
)
def test_no_value_of_a_property_makes_a_file_damaged(tmp_path_factory, rows):
    """C2"""
    folder = tmp_path_factory.mktemp("any")
    found = read_annotations(saved(folder, *rows))
    histobridge.write_annotations(found, folder / "b.xml")
    assert len(found) == len(rows) == len(read_annotations(folder / "b.xml"))


@pytest.mark.parametrize(
    ("on", "off"), [(1.0, None), (1, 0.0), ("TRUE", "FALSE"), ("1.0", "nan"), ([True], math.nan)]
)
def test_flags_of_any_type(read, on, off):
    """C2"""
    assert read({"isLocked": on}, {"isLocked": off}).locked.tolist() == [True, False]


@pytest.mark.parametrize(
    "properties",
    [
        {"classification": "{'name': 'A: B', 'color': [200, 0, 0]}"},
        {"classification": '{ "names": [ "A", "B" ], "color": [ 200, 0, 0 ] }'},
        {"classification": "{'names': array(['A', 'B'], dtype=object), 'color': (200, 0, 0)}"},
        {"classification": "{'name': 'A: B', 'names': None, 'colorRGB': np.float64(-3670016.0)}"},
        {"classification": {"name": ["A: B"], "color": [200.0, 0.0, 0.0]}},
        {"classification_names": "['A' 'B']", "classification_color": "[200   0   0]"},
        {"classification_names": "(2:A,B)", "classification_color": "(3:200,0,0)"},
        {
            "classification.name": "B",
            "classification.colorRGB": -3670016.0,
            "classification.parentClass.name": "A",
        },
        {"classifica": '{"name": "A: B", "color": [200, 0, 0]}'},
    ],
)
def test_a_class_that_went_through_a_table(read, properties):
    """C2"""
    found = read(
        properties, *(dict.fromkeys(properties, gap) for gap in (None, math.nan, "nan", "None"))
    )
    assert found.classes.tolist() == ["A: B", "", "", "", ""]
    assert (found.colors, found.notes, any(found.metadata)) == ({"A: B": (200, 0, 0)}, (), False)


@pytest.mark.parametrize(
    "properties",
    [
        {"measurements": "{'a': 1.5, 'b': nan}", "metadata": '{"k": "v"}'},
        {"measurements": '[{"name": "a", "value": "1.5"}]', "metadata.k": "v"},
        {"measurements.a": 1.5, "measurements.b": None, "metadata_k": "v"},
        {"measurements": {"a": 1.5, "k": "v"}},
    ],
)
def test_measurements_and_metadata_that_went_through_a_table(read, properties):
    """C2"""
    found = read(properties)
    assert (found.measurements["a"].tolist(), found.metadata[0]) == ([1.5], {"k": "v"})


def test_a_prediction_stays_one_through_a_table(read, tmp_path):
    assert read({"id": PREDICTED_ID}, {"id": 5}).predicted.tolist() == [True, False]
    objects = Annotations.of([shapely.Point(1, 1)] * 2, classes=["A", "B"], predicted=[True, False])
    (tmp_path / "b.json").write_text(json.dumps(objects.__geo_interface__))
    found = read_annotations(tmp_path / "b.json")
    assert (found.classes.tolist(), found.predicted.tolist()) == (["A", "B"], [True, False])


def test_text_is_never_run(read, tmp_path):
    text = f"[open({str(tmp_path / 'made')!r}, 'w')]"
    assert read({"note": text}).metadata[0] == {"note": text}
    assert not (tmp_path / "made").exists()


A, B = feature({"classification": "A"}), feature({"classification": "B"}, 10)


@pytest.mark.parametrize(
    "text",
    [
        f"{json.dumps(A)}\r\n{json.dumps(B)}\r\n",
        f"\x1e{json.dumps(A, indent=1)}\n\x1e{json.dumps(B)}\n",
        json.dumps([{"type": "FeatureCollection", "features": [each]} for each in (A, B)]),
        json.dumps([feature([], label="A"), feature(None, 10, label="B", bbox=[0, 0, 1, 1])]),
        json.dumps([{"geometry": e["geometry"], "properties": e["properties"]} for e in (A, B)]),
        json.dumps([A, B, {"type": "Feature", "geometry": {}, "properties": {}}]),
    ],
)
def test_other_containers(tmp_path, text):
    (tmp_path / "a").write_text(text)
    found = read_annotations(tmp_path / "a")
    assert (found.classes.tolist(), shapely.area(found.geometries).tolist()) == (
        ["A", "B"],
        [16, 16],
    )


def test_the_box_of_a_round_shape_is_read_as_that_shape(read):
    found = read({"type": "circle", "radius": 2}, {"type": "rectangle", "width": 4})
    assert shapely.area(found.geometries) == pytest.approx([math.pi * 4, 16], rel=1e-3)


def test_a_huge_first_outline_does_not_hide_geojson(tmp_path):
    geometry = shapely.geometry.mapping(shapely.Point(0, 0).buffer(9, quad_segs=2000))
    (tmp_path / "a.json").write_text(json.dumps([A | {"geometry": geometry}], sort_keys=True))
    assert annotation_files(tmp_path) == [tmp_path / "a.json"]


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        ([{"index": 0, "coordinates": [[1, 2]], "label": {"name": "A"}}], "WholeSlideData"),
        ({"images": [{"file_name": "a.png"}], "annotations": [], "type": 1}, "COCO"),
        ([{"image_id": 1, "category_id": 2, "score": math.nan}], "COCO"),
        ({"shapes": [{"label": "A", "points": [[1, 2]]}]}, "LabelMe"),
        ({"a.png1": {"regions": [{"shape_attributes": {}}]}}, "VIA"),
        ([{"annotation": {"elements": [{"type": "polyline"}]}}], "Digital Slide Archive"),
        ([{"type": "point", "lineColor": "red"}], "Digital Slide Archive"),
        ({"nuc": {"1": {"centroid": [1, 2], "contour": []}}}, "HoVer-Net"),
        ({"features": [{"attributes": {}, "geometry": {"rings": []}}]}, "Esri"),
        ({"type": "Topology", "objects": {"a": {"type": "Polygon", "arcs": []}}}, "TopoJSON"),
        ({"features": ["area"], "epochs": 3}, "settings .with features, epochs"),
        ({"features": {"a": 1}}, "settings"),
        ([[1, 2], [3, 4]], "a list"),
    ],
)
def test_other_json_is_named_for_what_it_is(tmp_path, content, kind):
    """C7"""
    (tmp_path / "a.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=f"this is .*{kind}.*, not GeoJSON"):
        read_annotations(tmp_path / "a.json")


@pytest.mark.parametrize("text", [json.dumps([A, B])[:-20], json.dumps([A, {"x": 1}]), '{"ty'])
def test_damaged_geojson_is_still_called_damaged(tmp_path, text):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(InputError, match="damaged"):
        read_annotations(tmp_path / "a.json")


def test_outlines_made_in_batches_keep_their_rows(through):
    rings = [shapely.Point(30 * n, 9).buffer(9, quad_segs=1 + n % 4) for n in range(700)]
    drawn = [each - each.buffer(-3) if n % 7 == 0 else each for n, each in enumerate(rings)]
    found = through(Annotations.of(drawn), ".geojson")
    np.testing.assert_allclose(shapely.bounds(found.geometries), shapely.bounds(drawn), atol=0.01)
    np.testing.assert_allclose(shapely.area(found.geometries), shapely.area(drawn), rtol=0.01)
