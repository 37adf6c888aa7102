"""The context paper's comparison on synthetic lungs: variants at equal time, and the noise test."""

import argparse
import statistics
import tempfile
from pathlib import Path

import histobridge
from benchmarks.lungs import lung_study

# Early fusion shares nothing between neighbours, so it gains nothing from taking them together.
ONE_LOCATION = {"patch": 16, "batch": 32}


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--variants", default="ABCDEG")
    options.add_argument("--minutes", type=float, default=2, help="for each model")
    arguments = options.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        slides = lung_study(folder)
        print("| Variant | Mean F1 | F1 by class | With noise at 0, 0.1, 0.3 and 0.5 |")
        print("|---|---|---|---|")
        for variant in arguments.variants:
            model, results = folder / f"model-{variant}", folder / variant
            settings = {
                "architecture.options.variant": variant,
                **(ONE_LOCATION if variant == "E" else {}),
            }
            histobridge.train(
                folder / "study",
                model,
                recipe="context-light",
                settings=settings,
                minutes=arguments.minutes,
            )
            histobridge.segment(slides, model, results, report=False)
            scores = histobridge.evaluate(results, slides).pooled
            by_class = ", ".join(
                f"{name} {each.dice:.2f}" for name, each in sorted(scores.classes.items())
            )
            noisy = histobridge.noise_test(model, folder / "study") if variant in "EFGIJ" else {}
            means = ", ".join(
                f"{statistics.fmean(f1 or 0 for f1 in each.values()):.2f}"
                for each in noisy.values()
            )
            print(f"| {variant} | {scores.mean_dice:.3f} | {by_class} | {means} |", flush=True)


if __name__ == "__main__":
    main()
