import random
import re
import struct
import tracemalloc

import numpy as np
import pytest
import shapely

from histobridge.errors import InputError
from histobridge.formats import read_annotations
from histobridge.formats.qupath import read_project

JAVA = b"\xac\xed\x00\x05"
HUGE = struct.pack(">I", 2**31 - 1)


def java_array(name):
    return b"ur" + struct.pack(">H", len(name)) + name + bytes(8) + b"\x02\0\0xp"


def vertex(x):
    vertices = f'<Vertices><Vertex X="{x}" Y="1"/></Vertices>'
    return (
        f"<Annotations><Annotation><Region>{vertices}</Region></Annotation></Annotations>".encode()
    )


BAD = {
    "empty": b"",
    "picture": b"\x89PNG\r\n\x1a\n" + bytes(50),
    "other xml": b"<html/>",
    "other json": b'{"version": 1}',
    "list of numbers": b"[1, 2]",
    "cut xml": b"<Annotations><Annotation>",
    "cut json": b'{"type": "FeatureCollection", "features": [',
    "deep xml": b"<Annotations>" + b"<a>" * 100_000,
    "deep json": b"[" * 100_000,
    "deep children": b'{"type":"Feature","properties":{"childObjects":[' * 5000 + b"]}}" * 5000,
    "entities": b'<!DOCTYPE a [<!ENTITY b "c">]><Annotations Name="&b;"/>',
    "word for a number": vertex("left"),
    "nan": vertex("nan"),
    "far away": vertex("9" * 40),
    "nan in json": b'{"type": "Point", "coordinates": [NaN, 1]}',
    "huge floats": JAVA + java_array(b"[F") + HUGE,
    "huge list": JAVA + java_array(b"[Ljava.lang.Object;") + HUGE,
    "huge text": JAVA + b"\x7c" + HUGE * 2,
    "huge block": JAVA + b"\x7a" + HUGE,
    "deep stream": JAVA + java_array(b"[[F") + b"\0\0\0\1uq\0\x7e\0\0" * 100_000,
}


@pytest.mark.parametrize("name", BAD)
def test_bad_files_get_one_line_in_little_memory(tmp_path, name):
    path = tmp_path / "bad.xml"
    path.write_bytes(BAD[name])
    tracemalloc.start()
    try:
        with pytest.raises(InputError) as raised:
            read_annotations(path)
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()
    assert str(raised.value).startswith(str(path)) and len(str(raised.value)) < 500


def test_an_oversized_file_is_refused_unread(aperio, monkeypatch):
    monkeypatch.setattr("histobridge.support.text.MAX_FILE_BYTES", 20)
    with pytest.raises(InputError, match="over the limit"):
        aperio.read(aperio.layer())


def test_a_data_file_cut_anywhere_is_refused(latest, tmp_path):
    whole = (latest / "project/data/1/data.qpdata").read_bytes()
    for length in [*range(0, len(whole), 37), *range(len(whole) - 8, len(whole))]:
        (tmp_path / "a.qpdata").write_bytes(whole[:length])
        with pytest.raises(InputError):
            read_annotations(tmp_path / "a.qpdata")


def mutated(content, rng):
    changed = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.randrange(len(changed))
        start = rng.randrange(len(changed))
        piece = rng.choice([rng.randbytes(1), b"p", b"\xff" * 4, b"", content[start : start + 9]])
        changed[at : at + rng.choice([len(piece), len(piece), 1])] = piece
    return changed


@pytest.mark.parametrize(
    ("name", "rounds"),
    [
        ("project/data/1/data.qpdata", 1500),
        ("project/data/2/data.qpdata", 500),
        ("detections.qpdata", 500),
        ("expected/1.geojson", 300),
    ],
)
@pytest.mark.usefixtures("detections_file")
def test_mutated_files_load_or_are_refused(latest, tmp_path, through, name, rounds):
    content, rng, refused = (latest / name).read_bytes(), random.Random(0), 0
    for number in range(rounds):
        (tmp_path / "a").write_bytes(mutated(content, rng))
        try:
            found = read_annotations(tmp_path / "a")
        except InputError:
            refused += 1
        else:
            assert shapely.is_valid(found.geometries).all()
            if number % 20 == 0:
                through(through(found, ".geojson"), ".xml")
    assert 0 < refused < rounds


@pytest.mark.parametrize(
    "content", ["", "{", "[]", '{"images": [1]}', '{"images": [{}]}', "[" * 9999]
)
def test_a_damaged_project_is_refused(tmp_path, content):
    (tmp_path / "project.qpproj").write_text(content)
    with pytest.raises(InputError, match=r"project\.qpproj"):
        read_project(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32", "latin-1", "cp1252"])
@pytest.mark.parametrize("suffix", [".xml", ".geojson"])
def test_other_encodings_give_the_same_result(aperio, through, tmp_path, encoding, suffix):
    layer = aperio.layer(aperio.square(0.5, 7.25, Text="µ ß"), Name="Glomérule sclérosé")
    clean = through(aperio.read(layer), suffix)
    text = (tmp_path / f"trip{suffix}").read_text("utf-8")
    if suffix == ".xml":
        text = '<?xml version="1.0" encoding="utf-8"?>\n' + re.sub(r"(\d)\.(\d)", r"\1,\2", text)
    (tmp_path / "É.TXT").write_text(text, encoding, newline="\r\n")
    np.testing.assert_equal(vars(read_annotations(tmp_path / "É.TXT")), vars(clean))


@pytest.mark.parametrize(("encoding", "name"), [("Shift_JIS", "腫瘍"), ("windows-1251", "Опухоль")])
def test_a_declared_encoding_is_believed(tmp_path, encoding, name):
    layer = f'<Annotations><Annotation Name="{name}"/></Annotations>'
    (tmp_path / "a.xml").write_text(f'<?xml version="1.0" encoding="{encoding}"?>{layer}', encoding)
    assert read_annotations(tmp_path / "a.xml").class_names == [name]
