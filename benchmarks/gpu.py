"""Training and segmenting on a GPU beside MONAI, then the papers' full-size recipes.

It makes synthetic biopsies, so it needs no data. Everything is timed as a whole process.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from benchmarks.common import (
    helper,
    histobridge,
    print_header,
    print_row,
    scores,
    side_by_side,
    timed,
)

PEERS = Path(__file__).with_name("peers")
RECIPES = ["deeplab", "segnet", "unet", "dilatednet", "context", "multires"]


def training(home, given):
    print_header(f"{given.steps} steps of auto", "Seconds", "MONAI's over ours")
    flags = ("--steps", given.steps, "--device", given.device, "--out", home / "model")
    ours = histobridge("train", home / "study", *flags)[0]
    peer = PEERS / "train_with_monai.py", home / "model", home / "study", given.steps, given.device
    theirs = timed(sys.executable, "-W", "ignore", *peer)[0]
    print_row("`train`, with validation and export", f"{ours:.1f}", f"{theirs / ours:.1f}")
    print_row("A plain MONAI loop, without", f"{theirs:.1f}", "")


def segmenting(home, given):
    model, network = home / "model", home / "network.pt"
    helper("inputs", "torchscript", model, network)
    mpp = json.loads((model / "model.json").read_bytes())["mpp"]
    print_header("Slide to polygons", "MONAI", "Ours", "Times faster", "Dice", "Ours on the CPU")
    for copies in given.copies:
        slide, found = home / f"{copies}.tif", home / "monai.geojson"
        helper("inputs", "biopsies", home / "test/0.tif", slide, copies)
        peer = PEERS / "with_monai.py", slide, network, mpp, found, given.device
        runs = [timed(sys.executable, "-W", "ignore", *peer)]
        for device in ("cpu", given.device):
            flags = ("--model", model, "--device", device, "--cleanup", "none", "--no-report")
            runs.append(histobridge("segment", slide, *flags, "--out", home / "out", "--force"))
        same = json.loads(helper("checks", "polygons", home / f"out/{copies}.geojson", found))
        theirs, on_cpu, ours = (f"{seconds:.1f} s, {peak:.0f} MB" for seconds, peak, _ in runs)
        ratio = f"{runs[0][0] / runs[2][0]:.1f}"
        print_row(
            f"{4096 * copies:,} px square", theirs, ours, ratio, f"{same['dice']:.3f}", on_cpu
        )


def full_size(job):
    home, given, name = job
    model, results, shared = home / name, home / f"{name}-results", ("--device", given.device)
    flags = ("--recipe", name, "--steps", given.recipe_steps, "--mpp", 2, "--set", "validations=2")
    histobridge("train", home / "study", *flags, *shared, "--out", model)
    histobridge(
        "segment", home / "test", "--model", model, *shared, "--out", results, "--no-report"
    )
    pooled = scores(results, home / "test")["pooled"]
    return name, f"{pooled['mean_dice']:.3f}", f"{pooled['mean_f1']:.3f}"


def recipes(home, given):
    print_header(f"Full size at 2 µm, {given.recipe_steps} steps a network", "Dice", "F1")
    for row in side_by_side(full_size, [(home, given, name) for name in RECIPES], given.jobs):
        print_row(*row)


def main():
    parts = {each.__name__: each for each in (training, segmenting, recipes)}
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--device", default="cuda")
    options.add_argument("--steps", type=int, default=2000)
    options.add_argument("--copies", type=int, nargs="+", default=[2, 8])
    options.add_argument("--recipe-steps", type=int, default=300)
    options.add_argument("--jobs", type=int, default=1, help="full-size recipes at a time")
    options.add_argument("--skip", nargs="+", choices=["segmenting", "recipes"], default=[])
    given = options.parse_args()
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        helper("inputs", "synthetic_study", home)
        for part in (each for each in parts if each not in given.skip):
            parts[part](home, given)


if __name__ == "__main__":
    main()
