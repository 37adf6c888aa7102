"""The command train."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import histobridge
from histobridge.cli import options
from histobridge.cli.printing import print_table, score_rows
from histobridge.models.remarks import SLIDE_GROUPS, remarks_on


def train_command(
    study: Annotated[Path, Argument(help="A folder made by one of the import commands.")],
    out: Annotated[Path | None, Option(metavar="MODEL", help="The model folder to write.")] = None,
    from_model: Annotated[
        Path | None,
        Option("--from", metavar="MODEL", help="Fine-tune this model, with its recipe."),
    ] = None,
    plan: Annotated[
        Path | None, Option(metavar="FILE.toml", help="Only write the plan, as a recipe to edit.")
    ] = None,
    recipe: Annotated[
        str | None,
        Option(
            metavar="NAME|FILE.toml",
            help="auto (the default), multires-joint, or deeplab, segnet, unet, dilatednet, "
            "multires or context, each also as NAME-light.",
        ),
    ] = None,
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
        Option(metavar="FILE|none", help="The encoder's safetensors, instead of the download."),
    ] = None,
    device: options.Device = "auto",
    force: options.Force = False,
) -> None:
    """Train a model on a study. Ctrl-C keeps the best so far, and the same command goes on.

    \b
    Examples:
      histobridge train study --minutes 5 --out model
      histobridge train study --from model --minutes 5 --out model-2
      histobridge train study --plan plan.toml
    """
    settings = {key: _value(text) for key, text in options.pairs(changes, "--set").items()}
    shared: dict[str, Any] = {"recipe": recipe, "settings": settings, "mpp": mpp, "force": force}
    if plan:
        print(*histobridge.plan(study, plan, from_model=from_model, **shared), sep="\n")
        print(f"Wrote {plan}. Edit it, then train with --recipe {plan}")
        return
    if out is None:
        raise histobridge.UsageError("Give --out MODEL, or --plan FILE.toml.")
    shared |= {"minutes": minutes, "steps": steps, "seed": seed, "device": device}
    shared["encoder_weights"] = encoder_weights
    if folds is not None:
        if from_model:
            raise histobridge.UsageError("Leave out --from: that model may have seen any fold.")
        result = histobridge.cross_validate(study, out, folds, **shared)
        print(f"Mean and standard deviation over {folds} folds ({result.split}):")
        print_table([_row_of(name, scores) for name, scores in result.classes.items()])
        print(f"Wrote {out}, with a model for each fold. Leave out --folds to train on all")
        return
    model = histobridge.train(study, out, from_model=from_model, **shared)
    from histobridge.training.distributed import rank

    if rank():  # under torchrun, only the first process prints
        return
    validation = model.card.validation
    print(f"Validation ({validation['split']}):")
    print_table(score_rows(validation["classes"]))
    if "old_slides" in validation:
        for key, slides in SLIDE_GROUPS.items():
            for suffix, whose in (
                ("", "The new model"),
                ("_earlier", f"The base model, {from_model},"),
            ):
                print(f"{whose} on {slides}:")
                print_table(score_rows(validation[key + suffix]))
    elif "earlier" in validation:
        print(f"The base model, {from_model}, on the same data:")
        print_table(score_rows(validation["earlier"]))
    for remark in remarks_on(validation):
        print(remark)
    print(f"Wrote {out}, with its plan (recipe.toml). Overlays are in {study / 'validation'}")


def _row_of(name: str, scores: dict[str, Any]) -> dict[str, object]:
    row: dict[str, object] = {"class": name}
    for key, spread in scores.items():
        row |= {key: spread.mean, f"{key}_sd": spread.sd}
    return row


def _value(text: str) -> object:
    """A value as a recipe file would hold it, where words need no quotes."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
