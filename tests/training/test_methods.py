"""Each method end to end, and what is particular to the multiresolution ones."""

import json
import signal

import numpy as np
import pytest
import shapely

import histobridge
from benchmarks.lungs import make_lung
from histobridge.models.heatmaps import Structures, size_weights
from histobridge.raster.grid import Grid
from histobridge.training.folds import assign_folds
from histobridge.training.optimiser import Stepper
from histobridge.training.splits import split_in_two, split_study
from histobridge.training.two_stage import tune_weighting
from tests.helpers import ArrayRaster, one_line_error

QUICK = {"steps": 2, "encoder_weights": "none"}
TINY = {"patch": 32, "batch": 2, "validations": 1}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lungs")
    for seed in range(6):
        make_lung(folder / f"patient{seed // 2}-{seed}.tif", seed=seed, side=320)
    return histobridge.import_xml(folder, folder / "study", patient_pattern=r"patient\d").study


@pytest.mark.parametrize(
    "recipe",
    [
        "deeplab-light",
        "segnet-light",
        "unet-light",
        "dilatednet-light",
        "multires-light",
        "multires-joint",
        "context-light",
    ],
)
def test_a_recipe_trains_and_segments_without_seams(cli, study, tmp_path, recipe):
    flags = ("--recipe", recipe, "--steps", 12, "--mpp", 1.5, "--encoder-weights", "none")
    changes = (
        "patch=64",
        "batch=2",
        "validations=1",
        "cleanup={}",
        "normalise_color=true",
        "correct_darkened=true",
    )
    assert (
        cli(
            "train",
            study.folder,
            "--out",
            tmp_path / "m",
            *flags,
            *(f"--set={each}" for each in changes),
        ).status
        == 0
    )
    slide = study.folder.parent / "patient0-0.tif"
    for tile in (64, 1024):
        histobridge.segment(
            slide, tmp_path / "m", tmp_path / str(tile), tile=tile, exports="mask", report=False
        )
    masks = [next((tmp_path / str(tile)).glob("*.tif")) for tile in (64, 1024)]
    assert histobridge.evaluate(*masks).pooled.global_accuracy >= 0.99


def test_the_two_stages_learn_from_different_patients_or_places(study):
    training = split_study(study).training
    first, second = ({part.slide.patient for part in half} for half in split_in_two(training))
    assert first and second and not first & second
    (one,), (other,) = split_in_two(training[:1])
    assert one.labels.region.intersection(other.labels.region).area == 0


def test_an_interrupted_training_resumes_inside_a_network(study, tmp_path, monkeypatch):
    options = {
        "recipe": "multires-light",
        "settings": TINY | {"second_stage.resolutions": 2},
        **QUICK,
    }
    whole = histobridge.train(study.folder, tmp_path / "whole", **options)
    step, calls = Stepper.step, []

    def counting(*arguments):
        calls.append(1)
        if len(calls) == 3 * options["steps"] + 1:  # within the fourth network
            signal.raise_signal(signal.SIGINT)
        return step(*arguments)

    monkeypatch.setattr(Stepper, "step", counting)
    with pytest.raises(KeyboardInterrupt):
        histobridge.train(study.folder, tmp_path / "model", **options)
    assert not (tmp_path / "model").exists()
    resumed = histobridge.train(study.folder, tmp_path / "model", **options)
    assert len(calls) == len(resumed.card.networks) * options["steps"]
    for path in whole.folder.glob("*.safetensors"):
        assert (resumed.folder / path.name).read_bytes() == path.read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "whole"]


def test_tuning_gives_each_size_to_the_expert_that_gets_it_right():
    truth = np.zeros((64, 64), np.uint8)
    truth[4:8, 4:8] = truth[20:60, 20:60] = 1
    fine, coarse = np.zeros_like(truth), np.zeros((32, 32), np.uint8)
    fine[4:8, 4:8] = fine[20:60, 20:30] = fine[0:16, 30:60] = 1
    coarse[10:30, 10:30] = coarse[10:13, 2:5] = 1
    grid = Grid(64, 64, 1, 1.0)
    experts = [
        Structures(ArrayRaster(np.dstack([mask * 2, mask * 255]), each))
        for mask, each in ((fine, grid), (coarse, grid.coarser(2)))
    ]
    held_out = [(ArrayRaster(truth, grid), experts, shapely.box(0, 0, 64, 64))]
    weighting = tune_weighting(held_out, {1: np.array([1e6])}, 0)[1]
    assert size_weights(np.array([16, 480]), weighting, 0) == pytest.approx([1, 0], abs=0.1)


def test_folds_keep_patients_whole_and_give_mean_and_spread(cli, study, tmp_path):
    assert sorted({slide.patient for slide in fold}.pop() for fold in assign_folds(study, 3)) == [
        f"patient{n}" for n in range(3)
    ]
    command = (
        "train",
        study.folder,
        "--out",
        tmp_path / "cv",
        "--recipe",
        "unet-light",
        "--steps",
        3,
        "--set",
        "patch=32",
    )
    one_line_error(cli(*command, "--folds", 4), "3 patient(s)")
    assert "split by patient" in cli(*command, "--folds", 3).out
    summary = json.loads((tmp_path / "cv/cross-validation.json").read_bytes())
    dice = [fold["Alveolus"]["dice"] for fold in summary["folds"]]
    assert summary["classes"]["Alveolus"]["dice"] == pytest.approx(
        {"mean": np.mean(dice), "sd": np.std(dice, ddof=1)}
    )
    for number, fold in enumerate(assign_folds(study, 3), 1):
        card = histobridge.load_model(tmp_path / f"cv/fold-{number}").card
        assert not {slide.fingerprint for slide in fold} & {
            *card.training_slides,
            *card.validation_slides,
        }


def test_noise_on_every_scale_leaves_a_context_model_with_one_answer(study, tmp_path):
    settings = {"validations": 1, "patch": 32}
    histobridge.train(
        study.folder, tmp_path / "m", recipe="context-light", settings=settings, steps=120
    )
    clean, lost = histobridge.noise_test(
        tmp_path / "m", study.folder, probabilities=(0, 1), locations=200
    ).values()
    assert sum(bool(f1) for f1 in lost.values()) <= 1 < sum(bool(f1) for f1 in clean.values())


@pytest.mark.parametrize(
    ("change", "words"), [("pacth=3", "pacth"), ("architecture.options.variant=Z", "A to J")]
)
def test_a_wrong_setting_is_named(cli, study, tmp_path, change, words):
    outcome = cli(
        "train", study.folder, "--out", tmp_path / "m", "--recipe", "context-light", "--set", change
    )
    one_line_error(outcome, words, status=2)
