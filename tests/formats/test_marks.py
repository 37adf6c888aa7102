import json
import uuid
from dataclasses import replace

import numpy as np
import pytest
import shapely
from lxml import etree

from histobridge.annotations import Annotations
from histobridge.formats import read_annotations, write_annotations

MIXED = Annotations.of(
    [shapely.box(0, 0, 5, 5), shapely.box(0, 0, 5, 5), shapely.box(9, 9, 12, 12)],
    classes="Glomerulus",
    predicted=[True, True, False],
)


def test_the_mark_survives_every_conversion_and_leaves_the_class(through):
    back = through(through(through(MIXED, ".geojson"), ".xml"), ".geojson")
    assert back.predicted.tolist() == [True, True, False]
    assert back.class_names == ["Glomerulus"]
    assert len({uuid.UUID(text) for text in back.ids[:2]}) == 2


@pytest.mark.parametrize("lost", ["metadata", "id"])
def test_either_the_id_or_the_metadata_is_enough(tmp_path, lost):
    path = tmp_path / "a.geojson"
    write_annotations(MIXED, path)
    features = json.loads(path.read_text())["features"]
    for feature in features:
        (feature if lost == "id" else feature["properties"]).pop(lost, None)
    path.write_text(json.dumps(features))
    assert read_annotations(path).predicted.tolist() == [True, True, False]


def test_an_accepted_prediction_loses_the_mark(through):
    accepted = replace(through(MIXED, ".geojson"), predicted=np.zeros(3, bool))
    assert not through(accepted, ".geojson").predicted.any()


def test_a_region_drawn_into_a_predicted_layer_is_the_persons_own(tmp_path, aperio):
    path = tmp_path / "a.xml"
    write_annotations(MIXED[:2], path)
    tree = etree.parse(path)
    tree.find(".//Region").set("Text", "looks wrong")
    tree.find(".//Regions").append(etree.fromstring(aperio.square(20, 30)))
    tree.write(path)
    assert read_annotations(path).predicted.tolist() == [True, True, False]


def test_the_layers_mark_stands_in_when_regions_lose_theirs(tmp_path):
    path = tmp_path / "a.xml"
    write_annotations(MIXED, path)
    tree = etree.parse(path)
    for attributes in tree.iterfind(".//Region/Attributes"):
        attributes.clear()
    tree.write(path)
    assert read_annotations(path).predicted.tolist() == [True, True, False]
