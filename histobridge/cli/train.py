from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import histobridge
from histobridge.cli import options
from histobridge.cli.printing import print_table


def command(
    study: Annotated[Path, Argument(help="A folder made by one of the import commands.")],
    out: Annotated[Path, Option(metavar="MODEL", help="The model folder to write.")],
    recipe: Annotated[
        str,
        Option(
            metavar="NAME|FILE.toml",
            help="auto, deeplab, segnet, deeplab-light, segnet-light or a file.",
        ),
    ] = "auto",
    minutes: Annotated[
        float | None, Option(metavar="N", help="Wall-clock time for the whole command.")
    ] = None,
    steps: Annotated[int | None, Option(metavar="N", help="A number of batches instead.")] = None,
    mpp: Annotated[
        float | None,
        Option(metavar="UM", help="µm per pixel to work at. By default, the recipe's."),
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="For sampling and the first weights.")] = 0,
    encoder_weights: Annotated[
        str | None,
        Option(metavar="FILE|none", help="ResNet-18 safetensors, instead of the download."),
    ] = None,
    device: options.Device = "auto",
    force: options.Force = False,
) -> None:
    """Train a model on a study.

    \b
    Example:
      histobridge train study --minutes 5 --out model
    """
    model = histobridge.train(
        study,
        out,
        recipe=recipe,
        minutes=minutes,
        steps=steps,
        mpp=mpp,
        seed=seed,
        encoder_weights=encoder_weights,
        device=device,
        force=force,
    )
    validation = model.card.validation
    print(f"Validation ({validation['split']}):")
    print_table([{"class": name, **scores} for name, scores in validation["classes"].items()])
    print(f"Wrote {out}, with its learning curves. Overlays are in {study / 'validation'}")
