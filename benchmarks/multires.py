"""The multiresolution paper's comparison, with light recipes and equal training time."""

import argparse
import tempfile
import time
from pathlib import Path

from matplotlib.figure import Figure

import histobridge
from benchmarks.lungs import lung_study

NO_CLEANUP = {"cleanup": {}}


def contenders(finest):
    """Single resolutions use the experts' network and settings, on the data of both stages."""
    single = {"second_stage": None, "steps": None}
    for factor in (1, 2, 4, 8):
        yield f"single D{factor}", "multires-light", finest * factor, single
    for count in (1, 2, 3, 4):
        yield f"multires {count}", "multires-light", finest, {"second_stage.resolutions": count}
    yield "multires-joint", "multires-joint", finest, NO_CLEANUP


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--kidney", type=Path, help="use this folder, not the synthetic lungs")
    options.add_argument("--minutes", type=float, default=2, help="for each model")
    options.add_argument("--plot", type=Path, default=Path("sensitivity.png"))
    options.add_argument("--out", type=Path, help="keep the study, models and results here")
    arguments = options.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = arguments.out or Path(name)
        if kidney := arguments.kidney:
            histobridge.import_xml(kidney / "train", folder / "study", roi="Valid region")
            slides, labels, finest = kidney / "test", kidney / "test-labels", 2
            truth, roi = labels / "rater-a.geojson", labels / "valid-region.geojson"
        else:
            slides = truth = lung_study(folder)
            roi, finest = None, 1
        print("| Model | Mean Dice | Pixel accuracy | Precision | Segmenting | Dice by class |")
        print("|---|---|---|---|---|---|")
        curves = {}
        for label, recipe, mpp, settings in contenders(finest):
            model, results = folder / f"{label} model", folder / label
            histobridge.train(
                folder / "study",
                model,
                recipe=recipe,
                mpp=mpp,
                settings=settings,
                minutes=arguments.minutes,
            )
            started = time.perf_counter()
            histobridge.segment(slides, model, results, report=False)
            seconds = time.perf_counter() - started
            found = results / "VAN0008.geojson" if kidney else results
            scores = curves[label] = histobridge.evaluate(found, truth, roi=roi).pooled
            by_class = ", ".join(
                f"{name} {each.dice:.2f}" for name, each in sorted(scores.classes.items())
            )
            print(
                f"| {label} | {scores.mean_dice:.3f} | {scores.mean_pixel_accuracy:.3f} "
                f"| {scores.mean_pixel_precision or 0:.3f} | {seconds:.1f} s | {by_class} |",
                flush=True,
            )
    plot(curves, arguments.plot)


def plot(curves, path):
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    for label, scores in curves.items():
        bins = {}
        for size in (size for each in scores.classes.values() for size in each.by_size):
            bins.setdefault((size.min_area * size.max_area) ** 0.5, []).append(size.pixel_recall)
        areas = sorted(bins)
        style = ":" if label.startswith("single") else "-"
        axes.plot(
            areas, [sum(bins[a]) / len(bins[a]) for a in areas], style, marker=".", label=label
        )
    axes.set(xscale="log", xlabel="Structure area, µm²", ylabel="Sensitivity, mean of classes")
    figure.legend(loc="outside right upper")
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    main()
