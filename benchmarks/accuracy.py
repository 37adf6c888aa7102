"""Train with default settings on every data set, and score on what training never saw.

Settings are chosen with --tuning, which opens no test set: a quarter of the training images
stands in for it, and for the kidney the other labs and the training slide's own outlines do.
"""

import re
import tempfile
import tomllib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import histobridge
from benchmarks.common import parser, print_header, print_row, side_by_side

LUNG = {"renames": {"1": "Tumor", "2": "Stroma", "3": "Normal"}, "ignore": ["0"]}
COLON = {"1": "Other", "2": "Inflammatory", "3": "Epithelial", "4": "Spindle"}
GLOMERULI = {"Non-sclerotic": "Glomerulus", "Sclerotic": "Glomerulus"}
# The minutes that the goals allow, and about the steps that two AVX2 cores take in them.
LENGTHS = {
    "kidney": (5, 2500),
    "scattered": (5, 2200),
    "biopsies": (3, 1400),
    "colon": (10, 2500),
    "nuclei": (20, 5400),
    "lung": (10, 2100),
}
FOLDS = 4


@dataclass(frozen=True)
class Run:
    name: str
    data: Path
    folder: Path
    seed: int
    fold: int
    tuning: bool
    options: dict

    def train(self):
        study, out = self.folder / "study", self.folder / "model"
        return histobridge.train(study, out, seed=self.seed, **self.options)

    def segment(self, slides, model, name="results", **options):
        out, device = self.folder / name, self.options["device"]
        histobridge.segment(slides, model, out, report=False, device=device, force=True, **options)
        return out

    def sides(self, training, test):
        """The images to train on, and those to score."""
        training = sorted(training)
        if not self.tuning:
            return training, sorted(test)
        held_out = training[(self.fold + 1) % FOLDS :: FOLDS]
        return [each for each in training if each not in held_out], held_out


def second_donor(run, model, iou=0.5):
    labels = run.data / "kidney/test-labels"
    found = run.segment(run.data / "kidney/test/VAN0008.tif", model) / "VAN0008.geojson"
    roi = labels / "valid-region.geojson"
    return histobridge.evaluate(found, labels / "rater-a.geojson", roi=roi, iou=iou).pooled


def own_slide(run, model):
    slide = run.data / "kidney/train/VAN0013.tif"
    found = run.segment(slide, model) / "VAN0013.geojson"
    return histobridge.evaluate(found, slide.with_suffix(".xml"), roi="Valid region").pooled


def other_labs(run, model):
    found = run.segment(run.data / "kidney/other-site", model, "other-site", slide_mpp=0.5)
    tiles = histobridge.evaluate(found, run.data / "kidney/other-site-labels").pooled
    found = run.segment(run.data / "biopsies", model, "camera", slide_mpp=0.45)
    camera = histobridge.evaluate(found, run.data / "biopsies", renames=GLOMERULI).pooled
    return {"other lab's tiles, Dice": tiles.mean_dice, "camera pictures, Dice": camera.mean_dice}


def kidney(run):
    histobridge.import_xml(run.data / "kidney/train", run.folder / "study", roi="Valid region")
    model = run.train()
    if run.tuning:
        own = {"held-out end, Dice": model.card.validation["classes"]["Glomerulus"]["dice"]}
    else:
        scores = second_donor(run, model)
        own = {"second donor, Dice": scores.mean_dice, "second donor, F1": scores.mean_f1}
        own["second donor, F1 at IoU 0.2"] = second_donor(run, model, 0.2).mean_f1
    return own | other_labs(run, model)


def scattered(run):
    slide = run.data / "kidney/train/VAN0013.tif"
    drawn = histobridge.read_annotations(slide.with_suffix(".xml"))
    drawn = drawn[drawn.classes == "Glomerulus"]
    few = drawn[np.random.default_rng(run.seed).choice(len(drawn), 15, replace=False)]
    histobridge.write_annotations(few, run.folder / "drawn/VAN0013.xml")
    histobridge.import_xml(slide, run.folder / "study", annotations=run.folder / "drawn")
    scores = (own_slide if run.tuning else second_donor)(run, run.train())
    return {
        "F1": scores.mean_f1,
        "Dice": scores.mean_dice,
        "recall": scores.classes["Glomerulus"].recall,
    }


