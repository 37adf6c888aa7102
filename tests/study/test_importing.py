import json
import shutil

import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image

import histobridge
from histobridge import import_masks, import_qupath, import_xml, open_study
from histobridge.support.tables import read_table
from tests.helpers import (
    TISSUE,
    annotate,
    annotated_slide,
    disc,
    inside,
    one_line_error,
    painted,
    snapshot,
    write_slide,
)

A, B = ("A", disc(50, 50, 20)), ("B", disc(150, 100, 30))


def mask_of(folder, index=0):
    study = open_study(folder)
    return tifffile.imread(study.mask_path(study.slides[index]))


@pytest.fixture
def slides(tmp_path):
    return tmp_path / "slides"


@pytest.fixture
def study(tmp_path):
    return tmp_path / "study"


@pytest.fixture
def two_sections(slides):
    shapes = [(shapely.box(x, 20, x + 160, 280), TISSUE) for x in (20, 400)]
    return write_slide(slides / "s.tif", painted(600, 300, *shapes), mpp=8)


def test_unannotated_tissue_is_background_only_in_annotated_sections(cli, two_sections, study):
    annotate(two_sections.with_suffix(".xml"), A)
    outcome = cli("import-xml", two_sections, "--out", study)
    assert mask_of(study)[[50, 200, 200, 200], [50, 100, 300, 500]].tolist() == [1, 0, 0, 255]
    assert "ignored in 1 other" in outcome.err and "from the image" in outcome.err
    assert Image.open(study / "previews/s.jpg").width == 600


def test_unannotated_tissue_is_background_in_a_region_of_interest(two_sections, study):
    annotate(
        two_sections.with_suffix(".xml"),
        A,
        ("Area", shapely.box(0, 0, 600, 100)),
        ("Fold", shapely.box(50, 0, 90, 90)),
    )
    import_xml(two_sections, study, roi="area", ignore="fold")
    assert open_study(study).classes == ["A"]
    assert mask_of(study)[[50, 50, 50, 200], [40, 60, 500, 100]].tolist() == [1, 255, 0, 255]


def test_sparse_ignores_the_rest_and_needs_two_classes(cli, slides, study):
    annotated_slide(slides / "s.tif", A)
    one_line_error(cli("import-xml", slides, "--out", study, "--sparse"), "two classes", status=2)
    annotated_slide(slides / "s.tif", A, B)
    import_xml(slides, study, sparse=True)
    assert np.unique(mask_of(study)).tolist() == [1, 2, 255]


def test_qupaths_region_starred_and_unclassified_objects(slides, study):
    others = (
        ("Region*", shapely.box(0, 0, 250, 200)),
        ("Ignore*", disc(150, 50, 9)),
        ("", disc(50, 50, 40)),
    )
    annotate(annotated_slide(slides / "s.tif").with_suffix(".geojson"), A, *others)
    import_qupath(slides, study)
    assert mask_of(study)[50, [50, 80, 120, 150, 280]].tolist() == [1, 255, 0, 255, 255]


def test_predictions_are_skipped_and_counted(cli, slides, study):
    annotate(annotated_slide(slides / "s.tif").with_suffix(".xml"), A, B, predicted=[False, True])
    assert "skipped 1 predicted" in cli("import-xml", slides, "--out", study).err
    assert open_study(study).classes == ["A"]


def test_one_bad_slide_is_named_and_the_rest_go_on(cli, slides, study):
    for seed, name in enumerate(["bare", "cut", "good"]):
        annotated_slide(slides / f"{name}.tif", *[A] * bool(seed), seed=seed)
    (slides / "cut.xml").write_bytes((slides / "cut.xml").read_bytes()[:700])
    outcome = cli("import-xml", slides, "--out", study)
    one_line_error(outcome, "cut.xml")
    assert "bare.tif: skipped" in outcome.err
    assert [slide.name for slide in open_study(study).slides] == ["good"]


@pytest.mark.parametrize(
    ("objects", "mpp", "flags", "words"),
    [
        ((), 1, (), "no s.xml"),
        ((A,), None, (), "--slide-mpp"),
        ((A,), 1, ("--roi", "Vaild"), "no class 'Vaild'"),
        ((A,), 1, ("--class", "B=C"), "no class 'B'"),
        ((A,), 1, ("--roi", "A"), "no slide has annotations"),
        ((("A", disc(900, 900, 9)),), 1, (), "outside s.tif"),
    ],
)
def test_a_failed_import_leaves_nothing(cli, tmp_path, slides, study, objects, mpp, flags, words):
    annotated_slide(slides / "s.tif", *objects, mpp=mpp)
    one_line_error(cli("import-xml", slides, "--out", study, *flags), words)
    assert list(tmp_path.iterdir()) == [slides]


