from pathlib import Path

import pytest

from histobridge.support.files import stem_of


@pytest.mark.parametrize(
    ("name", "stem"),
    [
        ("a.geojson.gz", "a"),
        ("a.JSON.GZ", "a"),
        ("a.geojson.zip", "a"),
        ("a.v2.zip", "a.v2"),
        ("a.v2.geojson.gz", "a.v2"),
        ("a.ome.zarr", "a"),
        ("a.ome.zarr#1", "a.series-1"),
        ("a.mask.ome.tif", "a"),
    ],
)
def test_companions_share_a_stem(name, stem):
    assert stem_of(Path(name)) == stem
