"""Dots as labels. The slides are synthetic."""

import math
import time

import numpy as np
import pytest
import shapely
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from shapely import MultiPoint, Point, box

from histobridge import (
    Annotations,
    UsageError,
    import_qupath,
    import_xml,
    open_study,
    rasterize,
    read_annotations,
)
from histobridge.masks.discs import divided_discs
from histobridge.masks.dots import Marks
from histobridge.slides.slide import slide_info
from histobridge.support.tables import read_table, write_table
from tests.helpers import (
    annotate,
    annotated_slide,
    disc,
    one_line_error,
    snapshot,
    write_project,
    write_slide,
)

THREE = MultiPoint([(50, 50), (56, 50), (200, 100)])


@pytest.fixture
def slide(tmp_path):
    return annotated_slide(tmp_path / "slides/s.tif")


@pytest.fixture
def study(tmp_path):
    return tmp_path / "study"


def imported(slide, study, *objects, predicted=False, **keywords):
    annotate(slide.with_suffix(".geojson"), *objects, predicted=predicted)
    made = import_qupath(slide, study, **{"points": 5, **keywords}).study
    entry = made.slides[0]
    return made.labels(entry).objects, tifffile.imread(made.mask_path(entry))


@given(
    st.sets(st.tuples(st.integers(0, 12), st.integers(0, 12)), min_size=1, max_size=30),
    st.sampled_from([1, 3.7]),
    st.sampled_from([(2, 2), (6, 6), (4, 9), (500, 500)]),
    st.sampled_from([0, 200_000.25]),
)
def test_each_place_goes_to_the_nearest_dot_within_the_radius(cells, step, radii, origin):
    centres = np.array(sorted(cells)) * step + origin
    discs = divided_discs(centres, radii)
    assert shapely.is_valid(discs).all() and shapely.contains_xy(discs, centres).all()
    places = np.random.default_rng(0).uniform(-10, 55, (2000, 2)) + origin
    distance, nearest = KDTree(centres / radii).query(places / radii)
    place, holder = shapely.STRtree(discs).query(shapely.points(places), "within")
    assert (holder == nearest[place]).all() and (distance[place] <= 1).all()
    assert set(np.flatnonzero(distance < 0.99)) <= set(place)


def test_200_000_dots_take_seconds():
    places = np.random.default_rng(0).permutation(np.mgrid[:500, :500].reshape(2, -1).T)[:200_000]
    places = places * 8 + np.random.default_rng(1).uniform(0, 6, places.shape)
    marks, started = Marks(Annotations.of([shapely.multipoints(places)])), time.process_time()
    discs = marks.as_areas((1, 1), 5, "dots").geometries
    assert time.process_time() - started < 30
    assert shapely.contains_xy(discs, places).all()


COUNTER = """<Annotations><Annotation Id="1" Type="9" {}LineColor="255"><Regions>
<Region Id="1" Type="5"><Vertices><Vertex X="50" Y="50"/></Vertices></Region>
<Region Id="2" Type="5"><Vertices><Vertex X="56" Y="50"/></Vertices></Region>
<Region Id="3" Type="5"><Vertices><Vertex X="200" Y="100"/></Vertices></Region>
</Regions></Annotation></Annotations>"""
ASAP = """<ASAP_Annotations><Annotations>
<Annotation Type="Dot" PartOfGroup="Cell"><Coordinates><Coordinate Order="0" X="50" Y="50"/>
</Coordinates></Annotation><Annotation Type="PointSet" PartOfGroup="Cell"><Coordinates>
<Coordinate Order="0" X="56" Y="50"/><Coordinate Order="1" X="200" Y="100"/></Coordinates>
</Annotation></Annotations></ASAP_Annotations>"""


