"""Time and memory on generated slides of 100,000 × 80,000 pixels, and of a tenth of that."""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.common import helper, histobridge, print_header, print_row

SIZES = {"tenth": (31_623, 25_298), "whole": (100_000, 80_000)}
# Discs along each side of a 4,096-pixel cell, their radius, and whether they are holes.
CASES = {"sparse": (3, 180, ""), "million": (46, 12, ""), "holes": (11, 60, "holes")}


def commands(slide, model, folder):
    drawn, mask, results = slide.with_suffix(".xml"), folder / "mask.ome.tif", folder / "results"
    return {
        "import-xml": (slide, "--out", folder / "study"),
        "rasterize": (drawn, "--slide", slide, "--out", mask),
        "vectorize": (mask, "--out", folder / "traced.geojson"),
        "segment": (slide, "--model", model, "--out", results, "--no-report"),
        "evaluate": (results / f"{slide.stem}.geojson", drawn, "--json"),
        "report": (results,),
    }


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("work", type=Path, help="keeps the generated inputs")
    options.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    options.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    given = options.parse_args()
    given.work.mkdir(exist_ok=True)
    if not (model := given.work / "model").exists():
        helper("inputs", "red_model", model)
    print_header("Case", *(f"`{name}`" for name in commands(model, model, model)), "Dice")
    for case in given.only:
        for size in given.sizes:
            slide = given.work / f"{case}-{size}.tif"
            if not slide.with_suffix(".xml").exists():
                helper("inputs", "discs", slide, *SIZES[size], *CASES[case])
            with tempfile.TemporaryDirectory(dir=given.work) as folder:
                steps = commands(slide, model, Path(folder))
                runs = {name: histobridge(name, *words) for name, words in steps.items()}
            cells = (
                f"{seconds:.1f} s, {megabytes:.0f} MB" for seconds, megabytes, _ in runs.values()
            )
            dice = json.loads(runs["evaluate"][2])["pooled"]["mean_dice"]
            print_row(f"{case}, {size}", *cells, f"{dice:.3f}")


if __name__ == "__main__":
    main()
