"""Slide to polygons: `segment` against MONAI's sliding window, with the same weights."""

import sys
import tempfile
from pathlib import Path

from benchmarks.common import histobridge, parser, timed

# A plain average gives a window's edges, which lack context, as much say as its centre.
BLENDS = ("constant", "gaussian")


def main():
    options = parser(__doc__)
    options.add_argument("model", type=Path, help="a model trained on kidney/train")
    arguments = options.parse_args()
    slide, model = arguments.data / "kidney/test/VAN0008.tif", arguments.model
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        peer = (sys.executable, Path(__file__).with_name("monai_sliding_window.py"), slide, model)
        ours = ("segment", slide, "--model", model, "--device", "cpu", "--out")
        call = "import histobridge, sys; histobridge.segment(*sys.argv[1:], report=False)"
        runs = {f"MONAI, {b}": timed(*peer, folder / f"{b}.geojson", b) for b in BLENDS}
        fastest = min(seconds for seconds, _, _ in runs.values())
        runs |= {
            "segment": histobridge(*ours, folder / "report"),
            "segment --no-report": histobridge(*ours, folder / "plain", "--no-report"),
            "segment(report=False)": timed(
                sys.executable, "-c", call, slide, model, folder / "api"
            ),
        }
        print("| Process | Seconds | Peak MB | Times faster than MONAI |\n|---|---|---|---|")
        for label, (seconds, megabytes, _) in runs.items():
            print(f"| {label} | {seconds:.1f} | {megabytes:.0f} | {fastest / seconds:.1f} |")
        histobridge(*ours, folder / "raw", "--no-report", "--cleanup", "none", "--export", "mask")
        for blend in BLENDS:
            dice, lost, total = agreement(folder, blend, model)
            print(
                f"Against {blend}: masks agree at Dice {dice:.4f}; lost {lost} of {total} objects."
            )


def agreement(folder, blend, model):
    """Of the masks before clean-up. An object is one of theirs that is large enough to be kept."""
    # Imported last: a child's peak memory is never counted below its parent's size.
    import numpy as np
    import tifffile
    from scipy import ndimage

    from histobridge import load_model

    card = load_model(model).card
    theirs = np.load(folder / f"{blend}.npy") > 0
    ours = (
        tifffile.imread(folder / "raw/VAN0008.mask.ome.tif")[: len(theirs), : theirs.shape[1]] > 0
    )
    numbers, _ = ndimage.label(theirs)
    size, covered = (np.bincount(numbers.ravel(), each.ravel())[1:] for each in (theirs, ours))
    is_object = size * card.mpp**2 >= card.cleanup[0].steps.min_area
    dice = 2 * (ours & theirs).sum() / (ours.sum() + theirs.sum())
    return dice, (is_object & (covered < size / 2)).sum(), is_object.sum()


if __name__ == "__main__":
    main()