@pytest.mark.parametrize("kind", ["counter", "asap", "geojson", "project", "qpdata"])
def test_dots_of_every_tool_become_divided_discs(cli, slide, study, tmp_path, kind):
    command = ["import-qupath", slide]
    if kind in ("counter", "asap"):
        slide.with_suffix(".xml").write_text(
            ASAP if kind == "asap" else COUNTER.format('Name="Cell" ')
        )
        command[0] = "import-xml"
    elif kind == "geojson":
        annotate(slide.with_suffix(".geojson"), ("Cell", THREE))
    else:
        project = write_project(
            tmp_path / "p", [(slide_info(slide), Annotations.of([THREE], classes="Cell"))]
        )
        if kind == "project":
            command[1] = project
        else:
            next(project.parent.rglob("data.qpdata")).rename(slide.with_suffix(".qpdata"))
    refused = cli(*command, "--out", study)
    one_line_error(refused, "3 dots", "--points")
    assert len(refused.err.splitlines()) == 1 and not study.exists()
    assert cli(*command, "--points", 5, "--out", study).status == 0
    made = open_study(study)
    assert made["s"].counts == {"Cell": 3}
    bounds = shapely.bounds(made.labels(made["s"]).objects.geometries).tolist()
    assert bounds == [[45, 45, 53, 55], [53, 45, 61, 55], [195, 95, 205, 105]]


def test_another_radius_needs_force_and_the_same_changes_nothing(cli, slide, study):
    annotate(slide.with_suffix(".xml"), ("Cell", Point(50, 50)))
    command = ("import-xml", slide, "--out", study, "--points")
    assert cli(*command, 5).status == 0
    before = snapshot(study)
    assert "already in the study" in cli(*command, 5).err
    one_line_error(cli(*command, 8), "--force")
    assert snapshot(study) == before
    assert cli(*command, 8, "--force").status == 0
    assert open_study(study)["s"].areas["Cell"] == pytest.approx(math.pi * 64, rel=0.015)


def test_a_repeated_dot_counts_once_and_one_in_two_classes_is_ignored(slide, study, caplog):
    dots = ("A", MultiPoint([(50, 50), (50, 50), (50.4, 50.3), (99, 99)])), ("B", Point(99, 99))
    objects, mask = imported(slide, study, *dots)
    assert list(objects.classes) == ["A"] and mask[99, 99] == 255 and "conflict" in caplog.text
    assert objects.geometries[0].area == pytest.approx(math.pi * 25, rel=0.015)
    objects, _ = imported(slide, study, *dots, rank=["B"], force=True)
    assert list(objects.classes) == ["A", "B"]


def test_an_outline_stands_for_the_dots_of_its_class_alone(slide, study):
    outline = box(40, 40, 80, 80)
    dots = ("a", MultiPoint([(50, 50), (82, 60)])), ("B", Point(65, 65))
    objects, mask = imported(slide, study, ("A", outline), *dots)
    assert list(objects.classes) == ["A", "A", "B"] and mask[65, 65] == 2
    assert objects.geometries[0].equals(outline) and objects.geometries[1].bounds[0] == 80


def test_a_dot_in_a_hole_of_its_class_is_an_object(slide, study):
    drawn = ("A", box(20, 20, 120, 120)), ("Gap", disc(70, 70, 20)), ("A", Point(70, 70))
    objects, mask = imported(slide, study, *drawn, background=["Gap"])
    assert len(objects) == 2 and mask[70, [70, 82, 100]].tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("name", "value"), [("Ignore*", 255), ("", 255), ("Unsure", 255), ("No", 0)]
)
def test_other_dots_take_their_half_and_are_no_objects(slide, study, name, value):
    flags = {"Unsure": {"ignore": [name]}, "No": {"background": [name], "sparse": True}}
    dots = ("A", Point(50, 50)), (name, Point(54, 50))
    objects, mask = imported(slide, study, *dots, **flags.get(name, {}))
    assert len(objects) == 1 and mask[50, [46, 51, 52, 57]].tolist() == [1, 1, value, value]


def test_predicted_dots_are_ignored_and_leave_drawn_ones_whole(slide, study, caplog):
    dots = ("A", Point(50, 50)), ("A", MultiPoint([(56, 50), (150, 50)]))
    objects, mask = imported(slide, study, *dots, predicted=[False, True])
    assert len(objects) == 1 and mask[50, [54, 57, 150, 100]].tolist() == [1, 255, 255, 0]
    assert "skipped 2 predicted" in caplog.text
    annotate(slide.with_suffix(".geojson"), dots[0])
    assert not import_qupath(slide, study, points=5).failed


