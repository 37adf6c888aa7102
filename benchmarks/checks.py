"""Whether results agree, and the limit of speed. It runs as a process of its own.

usage: python -m benchmarks.checks FUNCTION ARGUMENTS...
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import shapely
import tifffile

import histobridge
from histobridge.geometry import shared_areas
from histobridge.slides.tissue import find_tissue

MOST_POLYGONS = 20_000


def polygons(ours, theirs, smallest=0):
    """Dice, and how many of their objects of that area or more we cover by less than half."""
    a, b = (histobridge.read_annotations(path).geometries for path in (ours, theirs))
    if len(b) > MOST_POLYGONS:  # the top of the slide stands for the rest
        limit = np.sort(shapely.bounds(b)[:, 1])[MOST_POLYGONS]
        a, b = (each[shapely.bounds(each)[:, 1] < limit] for each in (a, b))
    _, rows, shared = shared_areas(a, b)
    area = shapely.area(b)
    is_object = area > float(smallest)
    lost = is_object & (np.bincount(rows, shared, len(b)) < area / 2)
    dice = 2 * shared.sum() / (shapely.area(a).sum() + area.sum())
    return {"dice": dice, "lost": int(lost.sum()), "objects": int(is_object.sum())}


def masks(ours, theirs):
    a, b = (tifffile.imread(path) == 1 for path in (ours, theirs))
    return {"dice": 2 * np.count_nonzero(a & b) / (np.count_nonzero(a) + np.count_nonzero(b))}


def limit(slide, model):
    """Seconds that each graph alone needs for as many pixels as the slide has tissue."""
    model, tile = histobridge.load_model(model), np.full((1024, 1024, 3), 128, np.uint8)
    with histobridge.open_slide(slide) as opened:
        pixels = shapely.area(find_tissue(opened)).sum() * (opened.info.mpp / model.mpp) ** 2
    seconds = {}
    for name in ("float32", "int8")[: 1 + model.card.int8]:
        (runtime,) = model.open_runtimes("cpu", int8=name == "int8").values()
        with ThreadPoolExecutor(runtime.workers) as pool:
            for count in (runtime.workers, 6 * runtime.workers):  # the first round warms up
                started = time.perf_counter()
                list(pool.map(runtime.logits, [tile] * count))
        seconds[name] = (time.perf_counter() - started) / count * pixels / 1024**2
    return seconds


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
