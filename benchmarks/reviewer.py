"""A simulated reviewer on the kidney: do suggested boxes teach faster than random ones?

A model starts from 15 scattered glomeruli. In each round the reviewer corrects some boxes on the
training slide from its full annotations, and the fine-tuned model is scored on the second donor.
"""

import logging
import multiprocessing
import shutil
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import shapely

import histobridge
from benchmarks.common import parser, print_header, print_row
from histobridge import Annotations

CLASS, FIRST_OBJECTS, GOAL = "Glomerulus", 15, 0.93
STRATEGIES = ("suggested", "random")
SLIDE = "kidney/train/VAN0013.tif"
# The reviewer leaves a prediction alone from this intersection over union.
GOOD_ENOUGH = 0.8
LEAST_TISSUE = 0.7


def truth(data):
    """The training slide's glomeruli, and the region in which they are complete."""
    drawn = histobridge.read_annotations((data / SLIDE).with_suffix(".xml"))
    return drawn.geometries[drawn.classes == CLASS], drawn[drawn.classes == "Valid region"]


def train(given, study, out, seed, base=None):
    start = {"from_model": base} if base else {"encoder_weights": given.encoder_weights}
    return histobridge.train(study, out, steps=given.steps, seed=seed, device=given.device, **start)


def score(given, model, out):
    """Object F1 on the second donor."""
    slide, labels = given.data / "kidney/test/VAN0008.tif", given.data / "kidney/test-labels"
    results = histobridge.segment(slide, model, out, report=False, device=given.device).results
    pair = results.predictions(results.finished[0]), labels / "rater-a.geojson"
    found = histobridge.evaluate(*pair, roi=labels / "valid-region.geojson", slide=slide)
    return found.pooled.mean_f1 or 0


def first_model(given, home, seed):
    """Both strategies start from the same study and model."""
    folder, (glomeruli, _) = home / f"seed-{seed}/start", truth(given.data)
    chosen = np.random.default_rng(seed).choice(glomeruli, FIRST_OBJECTS, replace=False)
    drawn = folder / "drawn" / Path(SLIDE).with_suffix(".xml").name
    histobridge.write_annotations(Annotations.of(chosen, classes=CLASS), drawn)
    study = histobridge.import_xml(given.data / SLIDE, folder / "study", annotations=drawn.parent)
    return score(given, train(given, study.study, folder / "model", seed), folder / "test")


def random_boxes(like, tissue, valid, reviewed, rng):
    """As many and as large as the suggested ones, and under the same limits."""
    boxes, whole = [], np.reshape(valid.bounds, (2, 2))
    for bounds in shapely.bounds(like):
        for _ in range(10_000):
            corner = rng.uniform(*whole).round()
            box = shapely.box(*corner, *(corner + bounds[2:] - bounds[:2]))
            is_free = valid.covers(box) and not shapely.intersects(box, [*reviewed, *boxes]).any()
            if is_free and (box & tissue).area >= LEAST_TISSUE * box.area:
                boxes.append(box)
                break
    return boxes


def corrected(predictions, glomeruli, boxes):
    """What the reviewer saves: every object that touches a box is made right, and no other."""
    region, outlines = shapely.union_all(boxes), predictions.geometries
    seen = glomeruli[shapely.intersects(region, glomeruli)]
    shared = shapely.area(shapely.intersection(outlines[:, None], seen))
    iou = shared / (shapely.area(outlines)[:, None] + shapely.area(seen) - shared)
    is_checked = shapely.intersects(region, outlines) | (shared > 0).any(axis=1)
    is_right = iou >= GOOD_ENOUGH
    kept = ~is_checked | is_right.any(axis=1)
    # A wrong outline is redrawn, not just deleted, even if its glomerulus lies outside the box.
    under = shapely.intersects(shapely.union_all(outlines[~kept]), glomeruli)
    is_drawn = under | shapely.intersects(region, glomeruli)
    is_drawn[np.flatnonzero(shapely.intersects(region, glomeruli))[is_right.any(axis=0)]] = False
    return Annotations.concatenate(
        [
            predictions[kept],
            Annotations.of(glomeruli[is_drawn], classes=CLASS),
            Annotations.of(boxes, classes="Reviewed"),
        ]
    )


