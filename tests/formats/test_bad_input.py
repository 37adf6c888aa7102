import json
import os
import random
import re
import struct
import tracemalloc
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
import shapely

from histobridge.annotations import Annotations
from histobridge.errors import InputError
from histobridge.formats import read_annotations, write_annotations
from histobridge.formats.qupath import read_project
from histobridge.slides.info import SlideInfo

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


ROUNDS = int(os.environ.get("MUTATION_ROUNDS", 400))
ODD_VALUES = [None, True, -1, 2.5, 10**30, "", "a", "NaN", "1e999", [], [[]], [1], ["a"], {}, [{}]]
TOKEN = re.compile(rb'"[^"]*"|-?\d[\d.]*|(?<=>)[^<\s]+(?=<)')
REAL_XML = ["aperio/types_0123.xml", "aperio/geoshape_types0to7.xml", "asap/all_types.xml"]
REAL_XML += ["halo/all_types.annotations", "ndpa/handmade_mixed.ndpa"]


def mutated(content, rng):
    """Changed bytes seldom leave valid JSON or XML, so their values are swapped as well."""
    if content.startswith((b"{", b"[")) and rng.random() < 0.8:
        top = holder = json.loads(content)
        while True:
            key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            if not (holder[key] and isinstance(holder[key], dict | list)) or rng.random() < 0.15:
                break
            holder = holder[key]
        holder[key] = rng.choice(ODD_VALUES)
        if rng.random() < 0.2:
            del holder[key]
        return json.dumps(top).encode()
    if b"<" in content[:4] and rng.random() < 0.8:
        tokens = list(TOKEN.finditer(content))
        old, new = rng.choice(tokens), rng.choice([rng.choice(tokens)[0].decode(), *ODD_VALUES])
        quote = b'"' * old[0].startswith(b'"')
        value = quote + str(new).strip('"').encode() + quote
        return content[: old.start()] + value + content[old.end() :]
    changed = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.randrange(len(changed))
        start = rng.randrange(len(changed))
        piece = rng.choice([rng.randbytes(1), b"p", b"\xff" * 4, b"", content[start : start + 9]])
        changed[at : at + rng.choice([len(piece), len(piece), 1])] = piece
    return changed


def check_mutations(path, read, through, rounds=ROUNDS):
    content, rng, refused = path.read_bytes(), random.Random(0), 0
    for number in range(rounds):
        path.write_bytes(mutated(content, rng))
        try:
            found = read(path)
        except InputError:
            refused += 1
        else:
            assert shapely.is_valid(found.geometries).all()
            if number % 20 == 0:
                through(through(found, ".geojson"), ".xml")
    assert 0 < refused < rounds


@pytest.mark.parametrize(
    "name",
    [
        "project/data/1/data.qpdata",
        "project/data/2/data.qpdata",
        "detections.qpdata",
        "expected/1.geojson",
    ],
)
@pytest.mark.usefixtures("detections_file")
def test_mutated_files_load_or_are_refused(latest, through, name):
    check_mutations(latest / name, read_annotations, through)


@pytest.mark.parametrize("name", REAL_XML)
def test_mutated_xml_loads_or_is_refused(data, tmp_path, through, name):
    (path := tmp_path / "a").write_bytes((data / "formats" / name).read_bytes())
    slide = SlideInfo(tmp_path / "a.ndpi", 9999, 9999, 0.25, centre_offset_nm=(0, 0))
    check_mutations(path, partial(read_annotations, slide=slide), through, ROUNDS // 4)


@pytest.mark.parametrize("name", ["project.qpproj", "classifiers/classes.json"])
def test_mutated_projects_load_or_are_refused(latest, through, name):
    def read(_):
        return Annotations.concatenate([entry.read() for entry in read_project(latest / "project")])

    check_mutations(latest / "project" / name, read, through, ROUNDS // 4)


@pytest.mark.parametrize("bug", [AttributeError, IndexError, KeyError, TypeError, ValueError])
@pytest.mark.parametrize(
    ("function", "name"),
    [
        ("qupath.qpdata_reader._roi", "project/data/1/data.qpdata"),
        ("qupath.java.decode_text", "project/data/1/data.qpdata"),
        ("geojson.properties.class_name", "expected/1.geojson"),
        ("aperio.reading._layer_class", "a.xml"),
    ],
)
def test_a_bug_of_ours_fails_the_mutation_test(latest, through, monkeypatch, function, name, bug):
    """A27"""
    write_annotations(latest / "expected/1.geojson", latest / "a.xml")
    monkeypatch.setattr(f"histobridge.formats.{function}", Mock(side_effect=bug))
    with pytest.raises(bug):
        check_mutations(latest / name, read_annotations, through)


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


@pytest.mark.parametrize("declaration", ["", '<?xml version="1.0" encoding="ISO-8859-1"?>'])
@pytest.mark.parametrize(
    ("encoding", "name"), [("latin-1", "é"), ("latin-1", "Ü ×"), ("utf-8", "≥5 ×"), ("cp1252", "–")]
)
def test_a_few_odd_letters_are_never_taken_for_another_encoding(
    tmp_path, declaration, encoding, name
):
    layer = f'<Annotations><Annotation Name="{name}"/></Annotations>'
    (tmp_path / "a.xml").write_text(declaration * (encoding != "cp1252") + layer, encoding)
    assert read_annotations(tmp_path / "a.xml").class_names == [name]
