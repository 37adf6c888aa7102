"""Segment a slide on two tile grids, and compare the results."""

import argparse
import tempfile
from pathlib import Path

import tifffile

import histobridge


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("slide", type=Path)
    options.add_argument("models", type=Path, nargs="+")
    arguments = options.parse_args()
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as name:
            for tile in (None, 192):
                histobridge.segment(
                    arguments.slide,
                    model,
                    Path(name, str(tile)),
                    tile=tile,
                    exports="mask",
                    report=False,
                )
            first, second = map(tifffile.imread, Path(name).glob("*/*.mask.ome.tif"))
        same = ((first == second) & (first > 0)).sum()
        print(
            f"{model}: Dice {2 * same / ((first > 0).sum() + (second > 0).sum()):.4f}", flush=True
        )


if __name__ == "__main__":
    main()