def biopsies(run):
    """One fold of the cases. It gives counts, which are pooled over the folds."""
    pictures = sorted((run.data / "biopsies").glob("*.jpg"))
    left_out = [
        each for each in pictures if int(re.search(r"\d+", each.name)[0]) % FOLDS == run.fold
    ]
    rest = [each for each in pictures if each not in left_out]
    histobridge.import_qupath(
        rest, run.folder / "study", slide_mpp=0.45, patient_pattern=r"case\d+"
    )
    found, truth = run.segment(left_out, run.train(), slide_mpp=0.45), run.data / "biopsies"
    scores = {
        "glomerulus": histobridge.evaluate(found, truth, renames=GLOMERULI).pooled.classes[
            "Glomerulus"
        ],
        "sclerotic": histobridge.evaluate(found, truth).pooled.classes.get("Sclerotic"),
    }
    return {
        f"{name} F1": (
            2 * s.true_positives,
            2 * s.true_positives + s.false_positives + s.false_negatives,
        )
        for name, s in scores.items()
        if s
    }


def colon(run):
    data = run.data / "colon"
    training, test = run.sides(*(data.glob(f"{side}/images/*") for side in ("train", "test")))
    maps = {"instance_maps": data / "train/instances", "renames": COLON, "slide_mpp": 0.25}
    histobridge.import_masks(training, data / "train/classes", run.folder / "study", **maps)
    found = run.segment(test, run.train(), slide_mpp=0.25)
    truth = test[0].parents[1]
    scores = histobridge.evaluate(
        found, truth / "classes", instance_maps=truth / "instances", renames=COLON
    )
    return {
        "panoptic quality, any class": scores.any_class_means["panoptic_quality"],
        "F1, mean over the classes": scores.pooled.mean_f1,
    }


def nuclei(run):
    data, study = run.data / "nuclei", run.folder / "study"
    training, test = run.sides(*(data.glob(f"{side}/*.jpg") for side in ("train", "test")))
    histobridge.import_xml(training, study, renames={"1": "Nucleus"}, slide_mpp=0.25)
    maps = {"labels": data / "train-extra/labels", "instances": True, "offset": (1, 1)}
    histobridge.import_masks(data / "train-extra/images", out=study, slide_mpp=0.25, **maps)
    found = run.segment(test, run.train(), slide_mpp=0.25)
    return {"AJI": histobridge.evaluate(found, test[0].parent).slide_means["Nucleus"]["aji"]}


def lung(run):
    data = run.data / "lung"
    training, test = run.sides(*(data.glob(f"{side}/images/*") for side in ("train", "test")))
    study, labels = run.folder / "study", test[0].parents[1] / "labels"
    histobridge.import_masks(training, data / "train/labels", study, slide_mpp=1, **LUNG)
    found = run.segment(test, run.train(), slide_mpp=1)
    scores = histobridge.evaluate(found, labels, **LUNG).pooled
    everywhere = histobridge.evaluate(found, labels, renames=LUNG["renames"]).pooled
    pixels = np.array(everywhere.pixel_confusion)
    return {
        "mean IoU": scores.mean_class_iou,
        **{f"{name} IoU": each.iou for name, each in scores.classes.items()},
        "area over the labelled area": pixels[:, 1:].sum() / pixels[1:].sum(),
    }


def scored(run):
    return globals()[run.name](run)


def runs_of(given, folder):
    settings = tomllib.loads("\n".join(given.set))
    for name in given.only:
        minutes, steps = LENGTHS[name]
        length = (
            {"minutes": given.minutes or minutes}
            if given.timed
            else {"steps": given.steps or steps}
        )
        options = length | {"recipe": given.recipe, "settings": settings, "device": given.device}
        for seed in range(given.seeds):
            for fold in range(FOLDS) if name == "biopsies" else [seed % FOLDS]:
                home = folder / f"{name}-{seed}-{fold}"
                yield Run(name, given.data, home, seed, fold, given.tuning, options)


def main():
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=LENGTHS, default=LENGTHS)
    options.add_argument("--tuning", action="store_true")
    options.add_argument("--seeds", type=int, default=3)
    options.add_argument("--steps", type=int, help="instead of each data set's own")
    options.add_argument("--timed", action="store_true", help="train by minutes, not by steps")
    options.add_argument("--minutes", type=float, help="with --timed, instead of each set's own")
    options.add_argument("--recipe", default="auto")
    options.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    options.add_argument("--device", default="cpu")
    options.add_argument("--jobs", type=int, default=1, help="trainings at a time")
    options.add_argument("--out", type=Path, help="keep the studies, models and results here")
    given, table = options.parse_args(), defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as scratch:
        runs = list(runs_of(given, given.out or Path(scratch)))
        for run, scores in zip(runs, side_by_side(scored, runs, given.jobs), strict=True):
            for key, score in scores.items():
                table[run.name, key][run.seed].append(score if type(score) is tuple else (score, 1))
    print_header("Data", "Score", "Median", "By seed")
    for (name, key), seeds in table.items():
        scores = [np.divide(*np.sum(folds, axis=0)) for folds in seeds.values()]
        print_row(name, key, f"{np.median(scores):.3f}", ", ".join(f"{s:.3f}" for s in scores))


if __name__ == "__main__":
    main()
