"""Files that are read in pieces give what they give whole."""

import json

import numpy as np
import pytest
import shapely

from histobridge import Annotations, InputError, read_annotations, write_annotations
from tests.helpers import disc


@pytest.fixture
def objects():
    rng, count = np.random.default_rng(0), 60
    outlines = [disc(30 * n, 50, 12).simplify(0.5) for n in range(count)]
    outlines[7] = outlines[7].difference(disc(210, 50, 4))
    names = rng.choice(["", "", "", 'é Id="1"'], count).tolist()
    return Annotations.of(outlines, classes="A", names=names)


def check_same(found, expected):
    assert found.names.tolist() == expected.names.tolist()
    assert (shapely.hausdorff_distance(found.geometries, expected.geometries) < 0.01).all()


@pytest.mark.parametrize("block", [5, 700, 1 << 20])
def test_xml_in_blocks_of_any_size(objects, tmp_path, monkeypatch, block):
    monkeypatch.setattr("histobridge.formats.parsing._BLOCK", block)
    write_annotations(objects, path := tmp_path / "a.xml")
    check_same(read_annotations(path), objects)
    start = path.read_text("utf-8").index('<Region Id="2"')
    text = path.read_text("utf-8")
    end = text.index("</Region>", start) + len("</Region>")
    path.write_text(f"{text[:start]}<!--{text[start:end]}-->{text[end:]}", "utf-8")
    check_same(read_annotations(path), objects[np.arange(len(objects)) != 1])


def test_our_geojson_after_an_edit_by_hand(objects, tmp_path):
    write_annotations(objects, path := tmp_path / "a.geojson")
    header, first, *rest = path.read_text("utf-8").splitlines()
    spread = json.dumps(json.loads(first.rstrip(",")), indent=1)
    path.write_text("\n".join([header, f"{spread},", *rest]), "utf-8")
    check_same(read_annotations(path), objects)
    path.write_text("\n".join([header, first, *rest[:9]]), "utf-8")
    with pytest.raises(InputError, match="damaged"):
        read_annotations(path)


def test_our_geojson_after_a_program_that_writes_every_number_as_a_float(objects, tmp_path):
    write_annotations(objects, path := tmp_path / "a.geojson")
    path.write_text(json.dumps(json.loads(path.read_bytes(), parse_int=float)))
    check_same(found := read_annotations(path), objects)
    assert found.colors == {"A": objects.color_of("A")}
