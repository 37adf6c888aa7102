"""The table of what came across, and unnamed layers."""

import csv
import gzip
import shutil
import xml.etree.ElementTree as ET

import pytest
import shapely

from histobridge import Annotations, convert, read_annotations, read_project
from tests.convert.archive import add_case, classes_by_slide, statuses, table
from tests.helpers import one_line_error, snapshot

GREEN, YELLOW = 65280, 65535


def region(low, high, **attributes):
    corners = [(low, low), (high, low), (high, high), (low, high)]
    stated = " ".join(f'{name}="{value}"' for name, value in attributes.items())
    vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in corners)
    return f"<Region {stated}><Vertices>{vertices}</Vertices></Region>"


def imagescope(path, *layers, name=""):
    """Each layer is its colour and its regions."""
    text = "".join(
        f'<Annotation Id="{n}" Name="{name}" LineColor="{color}"><Regions>{regions}</Regions>'
        "</Annotation>"
        for n, (color, regions) in enumerate(layers, 1)
    )
    path.write_text(f"<Annotations>{text}</Annotations>")
    return path


@pytest.mark.parametrize("saved", ["utf-8", "utf-16", "gzip"])
def test_a_row_sets_what_was_written_against_what_imagescope_states(tmp_path, saved):
    add_case(tmp_path, "in/a")
    regions = [
        region(0, 100, Text="a > b", Area=10000, AreaMicrons=10000),
        region(10, 30, Area=400, AreaMicrons=400, NegativeROA=1),
        region(150, 160, Area=100, AreaMicrons=100, NegativeROA=1),
        region(120, 120.001, Area=0, AreaMicrons=0),
        "<!-- <Region Area='5'> -->",
    ]
    xml = imagescope(tmp_path / "in/a.xml", (GREEN, "".join(regions)), name="=Tumor")
    text = xml.read_text()
    xml.write_bytes(gzip.compress(text.encode()) if saved == "gzip" else text.encode(saved))
    (result,) = convert(tmp_path / "in", tmp_path / "q").rows
    (row,) = table(tmp_path / "q")
    assert len(read_project(tmp_path / "q")[0].read()) == result.objects_written == 1
    assert "too thin" in row["notes"] and "negative pen outside" in row["notes"]
    assert list(row.values())[:16] == [
        *("converted", "../in/a.xml", "../in/a.tif", "project.qpproj", "1", "2", "1"),
        *("'=Tumor (2)", "'=Tumor (1)", "2", "2", "9500.0", "9600.0", "1.05", "9500.0", "9600.0"),
    ]
    assert list(vars(result)) == list(row) and result.classes_written == {"=Tumor": 1}


def test_real_files_agree_with_imagescopes_own_areas(data, tmp_path):
    folder = data / "formats/aperio"
    rows = {}
    for name in ("glomeruli_a", "rects_crlf_a", "algo_layers", "negative_algo", "geoshape_cmu1"):
        (rows[name],) = convert(folder / f"{name}.xml", tmp_path / f"{name}.geojson").rows
    regions = list(ET.parse(folder / "glomeruli_a.xml").iter("Region"))
    stated = sum(float(each.get("AreaMicrons")) for each in regions)
    assert rows["glomeruli_a"].imagescope_regions == len(regions)
    assert rows["glomeruli_a"].area_written_um2 == pytest.approx(stated, rel=1e-3)
    assert rows.pop("geoshape_cmu1").imagescope_area_px2 is None
    assert all(abs(row.area_difference_percent) < 0.1 for row in rows.values())
    assert not list(tmp_path.glob("*.csv"))


def test_a_single_file_leaves_no_table(tmp_path):
    add_case(tmp_path, "a", "Tumor")
    result = convert(tmp_path / "a.xml", tmp_path / "out")
    assert result.table is None and len(result.rows) == len(list(tmp_path.glob("out/*"))) == 1


@pytest.mark.parametrize("to", ["qupath", "geojson"])
def test_the_table_follows_failures_that_are_mended_and_keeps_a_persons_column(tmp_path, to):
    add_case(tmp_path, "one/a", "Tumor")
    add_case(tmp_path, "one/b", "Tumor")
    add_case(tmp_path, "two/c", "Tumor")
    (tmp_path / "one/b.xml").rename(tmp_path / "b.xml")
    (tmp_path / "one/b.xml").write_text("<Annotations><Annot")
    convert(tmp_path / "one", out := tmp_path / "out", to=to)
    rows = table(out)
    assert rows[0]["status"] == "failed" and "damaged" in rows[0]["notes"]
    entry = rows[1]["entry"] and "1,0"
    with (out / "conversion.csv").open("w", encoding="cp1252", newline="") as file:
        writer = csv.DictWriter(file, [*rows[0], "checked by"], delimiter=";")
        writer.writeheader()
        writer.writerows([rows[0], rows[1] | {"checked by": "Zoë", "entry": entry}])
    convert(tmp_path / "two", out, to=to)
    assert statuses(out) == [("a.xml", "converted"), ("b.xml", "failed"), ("c.xml", "converted")]
    (tmp_path / "b.xml").replace(tmp_path / "one/b.xml")
    convert(tmp_path / "one", out, to=to)
    found = [(row["status"], row["checked by"]) for row in table(out)]
    assert found == [("converted", "Zoë"), ("converted", ""), ("converted", "")]


