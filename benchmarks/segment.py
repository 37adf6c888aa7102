"""Slide to polygons: `segment` against MONAI's sliding window, with the same weights."""

import sys
import tempfile
from pathlib import Path

from benchmarks.common import histobridge, parser, scores, timed


def main():
    options = parser(__doc__)
    options.add_argument("model", type=Path, help="a model trained on kidney/train")
    arguments = options.parse_args()
    slide, model = arguments.data / "kidney/test/VAN0008.tif", arguments.model
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        peer = Path(__file__).with_name("monai_sliding_window.py")
        ours = ("segment", slide, "--model", model, "--device", "cpu", "--out")
        call = "import histobridge, sys; histobridge.segment(*sys.argv[1:], report=False)"
        runs = {
            "MONAI": timed(sys.executable, peer, slide, model, folder / "monai.geojson"),
            "segment": histobridge(*ours, folder / "report"),
            "segment --no-report": histobridge(*ours, folder / "plain", "--no-report"),
            "segment(report=False)": timed(
                sys.executable, "-c", call, slide, model, folder / "api"
            ),
        }
        histobridge(*ours, folder / "raw", "--no-report", "--cleanup", "none")
        agreement = scores(folder / "raw/VAN0008.geojson", folder / "monai.geojson")["pooled"]
        lost, total = lost_objects(
            folder / "monai.geojson", folder / "plain/VAN0008.geojson", model
        )

    print("| Process | Seconds | Peak MB | Times faster than MONAI |\n|---|---|---|---|")
    for label, (seconds, megabytes, _) in runs.items():
        print(f"| {label} | {seconds:.1f} | {megabytes:.0f} | {runs['MONAI'][0] / seconds:.1f} |")
    print(f"Foreground before clean-up agrees at Dice {agreement['mean_dice']:.4f}.")
    print(f"Lost {lost} of the {total} objects of MONAI's that the model's clean-up would keep.")
    if agreement["mean_dice"] < 0.99 or lost:
        raise SystemExit("The results differ.")


def lost_objects(theirs, ours, model):
    # Imported last: a child's peak memory is never counted below its parent's size.
    import shapely

    from histobridge import load_model, read_annotations

    card = load_model(model).card
    peer = read_annotations(theirs).geometries
    peer = peer[shapely.area(peer) >= card.cleanup[0].steps.min_area]  # the slide has 1 µm pixels
    found = shapely.union_all(read_annotations(ours).geometries)
    covered = shapely.area(shapely.intersection(peer, found)) / shapely.area(peer)
    return int((covered < 0.5).sum()), len(peer)


if __name__ == "__main__":
    main()
