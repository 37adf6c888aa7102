"""A plain MONAI training loop, on a study's slides held in memory, with histobridge's network.

usage: train_with_monai.py MODEL STUDY STEPS DEVICE
"""

import sys
from itertools import chain, islice, repeat

import torch
from monai import transforms
from monai.data import CacheDataset, DataLoader
from monai.losses import DiceCELoss

import histobridge
from histobridge.models.networks import build_network

KEYS = ["image", "label"]


def arrays(study, mpp):
    for entry in study.slides:
        with study.open_slide(entry) as slide:
            grid = slide.grid(mpp)
            image = slide.view(grid).read(grid.window).transpose(2, 0, 1) / 255
        label = study.labels(entry).raster(grid, study.values).read(grid.window)
        yield {"image": image.astype("float32"), "label": (label * (label < 255))[None]}


def main(model, study, steps, device):
    card = histobridge.load_model(model).card
    network = build_network(card.networks["model"]).to(device)
    side, batch = card.recipe["patch"], card.recipe["batch"]
    indices = {"fg_indices_key": "label_fg_indices", "bg_indices_key": "label_bg_indices"}
    pipeline = [
        transforms.EnsureTyped(KEYS, track_meta=False),
        transforms.FgBgToIndicesd("label"),
        transforms.RandCropByPosNegLabeld(KEYS, "label", (side, side), 1, 1, batch, **indices),
        transforms.SelectItemsd(KEYS),
        transforms.RandFlipd(KEYS, 0.5, 0),
        transforms.RandAffined(KEYS, None, 1, 3.14, scale_range=0.2, mode=("bilinear", "nearest")),
        transforms.RandScaleIntensityd("image", 0.2, 0.5),
    ]
    slides = CacheDataset(list(arrays(histobridge.open_study(study), card.mpp)), pipeline)
    rows = list(islice(chain.from_iterable(repeat(range(len(slides)))), int(steps)))
    loader = DataLoader(slides, 8, sampler=rows, pin_memory=True, multiprocessing_context="fork")
    optimiser = torch.optim.AdamW(network.parameters(), 1e-3, fused=True)
    loss_of = DiceCELoss(to_onehot_y=True, softmax=True)
    for patches in loader:
        image, label = (patches[key].to(device, non_blocking=True) for key in KEYS)
        with torch.autocast(device, torch.bfloat16, device == "cuda"):
            loss = loss_of(network(image), label)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    print(loss.item())


if __name__ == "__main__":
    main(*sys.argv[1:])
