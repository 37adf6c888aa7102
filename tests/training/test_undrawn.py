"""Slides on which not everything was drawn: objects, or the background."""

import signal

import numpy as np
import pytest
import shapely
import torch

import histobridge
from histobridge.training.losses import cautious, dice_cross_entropy
from histobridge.training.optimiser import Stepper
from histobridge.training.survey import is_told_by_hue
from tests.helpers import BLUE, GLASS, RED, TISSUE, annotate, painted, snapshot, write_slide
from tests.training.studies import lattice

OBJECTS = lattice(12, 50)


def study_with(folder, drawn, **options):
    pixels = painted(900, 300, *((shape, RED) for _, shape in OBJECTS), ground=TISSUE)
    slide = write_slide(folder / "slide.tif", pixels)
    annotate(slide.with_suffix(".xml"), *drawn)
    return histobridge.import_xml(slide, folder / "study", **options).study


def found_by(model, folder):
    results = histobridge.segment(folder / "slide.tif", model, folder / "out", report=False).results
    return results.predictions("slide")


@pytest.fixture
def options(small):
    return small | {"steps": 160, "settings": {"find_undrawn": True, "augmentation": "flips"}}


def test_objects_that_nobody_drew_are_learned_and_are_no_errors(cli, options, tmp_path):
    study = study_with(tmp_path, OBJECTS[::7])
    before = snapshot(study.folder / "annotations")
    model = histobridge.train(study, tmp_path / "model", **options)
    scores = model.card.validation["classes"]["Red"]
    assert len(found_by(model, tmp_path)) == len(OBJECTS)
    assert scores["dice"] > 0.85 and scores["precision"] is scores["f1"] is None
    assert "objects that nobody drew" in cli("info", model.folder).out
    assert snapshot(study.folder / "annotations") == before


def test_complete_slides_are_taken_for_complete(options, tmp_path):
    model = histobridge.train(study_with(tmp_path, OBJECTS), tmp_path / "model", **options)
    assert "undrawn" not in model.card.validation
    assert model.card.validation["classes"]["Red"]["f1"] == 1


def test_inside_a_region_of_interest_what_was_not_drawn_is_background(options, tmp_path):
    study = study_with(tmp_path, [*OBJECTS[::7], ("Box", shapely.box(0, 0, 900, 300))], roi="Box")
    model = histobridge.train(study, tmp_path / "model", **options)
    assert "undrawn" not in model.card.validation
    assert model.card.validation["classes"]["Red"]["f1"] < 0.5


def test_a_training_that_stops_between_searches_ends_with_the_same_weights(
    options, tmp_path, monkeypatch
):
    study, step = study_with(tmp_path, OBJECTS[::7]), Stepper.step
    whole = histobridge.train(study, tmp_path / "whole", **options)

    def interrupted(self, batch, number, done):
        if number == 95:
            signal.raise_signal(signal.SIGINT)
        step(self, batch, number, done)

    monkeypatch.setattr(Stepper, "step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        histobridge.train(study, tmp_path / "model", **options)
    resumed = histobridge.train(study, tmp_path / "model", **options)
    assert resumed.card.validation["undrawn"] == whole.card.validation["undrawn"]
    torch.testing.assert_close(resumed.network.state_dict(), whole.network.state_dict())


def test_the_cautious_loss_gives_up_on_an_object_far_from_every_outline():
    labels = torch.zeros(1, 20, 40, dtype=torch.long)
    labels[:, 5:10, 5:10] = 1
    logits = torch.zeros(1, 2, 20, 40)
    logits[0, 1, 7, [11, 30]] = 9
    logits.requires_grad_()
    cautious(dice_cross_entropy, 3)(logits, labels).backward()
    beside, far, unsure = logits.grad[0, 1, 7, [11, 30, 35]]
    assert 0 < far < unsure / 50 and beside > unsure


def test_a_study_without_background_leaves_air_spaces_out(small, tmp_path):
    spaces = shapely.union_all([shape for _, shape in lattice(15, 60)])
    halves = {"Red": shapely.box(0, 0, 900, 150), "Blue": shapely.box(0, 150, 900, 300)}
    pixels = painted(900, 300, (halves["Blue"], BLUE), (spaces, GLASS), ground=RED)
    slide = write_slide(tmp_path / "slide.tif", pixels)
    annotate(slide.with_suffix(".xml"), *((name, half - spaces) for name, half in halves.items()))
    study = histobridge.import_xml(slide, tmp_path / "study", sparse=True).study
    options = small | {"steps": 120, "settings": {"augmentation": "flips"}}
    found = found_by(histobridge.train(study, tmp_path / "model", **options), tmp_path)
    covered = shapely.union_all(found.geometries)
    assert (covered & spaces).area < 0.25 * spaces.area
    assert np.isclose((covered - spaces).area, 900 * 300 - spaces.area, rtol=0.03)


def test_one_class_is_learned_from_scribbles_of_background(small, tmp_path):
    lines = [("Other", shapely.box(10, y, 890, y + 4)) for y in (66, 183)]
    study = study_with(tmp_path, [*OBJECTS[::7], *lines], sparse=True, background=["Other"])
    options = small | {"steps": 120, "settings": {"augmentation": "flips"}}
    found = found_by(histobridge.train(study, tmp_path / "model", **options), tmp_path)
    assert len(found) == len(OBJECTS)
    assert np.median(shapely.area(found.geometries)) < 2 * OBJECTS[0][1].area


@pytest.mark.parametrize("is_colored", [False, True])
def test_a_class_that_differs_in_hue_alone_keeps_its_stain(is_colored):
    rng = np.random.default_rng(0)
    labels = (rng.random((8, 32, 32)) < 0.1).view(np.uint8)
    colors = np.array([TISSUE, BLUE if is_colored else TISSUE])
    images = (colors[labels] + rng.normal(0, 5, (8, 32, 32, 3))).clip(0, 255).astype(np.uint8)
    assert is_told_by_hue([(images, labels)]) == is_colored
