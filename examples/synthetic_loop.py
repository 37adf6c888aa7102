"""The whole loop through the Python API, on synthetic biopsies.

usage: python examples/synthetic_loop.py FOLDER [MINUTES]
"""

import sys
from pathlib import Path

import histobridge
from histobridge.demo.biopsies import make_biopsy

folder, minutes = Path(sys.argv[1]), float(sys.argv[2]) if len(sys.argv) > 2 else 1.5
for seed, name in enumerate(["train/a", "train/b", "train/c", "test/d"]):
    make_biopsy(folder / f"{name}.tif", seed=seed, sections=2)

histobridge.import_xml(folder / "train", folder / "study")
model = histobridge.train(
    folder / "study", folder / "model", minutes=minutes, encoder_weights="none"
)
result = histobridge.segment(folder / "test", model, folder / "results", exports=["qupath"])
for name, scores in histobridge.evaluate(
    folder / "results", folder / "test"
).pooled.classes.items():
    print(f"{name}: Dice {scores.dice:.3f}, F1 {scores.f1:.3f}")
print(f"Report: {result.report}")
