"""Train on one kidney donor and score on the other, through the public commands."""

import tempfile
from pathlib import Path

from benchmarks.common import histobridge, parser, scores


def main():
    options = parser(__doc__)
    options.add_argument("--recipe", default="auto")
    options.add_argument("--minutes", default="5")
    options.add_argument("--out", type=Path, help="keep the study, model and results here")
    arguments = options.parse_args()
    kidney = arguments.data / "kidney"
    with tempfile.TemporaryDirectory() as name:
        folder = arguments.out or Path(name)
        study, model, results = folder / "study", folder / "model", folder / "results"
        histobridge("import-xml", kidney / "train", "--roi", "Valid region", "--out", study)
        length = ("--recipe", arguments.recipe, "--minutes", arguments.minutes)
        training, _, _ = histobridge("train", study, *length, "--out", model)
        segmenting, _, _ = histobridge(
            "segment", kidney / "test", "--model", model, "--out", results
        )
        labels = kidney / "test-labels"
        pair = results / "VAN0008.geojson", labels / "rater-a.geojson"
        strict, loose = (
            scores(*pair, "--roi", labels / "valid-region.geojson", "--iou", iou)["pooled"]
            for iou in (0.5, 0.2)
        )
    print("| Recipe | Training | Segmenting | Dice | F1 at IoU 0.5 | F1 at IoU 0.2 |")
    print(
        f"| {arguments.recipe} | {training:.0f} s | {segmenting:.1f} s | {strict['mean_dice']:.3f} "
        f"| {strict['mean_f1']:.3f} | {loose['mean_f1']:.3f} |"
    )


if __name__ == "__main__":
    main()
