import runpy
from pathlib import Path

import shapely

from tests.helpers import annotate

EXAMPLES = Path(__file__).parents[1] / "examples"


def run_example(monkeypatch, name, *arguments):
    monkeypatch.setattr("sys.argv", [name, *map(str, arguments)])
    runpy.run_path(str(EXAMPLES / name))


def test_class_areas(monkeypatch, capsys, tmp_path):
    run_example(
        monkeypatch,
        "class_areas.py",
        annotate(tmp_path / "a.xml", ("A", shapely.box(0, 0, 20, 20))),
    )
    assert capsys.readouterr().out == "A: 1 objects, 400 px²\n"


def test_synthetic_loop(monkeypatch, capsys, tmp_path):
    run_example(monkeypatch, "synthetic_loop.py", tmp_path, 0.01)
    assert "Sclerotic: Dice" in capsys.readouterr().out
    assert (tmp_path / "results/qupath/project.qpproj").exists()