def test_a_region_with_dots_is_not_taken_for_background(cli, slide, study):
    annotate(slide.with_suffix(".xml"), ("Area", box(0, 0, 100, 100)), ("Cell", THREE))
    command = ("import-xml", slide, "--roi", "Area", "--out", study)
    one_line_error(cli(*command), "s.xml", "--points")
    assert "1 of 3 objects lie outside" in cli(*command, "--points", 5).err
    mask = tifffile.imread(study / "masks/s.mask.ome.tif")
    assert mask[[50, 80, 100], [50, 80, 200]].tolist() == [1, 0, 255]


def test_among_outlined_slides_one_of_dots_is_skipped_by_name(cli, slide, study):
    annotate(slide.with_suffix(".xml"), ("Cell", THREE))
    annotated_slide(slide.with_name("t.tif"), ("Cell", disc(50, 50, 9)), seed=1)
    outcome = cli("import-xml", slide.parent, "--out", study)
    assert outcome.status == 0 and "s.tif: skipped, because it has 3 dots" in outcome.err
    assert "--points" in outcome.err and [each.name for each in open_study(study).slides] == ["t"]


def test_the_radius_is_in_micrometres_on_each_axis_after_moving(tmp_path, study):
    size = {"resolution": (1e4 / 0.5, 1e4 / 1), "resolutionunit": "centimeter"}
    slide = write_slide(tmp_path / "s.tif", np.full((200, 300, 3), 120, np.uint8), None, **size)
    objects, _ = imported(slide, study, ("", Point(50, 40)), flip_y=True, offset=(10, -20))
    assert list(objects.classes) == ["Object"]
    assert objects.geometries[0].bounds == pytest.approx((50, 135, 70, 145), abs=0.02)


def test_the_table_of_layers_lists_and_names_counter_layers(cli, slide, study, tmp_path):
    slide.with_suffix(".xml").write_text(COUNTER.format(""))
    table = tmp_path / "t.csv"
    assert cli("import-xml", slide, "--dry-run", "--classes", table).status == 0
    (row,) = read_table(table, ["slide"])
    assert row["count"] == "3"
    write_table(table, list(row), [list((row | {"class": "Mitosis"}).values())])
    assert import_xml(slide, study, classes=table, points=4).study["s"].counts == {"Mitosis": 3}


@pytest.mark.parametrize("radius", [0, -1, math.nan, math.inf, True])
def test_a_radius_is_a_positive_number(slide, study, radius):
    with pytest.raises(UsageError, match="`points`"):
        import_xml(slide, study, points=radius)


def test_a_radius_below_a_pixel_is_refused(cli, slide, study):
    annotate(slide.with_suffix(".xml"), ("Cell", THREE))
    one_line_error(cli("import-xml", slide, "--points", 0.2, "--out", study), "s.xml", "0.75")
    assert not (study / "study.json").exists()


def test_rasterize_paints_dots(cli, slide, tmp_path):
    drawn, out = annotate(tmp_path / "d.xml", ("Cell", THREE)), tmp_path / "m.ome.tif"
    one_line_error(cli("rasterize", drawn, "--slide", slide, "--out", out), "d.xml", "--points")
    rasterize(drawn, slide, out, points=20)
    y, x = np.mgrid[:200, :300] + 0.5
    distance = KDTree(shapely.get_coordinates(THREE)).query(np.dstack([x, y]))[0]
    mask = tifffile.imread(out)
    assert mask[distance < 19.8].all() and not mask[distance > 20].any()


@pytest.mark.parametrize("name", ["asap/pointset.xml", "qupath-geojson/v02_multipoint.json"])
def test_each_dot_of_a_real_file_gets_a_disc(data, name):
    drawn = read_annotations(data / "formats" / name)
    discs = Marks(drawn).as_areas((0.25, 0.25), 3, name).geometries
    assert shapely.contains_xy(discs, shapely.get_coordinates(drawn.geometries)).all()
