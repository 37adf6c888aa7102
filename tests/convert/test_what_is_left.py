"""What `convert` keeps when it is stopped, and what it says of the things that it leaves out."""

from pathlib import Path
from unittest.mock import patch

import pytest

from histobridge import convert, import_xml, read_project
from histobridge.formats.convert.sources import Source
from tests.convert.archive import add_case, statuses
from tests.helpers import snapshot


@pytest.fixture
def cases(tmp_path):
    for name in "abc":
        add_case(tmp_path, f"slides/{name}", "Tumor")
    return tmp_path / "slides"


def ctrl_c_at(name):
    read = Source.read

    def interrupted(source, *arguments):
        if source.file.name == name:
            raise KeyboardInterrupt
        return read(source, *arguments)

    return patch.object(Source, "read", interrupted)


@pytest.mark.parametrize("to", ["qupath", "geojson"])
def test_ctrl_c_keeps_what_was_finished(cli, cases, tmp_path, to):
    out = tmp_path / "out"
    with ctrl_c_at("c.xml"):
        assert "What was finished is kept" in cli("convert", cases, out, "--to", to).err
    assert statuses(out) == [("a.xml", "converted"), ("b.xml", "converted")]
    if to == "qupath":
        assert [len(entry.read()) for entry in read_project(out)] == [1, 1]
    again = convert(cases, out, to=to)
    assert statuses(out) == [(f"{name}.xml", "converted") for name in "abc"]
    assert again.new_entries == [3] * (to == "qupath")


def test_ctrl_c_does_not_replace_a_project_by_a_part(cases, tmp_path):
    convert(cases, tmp_path / "out")
    before = snapshot(tmp_path / "out")
    with ctrl_c_at("c.xml"), pytest.raises(KeyboardInterrupt):
        convert(cases, tmp_path / "out", force=True)
    assert snapshot(tmp_path / "out") == before


def test_what_is_passed_over_has_one_row_and_one_line(cli, cases, tmp_path):
    import_xml(cases, cases / "2025/study")
    others = {"dataset.json": '{"a": 1}', "scanner.xml": "<Scan/>", "notes.txt": "seen"}
    for name, text in others.items():
        (cases / name).write_text(text)
    outcome = cli("convert", cases, tmp_path / "out")
    passed = [name for name, status in statuses(tmp_path / "out") if status == "passed over"]
    assert passed == sorted([*others, "study"])
    assert [outcome.err.count(name) for name in (*others, str(Path("2025/study")))] == [1] * 4
