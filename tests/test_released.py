"""What format 1 stored still opens, whole. tests/data/README.md says what the files hold."""

import shutil
from pathlib import Path

import pytest

import histobridge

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
