"""What version 0.1.0 stored still opens, whole. It wrote these files, on a synthetic slide."""

import shutil
from pathlib import Path

import pytest

import histobridge


@pytest.fixture
def home(tmp_path):
    return shutil.copytree(Path(__file__).parent / "data/stored-0.1.0", tmp_path / "home")


def test_its_results_are_continued_and_reviewed_into_its_study(home):
    before = (home / "results/a.geojson").read_bytes()
    result = histobridge.segment(home / "a.tif", home / "model", home / "results")
    assert result.skipped and (home / "results/a.geojson").read_bytes() == before
    assert not histobridge.import_xml(home / "a.tif", home / "study").failed
    reviewed = histobridge.review(home / "results", accept="a", into=home / "study")
    assert reviewed.results.finished[0].review.counts["accepted"] == 9
    assert reviewed.imported.study.slides[0].counts == {"Red": 9}


def test_its_model_finds_the_same_objects_and_can_be_fine_tuned(home):
    histobridge.segment(home / "a.tif", home / "model", home / "again", report=False)
    scores = histobridge.evaluate(home / "again/a.geojson", home / "results/a.geojson").pooled
    assert scores.mean_f1 == 1 and scores.mean_dice > 0.995
    tuned = histobridge.train(home / "study", home / "tuned", from_model=home / "model", steps=2)
    assert tuned.card.validation["earlier"]["Red"]["f1"] == 1
