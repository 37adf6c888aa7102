"""The synthetic lung study that the multiresolution and context benchmarks share."""

import histobridge
from histobridge.demo.lungs import make_lung


def lung_study(folder):
    """Make `folder`/study from ten slides, and return the folder of three others to test on."""
    for seed in range(10):
        make_lung(folder / f"train/lung-{seed}.tif", seed=seed)
    for seed in range(100, 103):
        make_lung(folder / f"test/lung-{seed}.tif", seed=seed)
    histobridge.import_xml(folder / "train", folder / "study")
    return folder / "test"