def test_a_study_grows_and_keeps_its_values(cli, slides, study):
    first = annotated_slide(slides / "one/s.tif", B)
    import_xml(first, study)
    before = snapshot(study / "masks")
    shutil.copytree(slides / "one", slides / "copy")
    result = import_xml(
        [annotated_slide(slides / "two/s.tif", A, ("b ", B[1]), seed=1), slides / "copy"], study
    )
    assert result.study.classes == ["B", "A"] and len(result.skipped) == 1
    assert len({slide.name for slide in result.study.slides}) == 2
    assert before.items() <= snapshot(study / "masks").items()

    annotate(first.with_suffix(".xml"), A, B)
    one_line_error(cli("import-xml", first, "--out", study), "--force")
    assert import_xml(first, study, force=True).study.slides[0].counts == {"A": 1, "B": 1}
    assert len(histobridge.read_annotations(study / "annotations/s.geojson.backup-1")) == 1


def test_a_study_moves_with_its_slides(tmp_path):
    import_xml(annotated_slide(tmp_path / "a/slides/s.tif", A), tmp_path / "a/study")
    moved = open_study((tmp_path / "a").rename(tmp_path / "b") / "study")
    with moved.open_slide(moved.slides[0]) as slide:
        assert slide.info.width == 300


@pytest.mark.parametrize("source", ["pattern", "table"])
def test_patients_stay_together_and_rare_classes_stay_in_training(
    cli, tmp_path, slides, study, source
):
    names = [f"P{patient}-{block}" for patient in range(5) for block in "ab"]
    for seed, name in enumerate(names):
        annotated_slide(slides / f"{name}.tif", A, *[B] * (seed == 0), seed=seed)
    table = tmp_path / "patients.csv"
    rows = "".join(f"{name[:2]};{name.lower()}.tif\n" for name in names)
    table.write_text("Cohort\n\nPatient;Slide\n" + rows, "utf-16")
    flags = ("--patient-pattern", r"^(P\d)") if source == "pattern" else ("--patients", table)
    assert "split by patient" in cli("import-xml", slides, "--out", study, *flags).out
    held_out = [slide.patient for slide in open_study(study).slides if slide.split == "validation"]
    assert len(held_out) == 2 and held_out[0] == held_out[1] != "P0"


def unnamed(path, *colors, seed):
    annotated_slide(path, seed=seed)
    layers = "".join(
        f'<Annotation Id="{number}" LineColor="{color}"><Regions><Region Type="1"><Vertices>'
        + "".join(
            f'<Vertex X="{x + 50 * number}" Y="{y}"/>'
            for x, y in ((0, 0), (20, 0), (20, 20), (0, 20))
        )
        + "</Vertices></Region></Regions></Annotation>"
        for number, color in enumerate(colors, 1)
    )
    path.with_suffix(".xml").write_text(f"<Annotations>{layers}</Annotations>")


def test_layers_that_disagree_stop_the_import_until_the_table_is_filled_in(
    cli, tmp_path, slides, study
):
    unnamed(slides / "a.tif", 255, 65280, seed=0)
    unnamed(slides / "b.tif", 65280, 255, seed=1)
    one_line_error(cli("import-xml", slides, "--out", study, "--class", "1=Tumor"), "--dry-run")
    table = tmp_path / "study-classes.csv"
    assert cli("import-xml", slides, "--out", study, "--dry-run").status == 0 and not study.exists()
    rows = read_table(table, ["slide"])
    assert rows[0] == {
        "slide": "a.tif",
        "layer": "1",
        "colour": "#FF0000",
        "count": "1",
        "class": "Layer 1",
    }
    names = {"#FF0000": "Tumor", "#00FF00": "Stroma"}
    table.write_text(
        "slide,layer,class\n"
        + "".join(f"{r['slide']},{r['layer']},{names[r['colour']]}\n" for r in rows)
    )
    one_line_error(cli("import-xml", slides, "--out", study, "--dry-run"), "already exists")
    import_xml(slides, study, classes=table)
    assert [mask_of(study, index)[10, [60, 110]].tolist() for index in (0, 1)] == [[1, 2], [2, 1]]


def test_layers_are_compared_with_those_already_in_the_study(cli, slides, study):
    unnamed(slides / "a.tif", 255, 65280, seed=0)
    unnamed(slides / "b.tif", 65280, 255, seed=1)
    import_xml(slides / "a.tif", study)
    one_line_error(cli("import-xml", slides / "b.tif", "--out", study), "a.tif")


def test_a_single_unnamed_layer_may_have_any_colour(slides, study):
    unnamed(slides / "a.tif", 255, seed=0)
    unnamed(slides / "b.tif", 65280, seed=1)
    assert import_xml(slides, study, renames={"1": "Nucleus"}).study.classes == ["Nucleus"]


@pytest.mark.parametrize(
    ("values", "options", "classes", "expected"),
    [
        ([0, 2, 1, 255], {"renames": {"2": "Stroma"}}, ["1", "Stroma"], [0, 2, 1, 255]),
        ([0, 2, 1, 1], {"ignore": ["0"]}, ["1", "2"], [255, 2, 1, 1]),
        ([0, 255, 0, 255], {}, ["Object"], [0, 1, 0, 1]),
        ([0, 7, 255, 9], {"instances": True}, ["Object"], [0, 1, 1, 1]),
    ],
)
def test_label_maps(tmp_path, slides, study, values, options, classes, expected):
    annotated_slide(slides / "s.tif")
    Image.fromarray(np.tile(np.repeat(np.uint8(values), 75), (200, 1))).save(tmp_path / "s.png")
    result = import_masks(slides, tmp_path, study, **options)
    assert result.study.classes == classes
    assert mask_of(study)[0, ::75].tolist() == expected
    assert sum(result.study.slides[0].counts.values()) == (3 if "instances" in options else 2)


