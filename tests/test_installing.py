"""What each platform gets, and what works there."""

import subprocess
import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

from tests.helpers import annotated_slide, disc, one_line_error

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
REQUIRED = {each.name: each for each in map(Requirement, PROJECT["dependencies"])}
LINES = (ROOT / "constraints.txt").read_text().splitlines()
TESTED = {each.name: each for each in (Requirement(line) for line in LINES if line[0].isalpha())}
WITHOUT_TORCH = """
import sys
sys.modules.update(torch=None, monai=None)
from histobridge.cli.main import run
for command in sys.argv[1:]:
    assert run(command.split()) == 0, command
"""


def test_the_torch_that_monai_does_not_import_with_is_ruled_out():
    """E8"""
    assert "2.16.0" not in REQUIRED["torch"].specifier


def test_every_dependency_has_a_tested_version_that_it_admits():
    for name, requirement in REQUIRED.items():
        (tested,) = TESTED[name].specifier
        assert tested.version in requirement.specifier, name


def test_all_but_training_works_without_torch(tmp_path, color_model, cli, monkeypatch):
    """E8"""
    monkeypatch.chdir(tmp_path)
    annotated_slide(Path("slides/a.tif"), ("Red", disc(50, 50, 20)))
    commands = [
        "convert slides project/project.qpproj",
        "import-qupath project --out study",
        f"info {color_model}",
        f"segment slides --model {color_model} --out results --export qupath --export mask",
        "review results --accept a --into study",
        "evaluate results slides",
        "vectorize study/masks/a.mask.ome.tif --out a.xml",
    ]
    subprocess.run([sys.executable, "-c", WITHOUT_TORCH, *commands], check=True)
    monkeypatch.setitem(sys.modules, "torch", None)
    for flags in ("--out model", "--out model --folds 2", "--plan plan.toml"):
        one_line_error(cli("train", "study", *flags.split()), "needs torch")


def test_the_encoder_is_fetched_at_one_commit(monkeypatch):
    """E8"""
    from histobridge.models.networks import encoders

    asked = []
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **k: asked.append(k))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **k: asked.append(k) or "w")
    encoders._download(encoders.ResNetEncoder.pretrained)
    assert [each["revision"] for each in asked] == ["bbd144b3e5565108aad885f145491d11bc6ce807"] * 2


def test_the_hub_gets_a_timeout_that_a_timer_can_hold(monkeypatch):
    from huggingface_hub import constants

    from histobridge.models.networks import encoders

    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: "weights")
    encoders._download(encoders.ResNetEncoder.pretrained)
    assert constants.HF_HUB_ETAG_TIMEOUT * 1000 < 2**31
