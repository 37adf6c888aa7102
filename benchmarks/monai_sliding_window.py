"""The peer: MONAI's sliding window over a slide with our weights, then polygons.

usage: monai_sliding_window.py SLIDE MODEL OUT.geojson constant|gaussian

The labels are saved beside the polygons, as OUT.npy.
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

import histobridge

WINDOW, OVERLAP = 656, 200


def main(slide_path, model_path, out, blend):
    model = histobridge.load_model(model_path)
    slide = openslide.OpenSlide(slide_path)
    downsample = model.mpp / float(slide.properties["openslide.mpp-x"])
    level = slide.get_best_level_for_downsample(downsample * 1.01)
    shrink = round(downsample / slide.level_downsamples[level])
    splitter = WSISlidingWindowSplitter(
        WINDOW * shrink, OVERLAP * shrink, pad_mode="constant", reader="openslide", level=level
    )
    weights = compute_importance_map((WINDOW, WINDOW), blend)
    inferer = PatchInferer(
        splitter,
        preprocessing=lambda patch: torch.nn.functional.avg_pool2d(patch / 255, shrink),
        postprocessing=lambda logits: logits * weights,
    )
    with torch.inference_mode():
        labels = inferer(slide_path, model.network)[0].argmax(0).numpy().astype(np.uint8)
    np.save(Path(out).with_suffix(".npy"), labels)
    scale = np.divide(slide.dimensions, slide.level_dimensions[level]) * shrink
    found = [
        {
            "type": "Feature",
            "geometry": shape,
            "properties": {"classification": {"name": model.classes[int(value) - 1]}},
        }
        for shape, value in features.shapes(labels, labels > 0, transform=Affine.scale(*scale))
    ]
    Path(out).write_text(json.dumps({"type": "FeatureCollection", "features": found}))


if __name__ == "__main__":
    main(*sys.argv[1:])
