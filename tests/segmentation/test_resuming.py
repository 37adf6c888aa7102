"""Kills, full disks and second runs."""

import errno
import os
import subprocess
import sys
import time

import numpy as np
import pytest
import shapely

import histobridge
from histobridge import segment
from histobridge.models.runtimes import OnnxRuntime, TileTooLargeError
from histobridge.raster.grid import Grid, Window
from histobridge.raster.tiles import TileStore
from tests.helpers import RED, TISSUE, annotate, disc, one_line_error, painted, write_slide

EXPORTS = ["qupath", "imagescope", "mask"]
KILLING = """
import os, sys, histobridge
from histobridge.raster.tiles import TileStore
owner, name = (TileStore, "put") if sys.argv[1] == "tile" else (os, "replace")
real, calls = getattr(owner, name), []
def fatal(*arguments):
    calls.append(real(*arguments))
    if len(calls) == int(sys.argv[2]):
        os._exit(9)
setattr(owner, name, fatal)
histobridge.segment(*sys.argv[3:], exports=["qupath", "imagescope", "mask"], tile=64, report=False)
"""


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    pixels = painted(512, 256, *((disc(x, 128, 30), RED) for x in (64, 256, 440)), ground=TISSUE)
    return write_slide(tmp_path_factory.mktemp("slides") / "a.tif", pixels)


@pytest.fixture
def run(slide, color_model):
    options = {"exports": EXPORTS, "tile": 64, "report": False, "device": "cpu"}
    return lambda out, **more: segment(slide, color_model, out, **options | more)


@pytest.fixture
def tiles(monkeypatch):
    seen, logits = [], OnnxRuntime.logits
    monkeypatch.setattr(OnnxRuntime, "logits", lambda s, x: seen.append(x.shape) or logits(s, x))
    return seen


def check_equal_to_uninterrupted(run, out):
    whole = run(out.with_name("whole")).results.folder
    for name in ("a.geojson", "a.xml", "objects.csv"):
        assert (out / name).read_bytes() == (whole / name).read_bytes()
    assert [len(entry.read()) for entry in histobridge.read_project(out / "qupath")] == [3]
    assert sorted(p.name for p in out.iterdir()) == sorted(p.name for p in whole.iterdir())
    assert run(out).skipped


@pytest.mark.parametrize(("at", "count"), [("tile", 20), *(("file", n) for n in range(1, 16, 2))])
def test_a_killed_run_continues(slide, color_model, run, tiles, tmp_path, at, count):
    arguments = map(str, (at, count, slide, color_model, tmp_path / "out"))
    assert subprocess.run([sys.executable, "-c", KILLING, *arguments]).returncode == 9
    run(tmp_path / "out")
    assert len(tiles) <= (32 - count if at == "tile" else 0)
    check_equal_to_uninterrupted(run, tmp_path / "out")


@pytest.mark.parametrize("count", range(1, 16, 2))
def test_a_run_that_filled_the_disk_continues(run, tmp_path, monkeypatch, count):
    calls = []

    def full(_):
        calls.append(None)
        if len(calls) >= count:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", full)
        run(tmp_path / "out")
    run(tmp_path / "out")
    check_equal_to_uninterrupted(run, tmp_path / "out")


def test_a_store_cut_off_anywhere_keeps_only_whole_tiles(tmp_path):
    path, grid = tmp_path / "tiles", Grid(8, 4)
    pixels, halves = np.arange(1, 33, dtype=np.uint8).reshape(4, 8), grid.window.tiles(4)
    with TileStore(grid, np.uint8(0), path) as store:
        for half in halves:
            store.put(half, pixels[half.within(grid.window)])
    whole, kept = path.read_bytes(), set()
    for length in range(len(whole) + 1):
        path.write_bytes(whole[:length] + bytes(40))
        with TileStore(grid, np.uint8(0), path) as store:
            kept.add(len(store.finished))
            for half in set(halves) - store.finished:
                store.put(half, pixels[half.within(grid.window)])
            np.testing.assert_array_equal(store.read(Window(0, 0, 8, 4)), pixels)
    assert kept == {0, 1, 2}


def test_tiles_of_other_settings_are_never_mixed_in(slide, color_model, run, tiles, tmp_path):
    arguments = map(str, ("tile", 20, slide, color_model, tmp_path / "out"))
    subprocess.run([sys.executable, "-c", KILLING, *arguments])
    run(tmp_path / "out", margin=16)
    assert len(tiles) == 32 and not (tmp_path / "out/.unfinished").exists()


def test_a_changed_region_is_noticed(run, tmp_path):
    annotate(tmp_path / "roi/a.geojson", ("Region*", shapely.box(0, 0, 300, 200)))
    run(tmp_path / "out", roi=tmp_path / "roi")
    annotate(tmp_path / "roi/a.geojson", ("Region*", shapely.box(0, 0, 500, 200)))
    with pytest.raises(histobridge.OutputError, match="region of interest"):
        run(tmp_path / "out", roi=tmp_path / "roi")


def test_a_run_on_another_machine_is_respected_until_it_is_stale(cli, slide, color_model, tmp_path):
    (claim := tmp_path / ".lock-by-node7").touch()
    command = ("segment", slide, "--model", color_model, "--out", tmp_path)
    one_line_error(cli(*command), "node7")
    os.utime(claim, (time.time() - 600,) * 2)
    assert cli(*command).status == 0


def test_a_tile_that_does_not_fit_is_halved(run, tmp_path, monkeypatch):
    logits = OnnxRuntime.logits

    def cramped(self, image):
        if image.size > 3 * 100 * 100:
            raise TileTooLargeError
        return logits(self, image)

    with monkeypatch.context() as patch:
        patch.setattr(OnnxRuntime, "logits", cramped)
        run(tmp_path / "small", tile=None)
    run(tmp_path / "large", tile=None)
    assert (tmp_path / "small/a.xml").read_bytes() == (tmp_path / "large/a.xml").read_bytes()
