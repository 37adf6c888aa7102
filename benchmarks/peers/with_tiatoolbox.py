"""The three jobs in TIAToolbox. It runs in an environment of its own.

usage: with_tiatoolbox.py segment SLIDE NETWORK.pt MPP OUT.geojson
       with_tiatoolbox.py rasterize IN.geojson WIDTH HEIGHT OUT.tif
       with_tiatoolbox.py vectorize MASK.tif OUT.geojson
"""

import sys
from pathlib import Path

import numpy as np
import tifffile

WINDOW, MARGIN, TILE = 656, 100, 1024


def segment(slide, network, mpp, out):
    import torch
    from tiatoolbox.models.engine.io_config import IOSegmentorConfig
    from tiatoolbox.models.engine.semantic_segmentor import SemanticSegmentor
    from tiatoolbox.models.models_abc import ModelABC

    class Model(ModelABC):
        def __init__(self):
            super().__init__()
            self.network, self.class_dict = torch.jit.load(network), {0: "None", 1: "Object"}

        def forward(self, images):
            return self.network(images / 255)[..., MARGIN:-MARGIN, MARGIN:-MARGIN]

        @staticmethod
        def infer_batch(model, batch_data, *, device):
            with torch.inference_mode(), torch.jit.optimized_execution(False):
                logits = model(batch_data.permute(0, 3, 1, 2).float())
                return logits.softmax(1).permute(0, 2, 3, 1).numpy()

        @staticmethod
        def postproc(image):
            return image.argmax(axis=-1)

    resolution, kept = {"units": "mpp", "resolution": float(mpp)}, (WINDOW - 2 * MARGIN,) * 2
    ioconfig = IOSegmentorConfig(
        input_resolutions=[resolution],
        output_resolutions=[resolution],
        save_resolution=resolution,
        patch_input_shape=(WINDOW, WINDOW),
        patch_output_shape=kept,
        stride_shape=kept,
        ignore_index=0,
    )
    written = SemanticSegmentor(Model(), batch_size=1, verbose=False).run(
        [Path(slide)],
        ioconfig=ioconfig,
        patch_mode=False,
        save_dir=Path(out).with_suffix(""),
        output_type="qupath",
        wsireader_kwargs={"mpp": (1, 1), "power": 10},  # it reads no size from these TIFFs
    )
    Path(next(iter(written.values()))).rename(out)


def rasterize(source, width, height, out):
    from tiatoolbox.annotation.storage import SQLiteStore
    from tiatoolbox.utils.visualization import AnnotationRenderer

    store, shape = SQLiteStore.from_geojson(Path(source)), (int(height), int(width))
    renderer = AnnotationRenderer(edge_thickness=0)
    tiles = (
        np.uint8(renderer.render_annotations(store, (x, y, x + TILE, y + TILE), 1)[..., 3] > 0)
        for y in range(0, shape[0], TILE)
        for x in range(0, shape[1], TILE)
    )
    tifffile.imwrite(out, tiles, shape=shape, dtype="uint8", tile=(TILE, TILE), compression="zlib")


def vectorize(mask, out):
    from tiatoolbox.utils.misc import dict_to_store_semantic_segmentor

    found, names = {"predictions": tifffile.imread(mask)}, {0: "None", 1: "Object"}
    written = dict_to_store_semantic_segmentor(
        found, (1, 1), "qupath", names, Path(out), ignore_index=0, verbose=False
    )
    Path(written).rename(out)


globals()[sys.argv[1]](*sys.argv[2:])
