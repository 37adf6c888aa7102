from pathlib import Path

import pytest

from histobridge.slides.discovery import annotation_file_for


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
    assert annotation_file_for(tmp_path / slide).samefile(tmp_path / name)
    assert annotation_file_for(Path("elsewhere", slide), tmp_path).samefile(tmp_path / name)
    assert annotation_file_for(tmp_path / slide, suffixes=[".qpdata"]) is None


def test_a_folder_is_listed_once(tmp_path, monkeypatch):
    listings, original = [], Path.iterdir
    monkeypatch.setattr(Path, "iterdir", lambda path: listings.append(path) or original(path))
    assert not any(annotation_file_for(tmp_path / f"{number}.svs") for number in range(20))
    assert listings == [tmp_path]
