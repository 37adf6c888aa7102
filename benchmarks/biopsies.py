"""Score a model on synthetic biopsies that it has never seen, and check their Karpinski scores."""

import argparse
import json
import tempfile
from pathlib import Path

import histobridge
from histobridge.demo.biopsies import make_biopsy

# The share of sclerotic glomeruli, and the score that goes with it.
CASES = [(0, 0), (0.04, 1), (0.15, 1), (0.23, 2), (0.46, 2), (0.54, 3), (0.8, 3)]


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("model", type=Path, help="such as the one that `histobridge demo` trains")
    model = options.parse_args().model
    with tempfile.TemporaryDirectory() as name:
        slides, results = Path(name, "slides"), Path(name, "results")
        for index, (share, _) in enumerate(CASES):
            make_biopsy(slides / f"{index}.tif", seed=1000 + index, sclerotic_share=share)
        histobridge.segment(slides, model, results)
        for label, each in histobridge.evaluate(results, slides).pooled.classes.items():
            count = each.true_positives + each.false_negatives
            print(f"{label}: F1 {each.f1:.3f}, Dice {each.dice:.3f} on {count} glomeruli")
        summaries = json.loads((results / "report/summary.json").read_bytes())
    found = [slide["sclerosis"]["pooled"]["score"] for slide in summaries]
    print(f"Karpinski scores: {found}, drawn as {[score for _, score in CASES]}")


if __name__ == "__main__":
    main()
