from pathlib import Path

import pytest

import histobridge
from benchmarks.cohort import correct, write_slides

COUNTERS = Path("/proc/self/io")


def bytes_moved(command):
    """Those that it reads, and those that it writes."""

    def counters():
        return [int(line.split()[1]) for line in COUNTERS.read_text().splitlines()[:2]]

    before = counters()
    command()
    return [now - then for now, then in zip(counters(), before, strict=True)]


def costs(home, model, count):
    home.mkdir()
    slides, out, exports = home / "slides", home / "results", ["qupath", "imagescope", "mask"]
    write_slides(slides, count)
    found = bytes_moved(
        lambda: histobridge.segment(slides, model, out, exports=exports, report=False)
    )
    correct(out)
    return found + bytes_moved(lambda: histobridge.review(out, accept_all=True, report=False))


@pytest.mark.skipif(not COUNTERS.exists(), reason="only Linux counts a process's bytes")
def test_ten_times_the_slides_cost_ten_times_the_bytes(tmp_path, color_model):
    """A24"""
    costs(tmp_path / "loading the modules", color_model, 1)
    few, many = (costs(tmp_path / str(count), color_model, count) for count in (6, 60))
    assert max(large / small for small, large in zip(few, many, strict=True)) <= 11
