"""Train on one data set's `train` and score on its `test`, through the public commands."""

import statistics
import tempfile
from pathlib import Path

import cv2
import numpy as np
import tifffile

from benchmarks.common import histobridge, parser, scores

MINUTES = {"kidney": 5, "nuclei": 20, "lung": 10}
LUNG_CLASSES = ("--ignore", 0, "--class", "1=Tumor", "--class", "2=Stroma", "--class", "3=Normal")


def paler(image):
    """A third of the optical density."""
    return cv2.LUT(image, (255 * (np.arange(256) / 255) ** (1 / 3)).round().astype(np.uint8))


def other_hue(image):
    """A tenth of the way round the colour wheel."""
    hsv = cv2.cvtColor(image, cv2.COLOR_RGB2HSV_FULL)
    hsv[..., 0] += 26
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL)


def kidney(data, folder, train):
    histobridge("import-xml", data / "train", "--roi", "Valid region", "--out", folder / "study")
    model, labels = train(), data / "test-labels"
    slides = {"": data / "test/VAN0008.tif"}
    for change in (paler, other_hue):
        slides[change.__name__] = path = folder / f"{change.__name__}.tif"
        pixels = change(tifffile.imread(slides[""]))
        size = {"resolution": (1e4, 1e4), "resolutionunit": "centimeter"}
        tifffile.imwrite(path, pixels, tile=(512, 512), compression="jpeg", **size)
    histobridge("segment", *slides.values(), "--model", model, "--out", folder / "results")

    def scored(slide, iou=0.5):
        pair = folder / "results" / f"{slide.stem}.geojson", labels / "rater-a.geojson"
        return scores(*pair, "--roi", labels / "valid-region.geojson", "--iou", iou)["pooled"]

    original = slides.pop("")
    return {
        "Dice": scored(original)["mean_dice"],
        "F1": scored(original)["mean_f1"],
        "F1 at IoU 0.2": scored(original, 0.2)["mean_f1"],
        **{f"Dice, {name}": scored(slide)["mean_dice"] for name, slide in slides.items()},
    }


def nuclei(data, folder, train):
    shared, extra = ("--slide-mpp", 0.25, "--out", folder / "study"), data / "train-extra"
    histobridge("import-xml", data / "train", "--class", "1=Nucleus", *shared)
    maps = ("--labels", extra / "labels", "--instances", "--offset", "1,1")
    histobridge("import-masks", extra / "images", *maps, *shared)
    results = ("--model", train(), "--slide-mpp", 0.25, "--out", folder / "results")
    histobridge("segment", data / "test", *results)
    means = scores(folder / "results", data / "test")["slide_means"]["Nucleus"]
    return {"AJI": means["aji"], "Dice": means["dice"], "F1": means["f1"]}


def lung(data, folder, train):
    maps = ("--labels", data / "train/labels", "--slide-mpp", 1, *LUNG_CLASSES)
    histobridge("import-masks", data / "train/images", *maps, "--out", folder / "study")
    results = ("--model", train(), "--slide-mpp", 1, "--out", folder / "results")
    histobridge("segment", data / "test/images", *results)
    pooled = scores(folder / "results", data / "test/labels", *LUNG_CLASSES)["pooled"]
    by_class = {name: each["iou"] for name, each in pooled["classes"].items()}
    return {"Mean IoU": pooled["mean_class_iou"], **by_class}


def main():
    options = parser(__doc__)
    options.add_argument("name", choices=MINUTES)
    options.add_argument("--recipe", default="auto")
    options.add_argument("--minutes", type=float)
    options.add_argument("--seeds", type=int, help="by default 3 for kidney, and otherwise 1")
    options.add_argument("--out", type=Path, help="keep the studies, models and results here")
    given, rows = options.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(given.seeds or (3 if given.name == "kidney" else 1)):
            folder = (given.out or Path(scratch)) / f"seed-{seed}"

            def train(folder=folder, seed=seed):
                length = ("--minutes", given.minutes or MINUTES[given.name], "--seed", seed)
                flags = ("--recipe", given.recipe, *length, "--out", folder / "model")
                histobridge("train", folder / "study", *flags)
                return folder / "model"

            rows.append(globals()[given.name](given.data / given.name, folder, train))
            print(f"Seed {seed}:", *(f"{k} {v:.3f};" for k, v in rows[-1].items()), flush=True)
    medians = {key: statistics.median(row[key] for row in rows) for key in rows[0]}
    print("Median:", *(f"{key} {value:.3f};" for key, value in medians.items()))


if __name__ == "__main__":
    main()