def rounds(given, home, seed, strategy):
    """The reviewed area in mm², and F1, after each round."""
    start, folder = home / f"seed-{seed}/start", home / f"seed-{seed}/{strategy}"
    study, model = shutil.copytree(start / "study", folder / "study"), start / "model"
    (glomeruli, roi), rng = truth(given.data), np.random.default_rng(seed)
    opened = histobridge.open_study(study)
    tissue, mpp = shapely.union_all(opened.tissue(opened.slides[0])), opened.slides[0].mpp
    reviewed, curve = [], []
    for number in range(1, given.rounds + 1):
        # In the same folder, which knows the study and so what has been reviewed.
        results = histobridge.segment(
            given.data / SLIDE,
            model,
            folder / "results",
            exports=["imagescope"],
            roi=roi,
            suggest=given.boxes,
            report=False,
            device=given.device,
            force=True,
        ).results
        (slide,) = results.finished
        boxes = list(slide.boxes.geometries)
        if strategy == "random":
            boxes = random_boxes(boxes, tissue, shapely.union_all(roi.geometries), reviewed, rng)
        reviewed += boxes
        saved = folder / f"round-{number}" / f"{slide.name}.geojson"
        work = corrected(results.predictions(slide), glomeruli, boxes)
        histobridge.write_annotations(work, saved)
        histobridge.review(results, annotations=saved, into=study, report=False)
        model = train(given, study, saved.with_name("model"), seed, model)
        area = shapely.area(reviewed).sum() * mpp**2 / 1e6
        curve.append((area, score(given, model, saved.with_name("test"))))
        print(f"Seed {seed}, {strategy}: {area:.1f} mm², F1 {curve[-1][1]:.3f}", flush=True)
    return curve


def area_to_goal(curve):
    """At the first round that reaches it."""
    return next((area for area, f1 in curve if f1 >= GOAL), float("inf"))


def print_curves(curves, seeds):
    titles = (f"{name}: {what}" for name in STRATEGIES for what in ("mm²", "F1 (range)"))
    print_header("Round", *titles)
    for number in range(len(curves[0, STRATEGIES[0]])):
        cells = []
        for strategy in STRATEGIES:
            areas, f1 = zip(*(curves[seed, strategy][number] for seed in seeds), strict=True)
            cells.append(f"{statistics.mean(areas):.1f}")
            cells.append(f"{statistics.mean(f1):.3f} ({min(f1):.3f} to {max(f1):.3f})")
        print_row(number, *cells)
    print_header(f"mm² reviewed for F1 {GOAL}", *(f"Seed {seed}" for seed in seeds), "Median")
    for strategy in STRATEGIES:
        areas = [area_to_goal(curves[seed, strategy]) for seed in seeds]
        areas.append(statistics.median(areas))
        print_row(strategy, *(f"{a:.1f}" if np.isfinite(a) else "not reached" for a in areas))


def quiet():
    logging.getLogger("histobridge").setLevel(logging.ERROR)


def main():
    options = parser(__doc__)
    options.add_argument("--steps", type=int, default=1000, help="for each training")
    options.add_argument("--rounds", type=int, default=5)
    options.add_argument("--boxes", type=int, default=8, help="in each round")
    options.add_argument("--seeds", type=int, default=3)
    options.add_argument("--device", default="auto")
    options.add_argument("--encoder-weights", help="a safetensors file; by default, a download")
    options.add_argument("--jobs", type=int, default=1, help="runs side by side")
    options.add_argument("--out", type=Path, help="a new folder that keeps all that is made")
    given = options.parse_args()
    if min(given.steps, given.rounds, given.boxes, given.seeds, given.jobs) < 1:
        options.error("--steps, --rounds, --boxes, --seeds and --jobs take 1 or more")
    if given.out and given.out.exists():
        options.error(f"{given.out} exists. Give --out a new folder")
    seeds, runs = range(given.seeds), list(product(range(given.seeds), STRATEGIES))
    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(given.jobs, context, quiet) as pool,
    ):
        home = given.out or Path(scratch)
        first = list(pool.map(partial(first_model, given, home), seeds))
        later = pool.map(partial(rounds, given, home), *zip(*runs, strict=True))
        curves = {run: [(0, first[run[0]]), *rest] for run, rest in zip(runs, later, strict=True)}
    print_curves(curves, seeds)


if __name__ == "__main__":
    main()
