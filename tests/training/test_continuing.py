"""Repeating, interrupting, resuming and fine-tuning, and the plan as a recipe."""

import errno
import os
import signal
import socket
import subprocess
import sys

import pytest
import shapely
import torch

import histobridge
from histobridge import import_xml, load_model, train
from histobridge.models import folder as model_folder
from histobridge.training import loop, optimiser
from histobridge.training.optimiser import Stepper
from histobridge.training.patches import Sampler
from histobridge.training.splits import split_study
from tests.helpers import annotated_slide, disc, one_line_error
from tests.training.studies import lattice, study_of


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def flags_of(small):
    return "--recipe", small["recipe"], "--encoder-weights", "none", "--device", "cpu"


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
    """A23"""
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
    assert names_in(tmp_path) == ["model", "small.toml", "whole"]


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


def test_a_file_saved_beside_an_interim_model_is_kept(study, small, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        at_batch(patch, 0, lambda: signal.raise_signal(signal.SIGINT))
        train(study, tmp_path / "model", steps=2, **small)
    (tmp_path / "model/notes.txt").write_text("mine")
    train(study, tmp_path / "model", steps=2, **small)
    assert (tmp_path / "model.backup-1/notes.txt").read_text() == "mine"


KILLING = """
import os, sys
from histobridge.cli.main import run
from histobridge.training import export
export.write_recipe = lambda *_: os._exit(9)
run(sys.argv[1:])
"""


def test_a_run_that_was_killed_while_writing_continues(cli, study, small, tmp_path, monkeypatch):
    """A23"""
    command = ("train", study.folder, *flags_of(small), "--steps", 2, "--out", tmp_path / "model")
    killed = subprocess.run([sys.executable, "-c", KILLING, *map(str, command)], timeout=240)
    assert killed.returncode == 9 and list(tmp_path.glob(".partial-*"))
    monkeypatch.setattr(Stepper, "step", lambda *_: pytest.fail("a step was made again"))
    assert cli(*command).status == 0
    assert names_in(tmp_path) == ["model", "small.toml"]


@pytest.mark.parametrize("written", [0, 1, 3])
def test_a_run_that_filled_the_disk_continues(cli, study, small, tmp_path, monkeypatch, written):
    """A23"""
    command = ("train", study.folder, *flags_of(small), "--steps", 2, "--out", tmp_path / "model")
    calls = []

    def full(_):
        calls.append(None)
        if len(calls) > written:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        one_line_error(cli(*command), f"{tmp_path / 'model'}: No space")
    assert not (tmp_path / "model").exists()
    again = cli(*command)
    assert again.status == 0 and ("finished by the interrupted run" in again.err) == bool(written)
    assert names_in(tmp_path) == ["model", "small.toml"]


@pytest.mark.parametrize(("stop", "kept"), [(4, 1), (6, 2)])
def test_ctrl_c_keeps_the_finished_folds(cli, small, tmp_path, monkeypatch, stop, kept):
    """A21"""
    for seed in range(3):
        objects = (("A", disc(x, 99, 20)) for x in range(40, 280, 50))
        annotated_slide(tmp_path / f"slides/{seed}.tif", *objects, seed=seed)
    study, out = import_xml(tmp_path / "slides", tmp_path / "study").study, tmp_path / "folds"
    command = ("train", study.folder, *flags_of(small), "--steps", 3, "--folds", 3, "--out", out)
    step, steps = Stepper.step, []

    def counting(*arguments):
        steps.append(None)
        if len(steps) == stop:
            signal.raise_signal(signal.SIGINT)
        return step(*arguments)

    monkeypatch.setattr(Stepper, "step", counting)
    stopped = cli(*command)
    assert stopped.status == 1 and f"{kept} of 3 folds are finished" in stopped.err
    first = (out / "fold-1/model.json").stat().st_mtime_ns
    one_line_error(cli(*command, "--seed", 1), "already exists")
    assert cli(*command).status == 0 and len(steps) == 9
    assert (out / "fold-1/model.json").stat().st_mtime_ns == first
    assert names_in(out) == ["cross-validation.json", "fold-1", "fold-2", "fold-3"]
    assert names_in(tmp_path) == ["folds", "slides", "small.toml", "study"]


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


def test_fine_tuning_keeps_the_output_of_a_respelled_class(small, tmp_path, monkeypatch):
    """A15"""
    studies = []
    for name in ("Tumor", "tumor"):
        objects = ((name, disc(x, 99, 20)) for x in range(40, 280, 50))
        slide = annotated_slide(tmp_path / f"{len(studies)}/a.tif", *objects)
        studies.append(import_xml(slide, slide.parent / "study").study)
    base = train(studies[0], tmp_path / "base", steps=2, **small)
    digest, hashed = model_folder.digest, []
    monkeypatch.setattr(
        model_folder, "digest", lambda path: hashed.append(path.name) or digest(path)
    )
    # Another seed, so that a new output layer would differ from the base model's.
    still = {"settings": {"optimiser.learning_rate": 1e-12}, "steps": 1, "seed": 7}
    tuned = train(studies[1], tmp_path / "tuned", from_model=base, **still)
    torch.testing.assert_close(tuned.network.body.head.weight, base.network.body.head.weight)
    assert tuned.classes == list(tuned.card.validation["earlier"]) == ["tumor"]
    assert tuned.card.training["from"] == base.fingerprint() and hashed.count("model.onnx") == 1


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


def under_torchrun(*arguments):
    launcher = ("torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = f"--master-port={free.getsockname()[1]}"
    command = (sys.executable, "-m", *launcher, port, *arguments)
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=240)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the threads' names in /proc")
def test_no_thread_of_the_process_group_outlives_it(tmp_path):
    """One that still runs while Python exits can abort the process."""
    (script := tmp_path / "script.py").write_text("""
from pathlib import Path
import torch
from histobridge.training.distributed import process_group, replicated

def has_threads():
    return any("gloo" in each.read_text() for each in Path("/proc/self/task").glob("*/comm"))

with process_group("cpu"):
    replicated(torch.nn.Linear(1, 1))
    assert has_threads()
assert not has_threads()
""")
    done = under_torchrun(script)
    assert done.returncode == 0, done.stderr


def test_two_processes_under_torchrun_average_their_gradients(study, small, tmp_path, monkeypatch):
    """One step of SGD is linear, so it must give the mean of what each batch gives alone."""
    sgd = '[optimiser]\nname = "sgd"\nlearning_rate = 0.1\nschedule = "constant"\n'
    small["recipe"].write_text(small["recipe"].read_text() + sgd)
    training = ("train", study.folder, *flags_of(small), "--steps", 1, "--out", tmp_path / "two")
    done = under_torchrun("-m", "histobridge", *training)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Wrote") == done.stderr.count("Plan (") == 1

    batch = Sampler.batch
    train(study, tmp_path / "first", steps=1, **small)
    monkeypatch.setattr(Sampler, "batch", lambda self, number: batch(self, number + 1))
    train(study, tmp_path / "second", steps=1, **small)
    first, second, both = (
        torch.cat([each.flatten() for each in load_model(tmp_path / name).network.parameters()])
        for name in ("first", "second", "two")
    )
    assert (both - (first + second) / 2).norm() < 0.02 * (first - second).norm()


@pytest.mark.parametrize("others", [{}, {"WORLD_SIZE": "4"}, {"MASTER_ADDR": "127.0.0.1"}])
def test_a_stray_rank_does_not_silence_training(cli, study, small, tmp_path, monkeypatch, others):
    for name, value in {"RANK": "3", **others}.items():
        monkeypatch.setenv(name, value)
    done = cli("train", study.folder, *flags_of(small), "--steps", 1, "--out", tmp_path / "m")
    assert "Plan (" in done.err and "Wrote" in done.out and load_model(tmp_path / "m").classes
