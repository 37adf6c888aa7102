"""The README's commands and Python, run as they are written, on synthetic slides."""

import re
import shlex
from pathlib import Path

import pytest
from safetensors.torch import save_file

from histobridge.cli.main import COMMANDS
from histobridge.models.networks.encoders import ResNetEncoder
from tests.helpers import RED, TISSUE, annotate, disc, painted, write_slide

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text("utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", README, re.DOTALL)


def test_the_commands_and_snippets_run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number, name in enumerate(("slides/a", "slides/b", "new-slides/biopsy-7")):
        shapes = [disc(x + number, 100, 20) for x in (60, 150, 240)]
        slide = write_slide(
            Path(f"{name}.tif"), painted(300, 200, *((s, RED) for s in shapes), ground=TISSUE)
        )
        annotate(slide.with_suffix(".xml"), *(("Red", shape) for shape in shapes))
    save_file(ResNetEncoder(3).state_dict(), "weights")
    monkeypatch.setattr("histobridge.models.networks.encoders._download", lambda _: Path("weights"))
    lines = [
        shlex.split(line, comments=True) for block in blocks("sh") for line in block.splitlines()
    ]
    # The demo has a test of its own, and CI runs make.
    commands = [words[1:] for words in lines if words[0] == "histobridge" and words[1] != "demo"]
    assert {"import-xml", "train", "segment", "review"} <= {words[0] for words in commands}
    for words in commands:
        outcome = cli(*words, *["--steps", 2] * (words[0] == "train"))
        assert outcome.status == 0, (words, outcome.err)
        assert outcome.out.splitlines()[-1].startswith("Wrote ") or words[0] == "evaluate", words
    assert blocks("python")
    for snippet in blocks("python"):
        exec(snippet, {})


@pytest.mark.parametrize("name", COMMANDS)
def test_every_help_has_an_example(cli, name):
    assert re.search(rf"Examples?:\s+histobridge {name}", cli(name, "--help").out)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
