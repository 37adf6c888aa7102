"""Time and bytes written for cohorts of small synthetic slides, so mostly for bookkeeping."""

import argparse
import atexit
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import tifffile

from benchmarks.common import helper, print_header, print_row, timed

EXPORTS = ("--export=qupath", "--export=imagescope", "--export=mask")


def write_slides(folder, count):
    """Each has six red squares, and a corner that makes it unlike any other."""
    folder.mkdir()
    image = np.full((128, 384, 3), (200, 140, 190), np.uint8)
    for x in range(16, 384, 64):
        image[48:80, x : x + 32] = 230, 20, 20
    for number in range(count):
        image[0, :4, 0] = list(number.to_bytes(4))
        scale = {"resolution": (1e4, 1e4), "resolutionunit": "centimeter"}
        tifffile.imwrite(folder / f"{number}.tif", image, tile=(128, 128), **scale)


def correct(results):
    """Delete an object from every second slide's XML."""
    for path in sorted(results.glob("*.xml"))[::2]:
        path.write_bytes(re.sub(rb"(?s)<Region .*?</Region>", b"", path.read_bytes(), count=1))


def measured(*words):
    """Seconds, and the megabytes that the command passed to the system's write calls."""
    seconds, _, output = timed(sys.executable, "-m", "benchmarks.cohort", "--", *words)
    return seconds, int(re.search(r"wchar: (\d+)", output)[1]) / 1e6


def run_cohort(folder, model, count):
    slides, results = folder / "slides", folder / "results"
    write_slides(slides, count)
    segment = "segment", slides, "--model", model, "--out", results, *EXPORTS
    runs = {"`segment`, every export": measured(*segment), "The same again": measured(*segment)}
    correct(results)
    runs["`review`"] = measured("review", results)
    runs["`review --accept-all --into`"] = measured(
        "review", results, "--accept-all", "--into", folder / "study"
    )
    runs["`segment --into`"] = measured(*segment, "--into", slides)
    return runs


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--slides", nargs="+", type=int, default=[20, 200, 2000])
    counts, table = options.parse_args().slides, {}
    with tempfile.TemporaryDirectory() as work:
        helper("inputs", "red_model", model := Path(work, "model"))
        for count in counts:
            with tempfile.TemporaryDirectory(dir=work) as folder:
                for name, run in run_cohort(Path(folder), model, count).items():
                    table.setdefault(name, []).append(run)
    print_header("Command", *(f"{count:,} slides" for count in counts), "Last step: time, bytes")
    for name, runs in table.items():
        ratios = np.divide(runs[-1], runs[-2])
        cells = (f"{seconds:.1f} s, {megabytes:.1f} MB" for seconds, megabytes in runs)
        print_row(name, *cells, "{:.1f}×, {:.1f}×".format(*ratios))


def run_command():
    from histobridge.cli.main import main

    del sys.argv[1]
    atexit.register(lambda: print(Path("/proc/self/io").read_text()))
    main()


if __name__ == "__main__":
    run_command() if sys.argv[1:2] == ["--"] else main()
