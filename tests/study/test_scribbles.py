"""Sparse studies of one class, with scribbles for their background. The slides are synthetic."""

import numpy as np
import pytest
import shapely
import tifffile
from shapely import LineString

from histobridge import import_qupath, import_xml, open_study
from tests.helpers import annotate, annotated_slide, disc, one_line_error, snapshot

OBJECT, LINE = ("A", disc(50, 50, 20)), ("Back", LineString([(100, 150), (200, 150), (200, 50)]))
FLAGS = ("--sparse", "--background", "Back")


@pytest.fixture
def study(tmp_path):
    return tmp_path / "study"


def mask_of(study, name):
    return tifffile.imread(study / f"masks/{name}.mask.ome.tif")


@pytest.mark.parametrize("scribble", [LINE, ("Back", disc(150, 150, 9))])
def test_one_class_and_a_scribble(cli, tmp_path, study, scribble):
    slide = annotated_slide(tmp_path / "s.tif", OBJECT, scribble)
    assert cli("import-xml", slide, *FLAGS, "--out", study).status == 0
    assert mask_of(study, "s")[[50, 150, 120], [50, 150, 180]].tolist() == [1, 0, 255]
    made, before = open_study(study), snapshot(study)
    assert made.classes == ["A"] and len(made.labels(made["s"]).background) == 1
    assert cli("import-xml", slide, *FLAGS, "--out", study).status == 0
    assert snapshot(study) == before


@pytest.mark.parametrize(("mpp", "pixels"), [(0.25, 16), (1, 4), (2, 3)])
def test_a_line_is_4_micrometres_wide_and_cuts_no_object(tmp_path, study, mpp, pixels):
    slide = annotated_slide(tmp_path / "s.tif", mpp=mpp)
    annotate(slide.with_suffix(".geojson"), OBJECT, ("Back", LineString([(0, 50), (250, 50)])))
    entry = import_qupath(slide, study, sparse=True, background="Back").study["s"]
    assert (mask_of(study, "s")[:, 150] == 0).sum() == pixels
    assert entry.counts == {"A": 1}
    assert entry.areas["A"] == pytest.approx(OBJECT[1].area * mpp**2, rel=0.002)


@pytest.mark.parametrize("together", [True, False])
def test_scribbles_may_have_a_slide_of_their_own(cli, tmp_path, study, together):
    scribbles = annotated_slide(tmp_path / "b.tif", LINE, seed=1)
    objects = annotated_slide(tmp_path / "a.tif", OBJECT)
    if not together:
        assert "only background" in cli("import-xml", scribbles, *FLAGS, "--out", study).err
        typo = cli("import-xml", objects, "--sparse", "--background", "Bak", "--out", study)
        one_line_error(typo, "no class 'Bak'")
    slides = [objects, scribbles] if together else [objects]
    assert cli("import-xml", *slides, *FLAGS, "--out", study).status == 0
    assert [np.unique(mask_of(study, name)).tolist() for name in "ab"] == [[1, 255], [0, 255]]
    later = annotated_slide(tmp_path / "c.tif", OBJECT, seed=2)
    assert cli("import-xml", later, "--sparse", "--out", study).status == 0
    assert open_study(study)["b"].split == "train"


def test_the_only_scribbles_are_not_held_out(tmp_path):
    for owner in range(2):
        slides = [
            annotated_slide(tmp_path / f"{owner}/{n}.tif", OBJECT, *[LINE] * (n == owner), seed=n)
            for n in range(2)
        ]
        made = import_xml(slides, tmp_path / f"study{owner}", sparse=True, background="Back").study
        assert made[str(owner)].split == "train"


def test_a_ruler_is_no_scribble(cli, tmp_path, study):
    slide = annotated_slide(tmp_path / "s.tif")
    ruler = ("Back", LineString([(100, 150), (200, 150)]))
    annotate(slide.with_suffix(".xml"), OBJECT, ruler, shapes=["", "ruler"])
    one_line_error(cli("import-xml", slide, *FLAGS, "--out", study), "--background", status=2)


def test_scribbles_alone_do_not_make_a_whole_section_background(cli, tmp_path, study):
    slides = (
        annotated_slide(tmp_path / "a.tif", OBJECT),
        annotated_slide(tmp_path / "b.tif", ("Back", disc(99, 99, 9)), seed=1),
    )
    outcome = cli("import-xml", *slides, "--background", "Back", "--out", study)
    assert "b.tif: skipped" in outcome.err and len(open_study(study).slides) == 1


def test_scribbles_off_the_slide_are_refused(cli, tmp_path, study):
    slide = annotated_slide(
        tmp_path / "s.tif", ("Back", LineString([(900, 0), (990, 9), (990, 50)]))
    )
    outcome = cli("import-xml", slide, *FLAGS, "--out", study)
    one_line_error(outcome, "s.xml", "outside s.tif")


def test_an_open_pen_stroke_is_a_scribble_only_in_the_background_class(cli, tmp_path, study):
    def layer(number, name, x):
        turn = np.linspace(0, 1.4 * np.pi, 60)
        arc = np.column_stack([x + 40 * np.cos(turn), 100 + 40 * np.sin(turn)])
        vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in arc)
        region = (
            f'<Regions><Region Id="1" Type="0"><Vertices>{vertices}</Vertices></Region></Regions>'
        )
        return f'<Annotation Id="{number}" Name="{name}">{region}</Annotation>', shapely.Polygon(
            arc
        )

    (first, closed), (second, _) = layer(1, "A", 60), layer(2, "Back", 200)
    slide = annotated_slide(tmp_path / "s.tif")
    slide.with_suffix(".xml").write_text(f"<Annotations>{first}{second}</Annotations>")
    assert "Closed 1 region" in cli("import-xml", slide, *FLAGS, "--out", study).err
    assert mask_of(study, "s")[[100, 100, 140], [60, 200, 200]].tolist() == [1, 255, 0]
    assert open_study(study)["s"].areas["A"] == pytest.approx(closed.area, rel=0.001)
