import tomllib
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
            help="auto, multires-joint, or deeplab, segnet, unet, dilatednet, multires or context, "
            "each also as NAME-light.",
        ),
    ] = "auto",
    changes: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Change a setting of the recipe. Repeatable."),
    ] = None,
    folds: Annotated[
        int | None, Option(metavar="K", help="Cross-validate by patient instead.")
    ] = None,
    minutes: Annotated[
        float | None, Option(metavar="N", help="Wall-clock time for the whole command.")
    ] = None,
    steps: Annotated[
        int | None, Option(metavar="N", help="A number of batches for each network instead.")
    ] = None,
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
    shared = {
        "recipe": recipe,
        "settings": {key: _value(text) for key, text in options.pairs(changes, "--set").items()},
        "minutes": minutes,
        "steps": steps,
        "mpp": mpp,
        "seed": seed,
        "encoder_weights": encoder_weights,
        "device": device,
    }
    if folds is not None:
        result = histobridge.cross_validate(study, out, folds, force=force, **shared)
        print(f"Mean and standard deviation over {folds} folds ({result.split}):")
        print_table(
            [
                {"class": name}
                | {
                    k: v
                    for key, each in scores.items()
                    for k, v in ((key, each.mean), (f"{key}_sd", each.sd))
                }
                for name, scores in result.classes.items()
            ]
        )
        print(f"Wrote {out}, with a model for each fold. Leave out --folds to train on all")
        return
    model = histobridge.train(study, out, force=force, **shared)
    validation = model.card.validation
    print(f"Validation ({validation['split']}):")
    print_table([{"class": name, **scores} for name, scores in validation["classes"].items()])
    print(f"Wrote {out}, with its learning curves. Overlays are in {study / 'validation'}")


def _value(text: str) -> object:
    """A value as a recipe file would hold it, where words need no quotes."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
