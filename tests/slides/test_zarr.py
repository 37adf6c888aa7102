"""OME-Zarr, written here as its specification lays it out."""

import shutil
import sys

import numpy as np
import pytest
import zarr

from histobridge import InputError, open_slide
from histobridge.slides.discovery import find_slides
from histobridge.slides.identity import fingerprint
from tests.slides.pictures import error, read_whole, squares, stained

TYPES = {"t": "time", "c": "channel"}


def write_image(group, pixels, mpp, version="0.4", axes="tczyx", unit="micrometer", **more):
    datasets = []
    for level in range(2):
        values = pixels[:: 2**level, :: 2**level].transpose(
            ["yxc".index(a) for a in axes if a in "yxc"]
        )
        values = np.expand_dims(values, [at for at, a in enumerate(axes) if a in "tz"])
        chunks = [64 if a in "yx" else 1 for a in axes]
        shards = [2 * side for side in chunks] if version == "0.5" else None
        group.create_array(str(level), data=values, chunks=chunks, shards=shards)
        scale = [mpp * 2**level if a in "yx" else 1 for a in axes]
        steps = {"coordinateTransformations": [{"type": "scale", "scale": scale}]}
        datasets.append({"path": str(level), **(steps if version >= "0.4" else {})})
    described = [
        {"name": a, "type": TYPES.get(a, "space"), **({"unit": unit} if a in "yx" and unit else {})}
        for a in axes
    ]
    stated = {"0.2": {}, "0.3": {"axes": list(axes)}}.get(version, {"axes": described})
    attributes = {"multiscales": [{"version": version, "datasets": datasets, **stated}], **more}
    group.attrs.update({"ome": attributes} if version == "0.5" else attributes)


def write_zarr(path, pixels, mpp=2, version="0.4", **options):
    group = zarr.create_group(path, zarr_format=3 if version == "0.5" else 2)
    write_image(group, pixels, mpp, version, **options)
    return path


@pytest.mark.parametrize(
    ("version", "axes", "dtype"),
    [
        ("0.2", "tczyx", "u1"),
        ("0.3", "cyx", "u1"),
        ("0.4", "tczyx", ">u2"),
        ("0.4", "yxc", "u1"),
        ("0.5", "cyx", "u2"),
    ],
)
def test_every_version_gives_the_same_picture(tmp_path, version, axes, dtype):
    pixels = stained(600, 700)
    values = pixels if dtype == "u1" else (pixels.astype(int) << 4).astype(dtype)
    path = write_zarr(tmp_path / "s.ome.zarr", values, 500, version, axes=axes, unit="nanometer")
    np.testing.assert_array_equal(read_whole(path), pixels)
    with open_slide(path) as slide:
        assert slide.mpp == (0.5 if version >= "0.4" else None)
        view = slide.view(grid := slide.grid().coarser(2))
        np.testing.assert_array_equal(view.read(grid.window), pixels[::2, ::2])


def test_a_scale_without_a_unit_is_no_pixel_size(tmp_path):
    assert open_slide(write_zarr(tmp_path / "s.zarr", stained(), 1, unit=None)).mpp is None


def test_channels_go_by_what_the_viewer_is_told(tmp_path):
    shown = {"channels": [{"color": color} for color in ("0000FF", "00FF00", "FF0000")]}
    path = write_zarr(tmp_path / "s.zarr", stained()[..., ::-1], omero=shown)
    assert error(read_whole(path), stained()) == 0
    shown = {"channels": [{"label": name} for name in ("DAPI", "CD3", "CD8")]}
    with pytest.raises(InputError, match="not brightfield"):
        read_whole(write_zarr(tmp_path / "f.zarr", stained(), omero=shown))


def test_a_converted_scan_is_segmented_scene_by_scene(segmented, tmp_path):
    root = zarr.create_group(path := tmp_path / "slides/scan.ome.zarr", zarr_format=2)
    root.attrs["bioformats2raw.layout"] = 3
    images = {
        "label": np.zeros((300, 300, 3), np.uint8),
        "20x_01": squares(),
        "20x_02": squares(seed=1),
    }
    for number, pixels in enumerate(images.values()):
        write_image(root.create_group(str(number)), pixels, 2)
    root.create_group("OME")
    elements = "".join(f'<Image Name="{name}"><Pixels/></Image>' for name in images)
    (path / "OME/METADATA.ome.xml").write_text(f"<OME>{elements}</OME>")
    outcome, areas = segmented(tmp_path / "slides")
    assert outcome.status == 0
    assert areas == {f"scan.series-{n}": pytest.approx([6400] * 2, rel=0.02) for n in (1, 2)}

    shutil.copytree(path, tmp_path / "elsewhere/renamed")
    shutil.rmtree(path)
    assert "2 skipped" in segmented(tmp_path / "elsewhere")[0].out


def test_a_store_is_known_by_its_pixels(tmp_path):
    first, same, other = (
        write_zarr(tmp_path / f"{n}.zarr", stained(seed=n // 2)) for n in range(3)
    )
    (same / ".DS_Store").write_bytes(b"x")
    write_zarr(same / "labels", squares())
    assert fingerprint(first) == fingerprint(same) != fingerprint(other)


def test_a_damaged_chunk_is_an_error(tmp_path):
    path = write_zarr(tmp_path / "s.zarr", stained())
    next((path / "0").glob("0*")).write_bytes(b"cut")
    with pytest.raises(InputError, match="cannot be read"):
        read_whole(path)


def test_without_the_extra_the_message_names_it(tmp_path, monkeypatch):
    write_zarr(tmp_path / "s.zarr", stained())
    monkeypatch.setitem(sys.modules, "zarr", None)
    with pytest.raises(InputError, match=r"histobridge\[zarr\]"):
        open_slide(*find_slides(tmp_path))


def test_stores_that_differ_in_one_chunk_are_two_slides_and_a_copy_is_listed_once(
    segmented, tmp_path
):
    pixels = squares(640, 480)
    write_zarr(tmp_path / "s/a.ome.zarr", pixels)
    shutil.copytree(tmp_path / "s/a.ome.zarr", tmp_path / "s/copy.ome.zarr")
    for number, x in enumerate((301, 365, 429)):
        changed = pixels.copy()
        changed[301, x, 0] -= 1
        write_zarr(tmp_path / f"s/b{number}.ome.zarr", changed)
    outcome, areas = segmented(tmp_path / "s")
    assert sorted(areas) == ["a", "b0", "b1", "b2"] and outcome.out.count("\na ") == 1
