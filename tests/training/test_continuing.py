"""Repeating, interrupting, resuming and fine-tuning, and the plan as a recipe."""

import signal
import socket
import subprocess
import sys

import pytest
import shapely
import torch

import histobridge
from histobridge import import_xml, load_model, train
from histobridge.training import loop, optimiser
from histobridge.training.patches import Sampler
from histobridge.training.splits import split_study
from tests.helpers import annotated_slide, disc, one_line_error
from tests.training.studies import lattice, study_of


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


def at_batch(monkeypatch, number, action):
    batch = Sampler.batch

    def acting(self, asked):
        if asked == number:
            action()
        return batch(self, asked)

    monkeypatch.setattr(loop, "core_count", lambda: 1)
    monkeypatch.setattr(Sampler, "batch", acting)


def test_a_seed_and_a_number_of_steps_give_one_model(study, small, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        train(study.folder, tmp_path / name, steps=6, seed=seed, **small)
    assert weights(tmp_path / "a") == weights(tmp_path / "b") != weights(tmp_path / "c")


def test_ctrl_c_keeps_a_model_and_the_same_call_ends_as_if_uninterrupted(
    study, small, tmp_path, monkeypatch
):
    options = {"steps": 14, "device": "cpu", **small}
    train(study.folder, tmp_path / "whole", **options)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        at_batch(patch, 5, lambda: signal.raise_signal(signal.SIGINT))
        train(study.folder, tmp_path / "model", **options)
    early = load_model(tmp_path / "model")
    assert early.card.training["networks"]["model"]["steps"] == 6 and early.network
    with pytest.raises(histobridge.OutputError):
        train(study.folder, tmp_path / "model", **options | {"seed": 5})
    at_batch(monkeypatch, 5, lambda: pytest.fail("a step was made again"))
    train(study.folder, tmp_path / "model", **options)
    assert weights(tmp_path / "model") == weights(tmp_path / "whole")
    assert not list(tmp_path.glob(".*"))


def test_a_crash_continues_from_the_last_checkpoint(study, small, tmp_path, monkeypatch):
    options = {"steps": 8, "device": "cpu", **small}
    train(study.folder, tmp_path / "whole", **options)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(loop, "_SECONDS_BETWEEN_CHECKPOINTS", 0)
        at_batch(patch, 7, lambda: 1 / 0)
        train(study.folder, tmp_path / "model", **options)
    at_batch(monkeypatch, 6, lambda: pytest.fail("a step was made again"))
    train(study.folder, tmp_path / "model", **options)
    assert weights(tmp_path / "model") == weights(tmp_path / "whole")


def test_the_plan_is_a_recipe_that_gives_the_same_model(cli, study, tmp_path):
    plan, quick = tmp_path / "plan.toml", {"steps": 2, "encoder_weights": "none", "device": "cpu"}
    assert "Red: objects about 32 µm across" in cli("train", study.folder, "--plan", plan).out
    train(study.folder, tmp_path / "auto", **quick)
    plan.write_text(plan.read_text("utf-8").replace("fill_holes = true", "fill_holes = false"))
    edited = train(study.folder, tmp_path / "edited", recipe=plan, **quick)
    assert weights(tmp_path / "edited") == weights(tmp_path / "auto")
    assert [group.steps.fill_holes for group in edited.card.cleanup] == [False]
    plan.write_text(plan.read_text().replace('"Blue"', '"Green"'))
    one_line_error(
        cli("train", study.folder, "--recipe", plan, "--out", tmp_path / "m"), "Green", status=2
    )


def test_fine_tuning_keeps_the_base_validation_and_takes_a_new_class(small, tmp_path):
    objects = lattice(16, 70)
    first = study_of(tmp_path / "first", objects)
    base = train(first.folder, tmp_path / "base", steps=2, **small)
    (end,) = base.card.held_out.values()
    # With other annotations on the same slide, the cut would fall elsewhere.
    slide = first.folder.parent / "patient-4711.tif"
    histobridge.write_annotations(
        histobridge.Annotations.of(
            [disc(450, 150, 16), disc(520, 150, 16)], classes=["Blue", "Red"]
        ),
        slide.with_suffix(".xml"),
    )
    grown = import_xml(slide, tmp_path / "grown").study
    assert split_study(grown).held_out != base.card.held_out
    (part,) = split_study(grown, base.card).training
    assert part.labels.region.intersection(shapely.box(*end)).area == 0

    still = {"optimiser.learning_rate": 1e-12}
    tuned = train(grown.folder, tmp_path / "tuned", from_model=base, steps=1, settings=still)
    assert tuned.classes == ["Blue", "Red"]
    old, new = (model.network.body.head.weight for model in (base, tuned))
    torch.testing.assert_close(new[[0, 2]], old)


def test_base_validation_slides_stay_out_of_training_in_another_study(small, tmp_path):
    for seed in range(3):
        annotated_slide(tmp_path / f"slides/{seed}.tif", ("A", disc(99, 99, 30)), seed=seed)
    first = import_xml(tmp_path / "slides", tmp_path / "first").study
    base = train(first.folder, tmp_path / "base", steps=1, **small).card
    for slide in first.slides:
        slide.split = "train" if slide.split == "validation" else "validation"
    split = split_study(first, base)
    assert [part.slide.fingerprint for part in split.validation] == base.validation_slides
    assert [part.slide.fingerprint for part in split.training] == base.training_slides


def test_a_class_on_one_slide_is_still_validated(tmp_path):
    rare = [("Rare", disc(x, 160, 12)) for x in range(20, 300, 40)]
    for seed in range(3):
        common = ("A", disc(99, 60, 30))
        annotated_slide(tmp_path / f"{seed}.tif", common, *(rare * (seed == 0)), seed=seed)
    split = split_study(import_xml(tmp_path, tmp_path / "study").study)
    for side in (split.training, split.validation):
        assert any("Rare" in part.labels.objects.classes for part in side)
    assert "for 'Rare'" in split.description


def test_a_batch_that_does_not_fit_goes_in_parts(study, small, tmp_path, monkeypatch):
    run_batch, sizes = optimiser.run_batch, []

    def cramped(network, batch):
        sizes.append(len(batch[0][0]))
        if sizes[-1] > 1:
            raise torch.OutOfMemoryError
        return run_batch(network, batch)

    monkeypatch.setattr(optimiser, "run_batch", cramped)
    train(study.folder, tmp_path / "model", steps=2, **small)
    assert sizes == [4, 2, *[1] * 8]


def test_two_processes_under_torchrun_learn_from_both_their_batches(study, small, tmp_path):
    launcher = ("torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = f"--master-port={free.getsockname()[1]}"
    flags = ("--recipe", small["recipe"], "--encoder-weights", "none", "--device", "cpu")
    training = ("train", study.folder, *flags, "--steps", 4, "--out", tmp_path / "two")
    command = (sys.executable, "-m", *launcher, port, "-m", "histobridge", *training)
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Wrote") == done.stderr.count("Plan (") == 1
    one = train(study.folder, tmp_path / "one", steps=4, device="cpu", **small)
    heads = [model.network.body.head.weight for model in (one, load_model(tmp_path / "two"))]
    assert not torch.allclose(*heads, atol=1e-4)
