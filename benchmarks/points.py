"""Train on a dot for each nucleus of colon/train, and score against dots on colon/test."""

import tempfile
from pathlib import Path

import numpy as np
import shapely
from PIL import Image
from scipy import ndimage

from benchmarks.common import histobridge, parser, print_header, print_row, scores
from histobridge import Annotations, write_annotations

CLASSES = {1: "Other", 2: "Inflammatory", 3: "Epithelial", 4: "Spindle-shaped"}
PIXEL_SIZE = ("--slide-mpp", 0.25)


def centres(instances, classes):
    """For each class, the pixel of each nucleus that is nearest to the nucleus's centre."""
    found = {}
    for number, box in enumerate(ndimage.find_objects(instances), 1):
        if box:
            pixels = np.argwhere(instances[box] == number) + np.array([box[0].start, box[1].start])
            y, x = pixels[np.linalg.norm(pixels - pixels.mean(axis=0), axis=1).argmin()]
            found.setdefault(CLASSES[classes[y, x]], []).append((x + 0.5, y + 0.5))
    return found


def write_dots(data, folder):
    """As QuPath's points tool keeps them: one object for all the dots of a class."""
    folder.mkdir(parents=True, exist_ok=True)
    for file in sorted((data / "instances").glob("*.png")):
        maps = (np.array(Image.open(data / kind / file.name)) for kind in ("instances", "classes"))
        found = centres(*maps)
        dots = Annotations.of(map(shapely.MultiPoint, found.values()), classes=list(found))
        write_annotations(dots, folder / f"{file.stem}.geojson", backup=False)
    return folder


def run(data, folder, given):
    train, test = (write_dots(data / part, folder / f"{part}-dots") for part in ("train", "test"))
    study, model, results = folder / "study", folder / "model", folder / "results"
    dots = ("--annotations", train, "--points", given.radius, *PIXEL_SIZE)
    histobridge("import-qupath", data / "train/images", *dots, "--out", study)
    device = ("--device", given.device)
    histobridge(
        "train", study, "--steps", given.steps, "--seed", given.seed, *device, "--out", model
    )
    flags = ("--model", model, *PIXEL_SIZE, *device, "--no-report", "--out", results)
    histobridge("segment", data / "test/images", *flags)
    pooled = scores(results, test)["pooled"]
    print_header("Class", "Dots", "Precision", "Recall", "F1")
    for name, each in (pooled["classes"] | {"Any class": pooled["any_class"]}).items():
        shown = (
            "-" if each[k] is None else f"{each[k]:.3f}" for k in ("precision", "recall", "f1")
        )
        print_row(name, each["true_positives"] + each["false_negatives"], *shown)


def main():
    options = parser(__doc__)
    options.add_argument("--steps", type=int, default=3000)
    options.add_argument("--device", default="auto")
    options.add_argument("--radius", type=float, default=2.5, help="of each dot's disc, in µm")
    options.add_argument("--seed", type=int, default=0)
    options.add_argument("--out", type=Path, help="keep the dots, study, model and results here")
    given = options.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run(given.data / "colon", given.out or Path(scratch), given)


if __name__ == "__main__":
    main()
