"""Opening a slide and reading all of it, against another clone of histobridge."""

import json
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.common import parser, print_header, print_row

SLIDES = {
    "JPEG TIFF with a pyramid": "kidney/test/VAN0008.tif",
    "JPEG SVS": "formats/slides/cmu1_small.svs",
    "JPEG 2000 SVS": "formats/slides/j2k_rgb_no_mpp.svs",
    "OME-TIFF": "faults/slides/pyramid.ome.tif",
    "JPEG picture": "nuclei/test/TCGA-2Z-A9J9-01A-01-TS1.jpg",
}
DOWNSAMPLES, ROUNDS = (1, 4), 7
READ = """
import json, sys, time, zlib
import cv2
from histobridge import open_slide

def read(downsample, each=len):
    started = time.perf_counter()
    with open_slide(sys.argv[1]) as slide:
        view = slide.view(slide.grid().coarser(downsample))
        found = [each(view.read(window)) for window in view.grid.window.tiles(1024)]
    return time.perf_counter() - started, found

downsample = int(sys.argv[2])
checksums = read(downsample, lambda pixels: zlib.crc32(pixels.tobytes()))[1]
print(json.dumps([min(read(downsample)[0] for _ in range(3)), checksums]))
"""


def read(clone, slide, downsample):
    command = [sys.executable, "-c", READ, slide, str(downsample)]
    environment = os.environ | {"PYTHONPATH": str(clone)}
    return json.loads(subprocess.check_output(command, cwd=clone, env=environment))


def main():
    options = parser(__doc__)
    options.add_argument("other", type=Path, help="the clone to compare with")
    given = options.parse_args()
    clones = Path(__file__).parents[1], given.other.resolve()
    print_header("Slide", "Downsample", "Milliseconds", "Over the other's", "Same pixels")
    for kind, name in SLIDES.items():
        for downsample in DOWNSAMPLES:
            slide = given.data.resolve() / name
            rounds = [[read(clone, slide, downsample) for clone in clones] for _ in range(ROUNDS)]
            ours, theirs = map(min, zip(*rounds, strict=True))
            ratio = f"{ours[0] / theirs[0]:.2f}"
            print_row(kind, downsample, f"{1000 * ours[0]:.1f}", ratio, ours[1] == theirs[1])


if __name__ == "__main__":
    main()
