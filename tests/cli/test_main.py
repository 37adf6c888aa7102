import json
import subprocess
import sys

import pytest

from histobridge.cli.main import COMMANDS
from tests.helpers import annotated_slide, disc, one_line_error

MODULES_AFTER = """
import sys
from histobridge.cli.main import run
assert run(sys.argv[1:]) == 0
print(*sys.modules)
"""


@pytest.fixture
def slide(tmp_path):
    return annotated_slide(tmp_path / "s.tif", ("A", disc(50, 50, 20)))


@pytest.mark.parametrize("command", ["--help", "convert", "segment"])
def test_torch_is_not_imported(tmp_path, slide, color_model, command):
    arguments = {
        "--help": [],
        "convert": [slide.with_suffix(".xml"), tmp_path / "a.geojson"],
        "segment": [slide, "--model", color_model, "--out", tmp_path / "out", "--device", "cpu"],
    }[command]
    output = subprocess.check_output(
        [sys.executable, "-c", MODULES_AFTER, command, *arguments], text=True
    )
    modules = set(output.splitlines()[-1].split())
    assert "typer" in modules and not modules & {"torch", "monai"}


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(cli, command):
    assert f"histobridge {command}" in cli(command, "--help").out.partition("Example")[2]


def test_a_wrong_call_exits_with_2(cli, slide):
    assert cli("convert").status == 2
    one_line_error(
        cli("import-xml", slide, "--out", slide.parent / "x", "--class", "A"), "--class", status=2
    )


@pytest.mark.parametrize("fault", ["missing", "empty", "truncated", "wrong kind"])
@pytest.mark.parametrize(
    "command",
    [
        "info BAD.xml",
        "info BAD.tif",
        "convert BAD.xml OUT.geojson",
        "import-xml BAD.tif --out OUT",
        "import-qupath BAD.qpproj --out OUT",
        "rasterize BAD.xml --slide SLIDE --out OUT.ome.tif",
        "rasterize XML --slide BAD.tif --out OUT.ome.tif",
        "vectorize BAD.tif --out OUT.xml",
        "train BAD.tif --out OUT",
        "segment BAD.tif --model MODEL --out OUT",
        "segment SLIDE --model BAD.tif --out OUT",
        "segment SLIDE --model MODEL --roi BAD.xml --out OUT",
        "evaluate BAD.xml XML",
        "evaluate XML BAD.tif",
        "evaluate XML XML --roi BAD.xml",
        "report BAD.tif",
    ],
)
def test_a_bad_file_gives_one_line_and_no_output(
    cli, tmp_path, monkeypatch, slide, color_model, command, fault
):
    monkeypatch.chdir(tmp_path)
    (bad,) = (word for word in command.split() if word.startswith("BAD"))
    files = [slide.read_bytes(), slide.with_suffix(".xml").read_bytes()]
    right, wrong = files if bad.endswith(".tif") else files[::-1]
    if fault != "missing":
        content = {"empty": b"", "truncated": right[: len(right) // 2], "wrong kind": wrong}[fault]
        (tmp_path / bad).write_bytes(content)
    before = set(tmp_path.iterdir())
    names = {"SLIDE": slide, "XML": slide.with_suffix(".xml"), "MODEL": color_model}
    one_line_error(cli(*(names.get(word, word) for word in command.split())), bad)
    assert set(tmp_path.iterdir()) == before


def test_the_demo_runs_the_public_commands_and_info_knows_all_it_wrote(cli, tmp_path):
    out = tmp_path / "demo"
    outcome = cli("demo", "--out", out, "--minutes", 0.02)
    assert outcome.status == 0
    commands = [line.split()[2] for line in outcome.out.splitlines() if line.startswith("$ ")]
    assert commands == ["import-xml", "train", "segment", "evaluate"]
    assert (out / "results/report/index.html").exists()
    kinds = {
        "train/biopsy-1.tif": "slide",
        "train/biopsy-1.xml": "annotations",
        "study": "study",
        "study/masks/biopsy-1.mask.ome.tif": "mask",
        "model": "model",
        "results": "results",
        "results/qupath": "QuPath project",
    }
    for name, kind in kinds.items():
        assert json.loads(cli("info", out / name, "--json").out)["kind"] == kind
        assert cli("info", out / name).out.startswith(f"kind: {kind}")
    assert json.loads(cli("info", out / "train/biopsy-1.xml", "--json").out)["objects"] == 78
    one_line_error(cli("demo", "--out", out), "--force")
