"""What format 1 stored still opens, whole. tests/data/README.md says what the files hold."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile

import histobridge
from histobridge import open_results, open_study
from tests.helpers import snapshot
from tests.results.cohort import places

STORED = Path(__file__).parent / "data/format-1"
KINDS = [path.stem for path in sorted((STORED / "objects").iterdir())]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-1")
    shutil.unpack_archive(STORED / "models.tar.xz", folder, filter="data")
    return folder / "models"


@pytest.fixture
def home(tmp_path):
    return shutil.copytree(STORED, tmp_path / "home")


@pytest.mark.parametrize("kind", KINDS)
def test_each_model_finds_the_same_objects(home, models, kind):
    histobridge.segment(
        home / "slides/c.tif", models / kind, home / "again", report=False, float32=True
    )
    scores = histobridge.evaluate(home / "again/c.geojson", home / f"objects/{kind}.geojson").pooled
    assert scores.mean_f1 == 1 and scores.mean_dice > 0.999


@pytest.mark.parametrize("kind", KINDS)
def test_each_model_can_be_fine_tuned(home, models, kind):
    tuned = histobridge.train(home / "study", home / "tuned", from_model=models / kind, steps=2)
    assert tuned.card.validation["earlier"]["Red"]["dice"] > 0.5


def stored_places(name):
    return places(histobridge.read_annotations(STORED / name))


def masks_of(home):
    return {path.name: tifffile.imread(path) for path in (home / "study/masks").iterdir()}


def learned(home, name):
    study = open_study(home / "study")
    return places(study.labels(study[name]).objects)


def reviews_of(results):
    return {
        slide.name: slide.review
        and (slide.review.status, slide.review.counts, slide.review.confirmed)
        for slide in results.finished
    }


def stored_reviews():
    return {
        slide["name"]: (each := slide["review"])
        and (each["status"], each["counts"], each["confirmed"])
        for slide in json.loads((STORED / "results/run.json").read_bytes())["slides"]
    }


def test_opening_shows_everything_and_changes_nothing(home):
    before, study, results = (
        snapshot(home),
        open_study(home / "study"),
        open_results(home / "results"),
    )
    assert study.classes == ["Red", "Blue"]
    assert {s.name: (s.split, len(study.labels(s).objects)) for s in study.slides} == {
        "a": ("validation", 10),
        "d": ("train", 11),
        "b": ("train", 10),
    }
    assert reviews_of(results) == stored_reviews()
    for name, file in {"a": "a", "b": "corrected/b", "c": "c", "d": "corrected/d"}.items():
        assert places(results.objects(name)) == stored_places(f"results/{file}.geojson")
    assert snapshot(home) == before


def test_a_new_review_keeps_the_old_ones_and_reads_what_was_saved_since(home):
    before = {name: learned(home, name) for name in "abd"}
    result = histobridge.review(home / "results", into=home / "study")
    found = reviews_of(result.results)
    assert not result.failed and found["a"][1]["deleted"] == 1
    assert found | {"a": None} == stored_reviews()
    assert {name: learned(home, name) for name in "abd"} == before
    for name, mask in masks_of(STORED).items():
        assert (masks_of(home)[name] != mask).mean() < 1e-3
    again = snapshot(home)
    histobridge.review(home / "results", into=home / "study")
    assert snapshot(home) == again


def test_a_stored_review_can_be_withdrawn(home):
    histobridge.review(home / "results", withdraw=["b", "d"], into=home / "study", report=False)
    assert [slide.name for slide in open_study(home / "study").slides] == ["a", "d"]
    assert learned(home, "d") == stored_places("slides/d.xml")
    histobridge.import_xml(home / "slides/d.tif", home / "fresh")
    fresh = tifffile.imread(home / "fresh/masks/d.mask.ome.tif")
    assert np.array_equal(masks_of(home)["d.mask.ome.tif"], fresh)


def test_stored_corrections_outlast_their_file(home):
    (home / "slides/b.xml").unlink()
    result = histobridge.review(home / "results", into=home / "study", report=False)
    assert ["b.xml" in str(error) for error in result.failed] == [True]
    assert places(result.results.objects("b")) == stored_places("results/corrected/b.geojson")
    assert learned(home, "b") == stored_places("results/corrected/b.geojson")


def test_segmenting_and_importing_again_add_nothing(home, models):
    def viewers_files():
        return {p: data for p, data in snapshot(home).items() if p.suffix in (".xml", ".qpdata")}

    before, model = viewers_files(), models / "resnet-fpn"
    exports = ["qupath", "imagescope", "mask"]
    assert (
        len(histobridge.segment(home / "slides", model, home / "results", exports=exports).skipped)
        == 4
    )
    histobridge.segment(home / "slides/b.tif", model, home / "results", into=home / "slides")
    assert viewers_files() == before
    assert len(histobridge.read_project(home / "results/qupath")) == 4
    assert reviews_of(open_results(home / "results")) == stored_reviews()
    result = histobridge.import_xml([home / "slides/a.tif", home / "slides/d.tif"], home / "study")
    assert (len(result.skipped), result.failed) == (2, [])
