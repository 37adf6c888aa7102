"""What a model is validated against, and the check of its int8 graph."""

import numpy as np
import onnx
import pytest

from histobridge import cross_validate, import_xml, open_study, review, segment, train
from histobridge.training import export
from histobridge.training.splits import classes_in, split_study
from tests.helpers import BLUE, RED, TISSUE, annotate, disc, painted, write_slide

DRAWN = [("Red", disc(x, 40, 15)) for x in (50, 150, 250)]


def study_with_accepted_predictions(folder, color_model, drawn):
    """Each slide has five red discs that only a model has outlined."""
    for number in range(3):
        shapes = [(disc(x, 120 + number, 15), RED) for x in range(50, 300, 50)]
        pixels = painted(300, 200, *shapes, *((shape, RED) for _, shape in drawn), ground=TISSUE)
        slide = write_slide(folder / f"slides/{number}.tif", pixels)
        if drawn:
            annotate(slide.with_suffix(".xml"), *drawn)
    if drawn:
        import_xml(folder / "slides", folder / "study")
    segment(folder / "slides", color_model, folder / "results", exports="imagescope", report=False)
    review(folder / "results", accept_all=True, into=folder / "study")
    return folder / "study"


def test_validation_counts_only_what_people_drew(color_model, small, tmp_path):
    """A19"""
    study = study_with_accepted_predictions(tmp_path, color_model, DRAWN)
    assert [len(part.labels.objects) for part in split_study(open_study(study)).training] == [8, 8]
    validation = train(study, tmp_path / "model", steps=1, **small).card.validation
    assert validation["split"] == "split by slide" and validation["classes"]["Red"]["objects"] == 3
    # Training slides do hold accepted predictions, and with no other slide their ends validate.
    opened = open_study(study)
    ends = split_study(opened.with_slides([s for s in opened.slides if s.split == "train"]))
    heights = [
        each.centroid.y for part in ends.validation for each in part.labels.objects.geometries
    ]
    assert set(np.round(heights)) == {40}
    folds = cross_validate(study, tmp_path / "folds", 2, steps=1, **small).folds
    assert sum(fold["Red"]["objects"] for fold in folds) == 9


def test_scores_against_accepted_predictions_are_called_that(color_model, tmp_path):
    """A19"""
    split = split_study(open_study(study_with_accepted_predictions(tmp_path, color_model, [])))
    assert "against accepted predictions" in split.description
    assert classes_in(split.validation) == {"Red"}


@pytest.fixture(scope="module")
def trained(study, tmp_path_factory):
    settings = {"patch": 64, "batch": 4, "validations": 1, "augmentation": "flips"}
    settings["architecture.options.stages"] = 2
    out = tmp_path_factory.mktemp("int8") / "model"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(export, "_is_as_good", lambda *_: True)
        return train(study, out, steps=80, settings=settings, encoder_weights="none")


def test_int8_gives_nearly_the_probabilities_of_float32(trained):
    image = painted(200, 120, (disc(50, 60, 16), RED), (disc(140, 60, 16), BLUE), ground=TISSUE)
    rough, exact = (trained.predict(image, float32=each) for each in (False, True))
    assert exact.argmax(axis=0)[60, [50, 95, 140]].tolist() == [
        trained.classes.index("Red") + 1,
        0,
        trained.classes.index("Blue") + 1,
    ]
    assert 0 < np.abs(rough - exact).mean() < 0.01
    assert (rough.argmax(axis=0) != exact.argmax(axis=0)).mean() < 0.005


@pytest.mark.parametrize("is_blind", [False, True])
def test_an_int8_graph_is_kept_only_if_it_validates_as_well(
    study, trained, tmp_path, monkeypatch, is_blind
):
    def copy(graph, out, _):
        model = onnx.load(graph)
        for each in model.graph.initializer:
            if is_blind and each.name.endswith("head.bias"):
                each.raw_data = np.array([99, 0, 0], np.float32).tobytes()
        onnx.save(model, out)

    monkeypatch.setattr(export, "quantise", copy)
    tuned = train(study, tmp_path / "model", from_model=trained, steps=1)
    assert tuned.card.int8 == (tuned.folder / "model.int8.onnx").exists() == (not is_blind)
