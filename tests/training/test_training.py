from types import SimpleNamespace

import numpy as np
import pytest
import shapely
import tifffile
import torch

import histobridge
from histobridge import import_xml, train
from histobridge.objects.settings import PRESETS
from histobridge.training import loop
from histobridge.training.augmentation import AUGMENTATIONS
from histobridge.training.losses import build_loss, dice_cross_entropy, weighted_cross_entropy
from histobridge.training.optimiser import rate_share
from histobridge.training.patches import Layer, Places, Sampler, targets_of
from histobridge.training.plan import plan_training
from histobridge.training.recipe import Recipe, load_recipe
from histobridge.training.splits import split_study
from histobridge.training.validation import Validator
from tests.helpers import (
    BLUE,
    RED,
    TISSUE,
    annotate,
    disc,
    one_line_error,
    painted,
    snapshot,
    write_slide,
)
from tests.training.studies import lattice, study_of


def test_a_trained_model_segments_and_gives_nothing_away(study, small, tmp_path):
    model = train(study.folder, tmp_path / "model", steps=200, **small)
    assert model.card.validation["split"] == "a separate part of the slide"
    slide = study.folder.parent / "patient-4711.tif"
    histobridge.segment(slide, model, tmp_path / "results", report=False)
    scores = histobridge.evaluate(
        tmp_path / "results/patient-4711.geojson", slide.with_suffix(".xml")
    ).pooled
    assert scores.mean_f1 > 0.95 and scores.mean_dice > 0.9
    files = snapshot(model.folder)
    assert sorted(path.name for path in files) == [
        "learning-curves.png",
        "model.json",
        "model.onnx",
        "model.safetensors",
        "recipe.toml",
    ]
    for secret in ("patient-4711", str(tmp_path.parent), "site-packages"):
        assert not any(secret.encode() in content for content in files.values())
    assert (study.folder / "validation/model/patient-4711.jpg").exists()


def test_the_best_weights_are_kept(study, small, tmp_path, monkeypatch):
    run, seen = Validator.run, []

    def worsening(self, pipeline, runtimes, pixels):
        seen.append(runtimes["model"]._network.body.head.bias.detach().clone())
        validation = run(self, pipeline, runtimes, pixels)
        validation.score = 9 - len(seen)
        return validation

    monkeypatch.setattr(Validator, "run", worsening)
    model = train(study.folder, tmp_path / "model", steps=10, **small)
    assert torch.equal(model.network.body.head.bias, seen[0]) and not torch.equal(*seen)


def test_the_schedule_fits_itself_to_the_minutes(study, small, tmp_path, monkeypatch):
    clock, batch = [0.0], Sampler.batch

    def slow_batch(self, number):
        clock[0] += 10
        return batch(self, number)

    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    monkeypatch.setattr(loop, "core_count", lambda: 1)
    monkeypatch.setattr(Sampler, "batch", slow_batch)
    model = train(study.folder, tmp_path / "model", minutes=2, **small)
    assert (
        100 <= clock[0] <= 120
        and model.card.training["networks"]["model"]["steps"] == clock[0] / 10
    )


def test_an_interrupted_training_leaves_nothing(study, small, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Sampler, "batch", interrupt)
    with pytest.raises(KeyboardInterrupt):
        train(study.folder, tmp_path / "model", steps=9, **small)
    assert [path.name for path in tmp_path.iterdir()] == ["small.toml"]


def test_the_kidney_clean_up_is_used_only_where_it_is_harmless(study, tmp_path):
    glomeruli = study_of(tmp_path, lattice(95, 250, size=(1500, 800)), size=(1500, 800))
    for each, is_used in ((glomeruli, True), (study, False)):
        plan = plan_training(load_recipe("segnet"), each)
        assert (plan.cleanup[0][0].steps == PRESETS["glomeruli"]) == is_used


def test_a_mistyped_recipe_names_the_setting(cli, study, tmp_path):
    (tmp_path / "r.toml").write_text("pacth = 64")
    one_line_error(
        cli("train", study.folder, "--out", tmp_path / "m", "--recipe", tmp_path / "r.toml"),
        "r.toml",
        "pacth",
    )


def test_patches_are_balanced_aligned_and_never_show_held_out_labels(study):
    split = split_study(study)
    training, validation = split.training, split.validation
    assert training[0].labels.region.intersection(validation[0].labels.region).area == 0
    assert set(validation[0].labels.objects.classes) == {"Red", "Blue"}
    part = training[0]
    slide = study.open_slide(part.slide)
    targets = targets_of(part, slide.grid(), study.values)
    layers = [Layer(slide.view(slide.grid()), targets, 48)]
    recipe = Recipe(batch=300, object_share=1, augmentation="none")
    ((images, labels),) = Sampler(
        Places(training, study.classes, 0), lambda _: layers, recipe, 0
    ).batch(0)
    for name, color in (("Red", RED), ("Blue", BLUE)):
        assert (images[labels == study.values[name]] == color).all(axis=1).mean() > 0.999
    assert (labels == 1).sum() / (labels == 2).sum() == pytest.approx(1, abs=0.2)
    held_out = validation[0].labels.region.centroid
    assert targets.read(targets.grid.window)[int(held_out.y), int(held_out.x)] == 255


