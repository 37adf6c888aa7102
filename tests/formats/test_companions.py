from pathlib import Path

import pytest

from histobridge.formats.table import SUFFIXES
from histobridge.slides.pairing import pair_files


@pytest.mark.parametrize(
    ("slide", "name"),
    [
        ("a.b.svs", "A.B.XML"),
        ("\u00e9.svs", "e\u0301.geojson"),
        ("a.ome.tif", "a.xml"),
        ("a.ndpi", "a.ndpi.ndpa"),
    ],
)
def test_the_file_is_found_however_it_is_spelled(tmp_path, slide, name):
    for each in (name, "a.b.c.xml"):
        (tmp_path / each).touch()
    beside, elsewhere = tmp_path / slide, Path("elsewhere", slide)
    assert pair_files([beside], None, SUFFIXES)[beside].samefile(tmp_path / name)
    assert pair_files([elsewhere], tmp_path, SUFFIXES)[elsewhere].samefile(tmp_path / name)
    assert pair_files([beside], None, [".qpdata"]) == {}
