"""MONAI's sliding window over a slide, then polygons. It runs in an environment of its own.

usage: with_monai.py SLIDE NETWORK.pt MPP OUT.geojson [DEVICE]
"""

import json
import sys
from pathlib import Path

import numpy as np
import openslide
import torch
from monai.data.utils import compute_importance_map
from monai.inferers import PatchInferer, WSISlidingWindowSplitter
from rasterio import Affine, features

WINDOW, OVERLAP = 656, 200


def main(slide_path, network_path, mpp, out, device="cpu"):
    network, slide = torch.jit.load(network_path, device), openslide.OpenSlide(slide_path)
    downsample = float(mpp) / float(slide.properties["openslide.mpp-x"])
    level = slide.get_best_level_for_downsample(downsample * 1.01)
    shrink = round(downsample / slide.level_downsamples[level])
    splitter = WSISlidingWindowSplitter(
        WINDOW * shrink, OVERLAP * shrink, pad_mode="constant", reader="openslide", level=level
    )
    # A plain average would give a window's edges, which lack context, as much say as its centre.
    weights = compute_importance_map((WINDOW, WINDOW), "gaussian", device=device)
    inferer = PatchInferer(
        splitter,
        batch_size=1 if device == "cpu" else 8,
        preprocessing=lambda patch: torch.nn.functional.avg_pool2d(patch.to(device) / 255, shrink),
        postprocessing=lambda logits: logits * weights,
    )
    on_gpu = torch.autocast("cuda", enabled=device != "cpu")
    with torch.inference_mode(), torch.jit.optimized_execution(False), on_gpu:
        labels = inferer(slide_path, network)[0].max(0).indices.byte().cpu().numpy()
    scale = np.divide(slide.dimensions, slide.level_dimensions[level]) * shrink
    found = [
        {"type": "Feature", "geometry": shape, "properties": {}}
        for shape, _ in features.shapes(labels, labels > 0, transform=Affine.scale(*scale))
    ]
    Path(out).write_text(json.dumps({"type": "FeatureCollection", "features": found}))


main(*sys.argv[1:])