@pytest.mark.parametrize("name", AUGMENTATIONS)
def test_augmentation_moves_image_and_labels_together(name):
    def read(side):
        labels = np.zeros((side, side), np.uint8)
        labels[side // 2 - 30 : side // 2, side // 2 - 10 : side // 2 + 30] = 1
        return np.where(labels[..., None], 40, 230).astype(np.uint8).repeat(3, axis=2), labels

    for seed in range(40):
        image, labels = AUGMENTATIONS[name](read, 96, np.random.default_rng(seed))
        grey = image.mean(axis=2)
        assert image.shape == (96, 96, 3) and set(np.unique(labels)) == {0, 1}
        assert (
            (grey < (np.median(grey[labels == 1]) + np.median(grey)) / 2) != labels
        ).mean() < 0.006


def test_losses_leave_out_ignored_pixels():
    logits, labels = torch.randn(2, 3, 6, 6), torch.randint(3, (2, 6, 6))
    weights = torch.tensor([1.5, 3, 10])
    expected = torch.nn.functional.cross_entropy(logits[..., :4], labels[..., :4], weights)
    cropped = dice_cross_entropy(logits[..., :4], labels[..., :4])
    labels[..., 4:] = 255
    assert torch.isclose(weighted_cross_entropy(logits, labels, weights), expected)
    assert torch.isclose(dice_cross_entropy(logits, labels), cropped)
    assert dice_cross_entropy(logits, torch.full_like(labels, 255)) == 0


def test_the_loss_and_its_gradient_are_those_of_soft_dice_plus_cross_entropy():
    torch.manual_seed(0)
    logits = torch.randn(3, 5, 9, 7, dtype=torch.float64, requires_grad=True)
    labels = torch.randint(4, (3, 9, 7))  # the last class is absent
    labels[torch.rand(labels.shape) < 0.3] = 255
    known, truth = logits.movedim(1, -1)[labels != 255], labels[labels != 255]
    found, wanted = known.softmax(1)[:, 1:], torch.eye(5)[truth][:, 1:]
    dice = (2 * (found * wanted).sum(0) + 1) / (found.sum(0) + wanted.sum(0) + 1)
    expected = torch.nn.functional.cross_entropy(known, truth) + 1 - dice.mean()
    loss = dice_cross_entropy(logits, labels)
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each, logits) for each in (loss, expected)))


def test_the_papers_rate_drops_every_ten_of_thirty_epochs():
    optimiser = load_recipe("deeplab").optimiser
    rates = [
        optimiser.learning_rate * rate_share(optimiser, epoch / 30)
        for epoch in (0, 9, 10, 19, 20, 29)
    ]
    assert rates == pytest.approx([1e-3, 1e-3, 3e-4, 3e-4, 9e-5, 9e-5])


@pytest.mark.parametrize("augmentation", ["stain", "flips"])
def test_a_context_shows_the_same_place_in_the_same_way(study, augmentation):
    parts = split_study(study).training
    slide = study.open_slide(parts[0].slide)
    grids = slide.grid(), slide.grid().coarser(4)
    layers = [
        Layer(slide.view(g), targets_of(parts[0], g, study.values), size)
        for g, size in zip(grids, (64, 48), strict=True)
    ]
    sampler = Sampler(
        Places(parts, study.classes, 0),
        lambda _: layers,
        Recipe(batch=20, augmentation=augmentation),
        0,
    )
    (detail, _), (context, _) = sampler.batch(0)
    shrunk = detail.reshape(20, 16, 4, 16, 4, 3).mean(axis=(2, 4))
    aligned, shifted = (np.abs(shrunk - context[:, at : at + 16, 16:32]).mean() for at in (16, 17))
    assert aligned < shifted / 2


def test_calibration_takes_the_weights_bias_out_of_the_output():
    labels = (np.arange(100) < 10).astype(np.uint8).reshape(1, 10, 10)
    sampler = SimpleNamespace(batch=lambda _: [(None, labels)])
    for calibrate, expected in ((True, 0.1), (False, 0.5)):
        loss_of = build_loss(
            Recipe(loss="weighted-cross-entropy", calibrate=calibrate),
            2,
            sampler,
            "cpu",
        )
        candidates = torch.linspace(0.01, 0.99, 99)
        losses = [
            loss_of(
                torch.stack([1 - p, p]).log().view(1, 2, 1, 1).expand(1, 2, 10, 10),
                torch.tensor(labels).long(),
            )
            for p in candidates
        ]
        assert candidates[np.argmin(losses)] == pytest.approx(expected, abs=0.005)


def test_a_class_that_looks_like_glass_is_not_skipped_as_glass(small, tmp_path):
    slide = write_slide(tmp_path / "s.tif", painted(600, 200, (shapely.box(0, 0, 90, 200), TISSUE)))
    annotate(slide.with_suffix(".xml"), *(("Space", disc(x, 100, 30)) for x in (200, 350, 500)))
    import_xml(slide, tmp_path / "study")
    model = train(tmp_path / "study", tmp_path / "model", steps=1, **small)
    assert histobridge.segment(slide, model, tmp_path / "out").results.record.settings.keep_glass


def test_a_scene_with_oblong_pixels_is_learned_in_its_true_shape(small, tmp_path):
    """B4"""
    objects = lattice(14, 60)
    square = painted(900, 300, *((shape, RED) for _, shape in objects), ground=TISSUE)
    with tifffile.TiffWriter(scan := tmp_path / "scan.ome.tif") as tiff:
        for pixels, height in ((square, 1), (square[1::3], 3)):
            tiff.write(pixels, metadata={"PhysicalSizeX": 1, "PhysicalSizeY": height})
    flat = [(name, shapely.transform(shape, lambda xy: xy / (1, 3))) for name, shape in objects]
    annotate(tmp_path / "scan.series-1.xml", *flat)
    study = import_xml(scan, tmp_path / "study").study
    model = train(study, tmp_path / "model", steps=200, **small)
    results = histobridge.segment(scan, model, tmp_path / "results", report=False).results
    for name in ("scan.series-0", "scan.series-1"):
        areas = results.predictions(name).measurements["Area µm^2"]
        assert len(areas) == len(objects)
        assert np.median(areas) == pytest.approx(np.pi * 14**2, rel=0.1)
