import gzip
import json
import logging
import random
import tempfile
import zipfile

import numpy as np
import pytest
import shapely

from histobridge.annotations import Annotations
from histobridge.errors import InputError
from histobridge.formats import read_annotations, write_annotations
from histobridge.formats.geojson.reading import stated_origin
from histobridge.formats.table import QUPATH_SUFFIXES, annotation_files, format_of
from histobridge.slides.info import SlideInfo
from histobridge.slides.pairing import pair_files


def square(name, side=4):
    ring = [[0, 0], [side, 0], [side, side], [0, side], [0, 0]]
    geometry = {"type": "Polygon", "coordinates": [ring]}
    feature = {"type": "Feature", "geometry": geometry, "properties": {"classification": name}}
    return json.dumps(feature).encode()


def zipped(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("form", ["gz", "zip", "gz in zip"])
@pytest.mark.parametrize("name", ["expected/1.geojson", "project/data/1/data.qpdata"])
def test_a_compressed_file_reads_as_the_plain_one(latest, tmp_path, name, form):
    """C4"""
    plain, path = latest / name, tmp_path / "a"
    if form == "gz":
        path.write_bytes(gzip.compress(plain.read_bytes()))
    elif form == "zip":
        zipped(path, {f"in/{plain.name}": plain.read_bytes(), f"__MACOSX/._{plain.name}": "x"})
    else:
        zipped(path, {f"{plain.name}.gz": gzip.compress(plain.read_bytes())})
    np.testing.assert_equal(vars(read_annotations(path)), vars(read_annotations(plain)))
    assert format_of(path) == format_of(plain)


@pytest.mark.parametrize("name", ["a.geojson.gz", "A.JSON.GZ", "a.zip", "a.geojson.zip"])
def test_it_is_found_in_a_folder_and_beside_its_slide(tmp_path, name):
    """C4"""
    path, slide = tmp_path / name, tmp_path / "a.svs"
    if name.endswith("zip"):
        zipped(path, {"a.geojson": square("A")})
    else:
        path.write_bytes(gzip.compress(square("A")))
    assert annotation_files(tmp_path) == [path]
    assert pair_files([slide], None, QUPATH_SUFFIXES) == {slide: path}


def test_our_origin_is_seen_through_gzip(tmp_path):
    write_annotations(Annotations.of([shapely.Point(9, 9)]), tmp_path / "a.json", origin=(3, 4))
    (tmp_path / "a.gz").write_bytes(gzip.compress((tmp_path / "a.json").read_bytes()))
    assert stated_origin(tmp_path / "a.gz") == (3, 4)


def test_the_files_of_a_zip_are_joined_unless_one_names_the_slide(tmp_path):
    members = {"a.geojson": square("A"), "b.json": square("B"), "x.txt": "", "y.json": '{"k": 1}'}
    path = zipped(tmp_path / "all.zip", members)
    found = read_annotations(path)
    assert found.classes.tolist() == ["A", "B"]
    assert "a.geojson, b.json" in found.notes[0] and "x.txt, y.json" in found.notes[1]
    slide = SlideInfo(tmp_path / "b.svs", 9, 9, 1.0)
    assert read_annotations(path, slide=slide).classes.tolist() == ["B"]


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({}, "no annotation file"),
        ({"a.svs": "x"}, "no annotation file"),
        ({"p/project.qpproj": "{}", "p/data/1/data.qpdata": "x"}, "QuPath project"),
        ({"a.xml": "<Annotations/>", "b.xml": "<Annotations/>"}, "one of several"),
        ({"a.json": square("A"), "b.json": square("B")[:-9]}, "in b.json, this GeoJSON is damaged"),
        ({f"{n}.json": "[]" for n in range(1001)}, "over 1,000 files"),
    ],
)
def test_other_archives_are_named(tmp_path, members, cause):
    with pytest.raises(InputError, match=cause) as raised:
        read_annotations(zipped(tmp_path / "a.zip", members))
    assert raised.value.path == tmp_path / "a.zip"


def test_a_bomb_is_refused_early_and_leaves_nothing(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    bomb = gzip.compress(b"[") + gzip.compress(b" " * 10**7) * 100
    # Reading on to the damage at its end would give another message.
    (tmp_path / "a.gz").write_bytes(bomb + b"damage")
    for path in (tmp_path / "a.gz", zipped(tmp_path / "a.zip", {"a.json.gz": bomb})):
        with pytest.raises(InputError, match="300 times its size"):
            read_annotations(path)
    assert not list(scratch.iterdir())


def test_the_size_limit_is_on_what_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr("histobridge.formats.compression.MAX_FILE_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to over the limit"):
        read_annotations(zipped(tmp_path / "a.zip", {"a.json": square("A") + b" " * 1000}))


def test_a_damaged_archive_is_refused_or_reads_the_same(tmp_path):
    rng, path, refused = random.Random(0), tmp_path / "a", 0
    forms = gzip.compress(square("A")), zipped(path, {"a.json": square("A")}).read_bytes()
    for content in map(bytearray, forms * 300):
        content[rng.randrange(len(content))] = rng.randrange(256)
        path.write_bytes(content[: rng.choice([None, None, rng.randrange(len(content))])])
        try:
            assert read_annotations(path).geometries[0].area == 16
        except InputError:
            refused += 1
    assert 0 < refused < 600


def test_a_folder_is_searched_below_and_says_what_it_passed_over(tmp_path, caplog):
    wanted = {
        "a.geojson": b"{",
        "p1/a.json": square("A"),
        "p1/b.xml": b"",
        "p2/x/a.xml": b"<Annotations/>",
    }
    others = {
        "coco.json": b'{"images": [{"file_name": "a.png"}]}',
        "p1/clinical.xml": b'<?xml version="1.0"?><bcr:patient/>',
        "p2/table.csv.gz": gzip.compress(b"a,b"),
    }
    ours = {"out/run.json": b'{"format_version": 2}', "out/a.geojson": square("A")}
    for name, content in (wanted | others | ours).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    with caplog.at_level(logging.WARNING):
        assert annotation_files(tmp_path) == [tmp_path / name for name in wanted]
    for name, kind, line in zip(others, ["COCO", "bcr:", "archive"], caplog.messages, strict=True):
        assert line.startswith(str(tmp_path / name)) and kind in line