def test_a_smaller_label_map_is_scaled_and_a_misshapen_one_refused(cli, tmp_path, slides, study):
    annotated_slide(slides / "s.tif")
    Image.fromarray(inside(A[1], 90, 90).astype(np.uint8)).save(tmp_path / "s.png")
    one_line_error(
        cli("import-masks", slides, "--labels", tmp_path, "--out", study), "not the shape"
    )
    Image.fromarray(inside(A[1], 75, 50, 4).astype(np.uint8)).save(tmp_path / "s.png")
    import_masks(slides, tmp_path, study)
    assert np.argwhere(mask_of(study)).mean(axis=0) == pytest.approx([49.5, 49.5], abs=0.5)


@pytest.mark.parametrize("detections", [False, True])
def test_a_project_gives_annotations_or_detections(tmp_path, slides, study, detections):
    objects = ("Tumor", shapely.box(0, 0, 100, 100)), ("Cell", disc(50, 50, 5))
    source = annotated_slide(slides / "s.tif", mpp=None).with_suffix(".geojson")
    annotate(source, *objects, kinds=["annotation", "detection"], mpp=0.3)
    histobridge.convert(source, tmp_path / "p/project.qpproj")
    moved = slides.rename(tmp_path / "elsewhere")
    with pytest.raises(histobridge.InputError, match="`slides`"):
        import_qupath(tmp_path / "p", study)
    (slide,) = import_qupath(tmp_path / "p", study, slides=moved, detections=detections).imported
    assert (slide.mpp, slide.mpp_source) == (0.3, "the QuPath project")
    assert mask_of(study)[50, [50, 80, 200]].tolist() == ([1, 0, 255] if detections else [1, 1, 0])


def test_only_the_cropped_view_of_a_slide_is_known(data, tmp_path, study):
    golden = shutil.copytree(
        data / "qupath-golden/0.7.0", tmp_path / "golden", copy_function=shutil.copyfile
    )
    project = golden / "project/project.qpproj"
    document = json.loads(project.read_bytes())
    document["images"] = [image for image in document["images"] if image["entryID"] == 5]
    project.write_text(json.dumps(document))
    import_qupath(project, study, slide_mpp=0.5)
    known = np.argwhere(mask_of(study) != 255)
    crop = document["images"][0]["serverBuilder"]["region"]
    assert known.min(axis=0).tolist() == [50, 100]
    assert np.ptp(known, axis=0).tolist() == [crop["height"] - 1, crop["width"] - 1]


def test_real_nuclei_from_xml_and_instance_maps_make_one_class(data, study):
    name = "TCGA-B0-5710-01Z-00-DX1"
    import_xml(data / f"nuclei/train/{name}.jpg", study, renames={"1": "Nucleus"})
    extra = data / "nuclei/train-extra"
    image = sorted((extra / "images").iterdir())[0]
    result = import_masks(image, extra / "labels", study, instances=True, slide_mpp=0.25)
    labels = np.asarray(Image.open(extra / "labels" / f"{image.stem}.png"))
    assert [slide.counts for slide in result.study.slides] == [
        {"Nucleus": 359},
        {"Nucleus": len(np.unique(labels)) - 1},
    ]
    np.testing.assert_array_equal(mask_of(study, 1), labels > 0)


@pytest.mark.parametrize("key", ["Gewebe", "name"])
def test_objects_that_words_tell_apart_are_not_made_one_class(cli, tmp_path, key):
    """C1"""
    slide = annotated_slide(tmp_path / "a.tif")
    features = [
        {
            "type": "Feature",
            "geometry": disc(x, 50, 20).__geo_interface__,
            "properties": {"author": author, key: word},
        }
        for x, word, author in ((50, "Tumor", "A"), (150, "Stroma", "B"))
    ]
    (drawn := tmp_path / "a.geojson").write_text(json.dumps(features))
    command = "import-qupath", slide, "--out"
    one_line_error(cli(*command, tmp_path / "merged"), f"--class-from {key}", "Tumor, Stroma")
    assert not (tmp_path / "merged").exists()
    assert cli(*command, tmp_path / "two", "--class-from", key).status == 0
    assert open_study(tmp_path / "two").classes == ["Tumor", "Stroma"]
    assert cli(*command, tmp_path / "one", "--class", "Unclassified=Tissue").status == 0

    assert f"--class-from {key}" in cli("evaluate", drawn, drawn).err
    truth = tmp_path / "two/annotations/a.geojson"
    assert "Stroma" in cli("evaluate", truth, drawn, "--class-from", key).out