def test_a_replaced_project_gets_a_new_table_and_another_file_of_that_name_is_kept(tmp_path):
    add_case(tmp_path, "one/a", "Tumor")
    add_case(tmp_path, "two/b", "Tumor")
    (out := tmp_path / "out").mkdir()
    (out / "conversion.csv").write_text("my,own\n")
    convert(tmp_path / "one", out)
    convert(tmp_path / "two", out, force=True)
    assert statuses(out) == [("b.xml", "converted")]
    assert (out / "conversion.csv.backup-1").read_text() == "my,own\n"
    assert "a.xml" in (out / "conversion.csv.backup-2").read_text("utf-8")


def test_objects_from_python_have_a_row(tmp_path):
    objects = Annotations.of([shapely.box(0, 0, 5, 5), shapely.Point(1, 1)])
    (row,) = convert(objects, tmp_path / "a.xml").rows
    assert (row.source, row.classes_written, row.area_written_px2) == (
        None,
        {"Unclassified": 2},
        25,
    )


@pytest.fixture
def swapped(tmp_path):
    """Tumour is green and large on both slides, but is the first layer on only one."""
    layers = [(GREEN, region(0, 90)), (YELLOW, region(100, 110))]
    for name, order in (("a", layers), ("b", layers[::-1])):
        imagescope(add_case(tmp_path, f"slides/{name}/HE").with_suffix(".xml"), *order)
    return tmp_path / "slides"


@pytest.mark.parametrize("to", ["qupath", "geojson"])
def test_unnamed_layers_that_disagree_stop_the_run(cli, swapped, tmp_path, to):
    """C9"""
    one_line_error(cli("convert", swapped, tmp_path / "out", "--to", to), "--dry-run", "--classes")
    assert not (tmp_path / "out").exists()
    assert cli("convert", swapped / "a", tmp_path / "out", "--to", to).status == 0
    before = snapshot(tmp_path / "out")
    one_line_error(cli("convert", swapped / "b", tmp_path / "out", "--to", to), "unnamed layers")
    assert snapshot(tmp_path / "out") == before
    by_colour = cli("convert", swapped, tmp_path / "other", "--to", to, "--class-from", "color")
    assert by_colour.status == 0


@pytest.mark.parametrize("has_slides", [True, False])
def test_a_table_gives_the_layers_their_classes(cli, swapped, tmp_path, has_slides):
    """C9"""
    for slide in () if has_slides else list(swapped.rglob("*.tif")):
        slide.unlink()
    layers, out = tmp_path / "layers.csv", tmp_path / "out"
    assert cli("convert", swapped, out, "--dry-run", "--classes", layers).status == 0
    assert not out.exists()
    header, *lines = layers.read_text("utf-8-sig").splitlines()
    filled = [f"{x.rpartition(',')[0]},{'Tumor' if '#00FF00' in x else 'Stroma'}" for x in lines]
    layers.write_text("\n".join([header, *filled]))
    assert cli("convert", swapped, out, "--classes", layers).status == 0
    if has_slides:
        assert len(classes_by_slide(out)) == 2
    written = map(read_annotations, out.rglob("*.qpdata" if has_slides else "*.geojson"))
    found = [
        (dict(zip(e.classes, shapely.area(e.geometries), strict=True)), e.colors) for e in written
    ]
    colors = {"Tumor": (0, 255, 0), "Stroma": (255, 255, 0)}
    assert found == [({"Tumor": 8100, "Stroma": 100}, colors)] * 2


def test_a_class_has_one_colour_on_every_slide(tmp_path):
    """C9"""
    (folder := tmp_path / "in").mkdir()
    imagescope(folder / "a.xml", (GREEN, region(0, 90)), (YELLOW, region(100, 110)))
    shutil.copy(folder / "a.xml", folder / "b.xml")
    rows = ["a.svs,1,#00FF00,Tumor", "a.svs,2,#FFFF00,Stroma"]
    rows += ["b.svs,1,#00FF00,Stroma", "b.svs,2,#FFFF00,Tumor"]
    (tmp_path / "layers.csv").write_text("\n".join(["slide,layer,colour,class", *rows]))
    convert(folder, tmp_path / "out", classes=tmp_path / "layers.csv")
    a, b = (read_annotations(tmp_path / f"out/{name}.geojson") for name in "ab")
    assert a.colors == b.colors and list(a.classes) == list(b.classes[::-1]) == ["Tumor", "Stroma"]


@pytest.mark.parametrize("to", ["qupath", "geojson"])
def test_extra_columns_and_analysis_results_come_through(data, tmp_path, to):
    """C8"""
    files = {"a": "faults/annotations/extra-columns.xml", "b": "formats/aperio/algo_layers.xml"}
    for name, file in files.items():
        shutil.copy(data / file, add_case(tmp_path, f"in/{name}").with_suffix(".xml"))
    convert(tmp_path / "in", tmp_path / "out", to=to)
    outputs = sorted(tmp_path.glob("out/data/*/*.qpdata" if to == "qupath" else "out/*.geojson"))
    columns, analysed = map(read_annotations, outputs)
    assert columns.metadata[0]["Gleason"] == "4+3"
    assert "Second reading" in columns.metadata[0].values()
    attributes = ET.parse(data / files["b"]).iter("Attribute")
    areas = {float(a.get("Value")) for a in attributes if "Total Analysis Area" in a.get("Name")}
    assert areas and areas <= {column[0] for column in analysed.measurements.values()}
