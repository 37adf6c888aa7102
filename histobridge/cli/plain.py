"""What `info` tells a person. `--json` has the whole description."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

import msgspec

from histobridge.cli.printing import score_rows
from histobridge.description import Description
from histobridge.models.remarks import remarks_on
from histobridge.support.text import counted

_NAMES_SHOWN = 3


def in_plain_words(description: Description) -> Description:
    wordings = {"slide": _slide, "folder of slides": _folder, "model": _model, "results": _results}
    if (kind := description["kind"]) not in wordings:
        return description
    said = wordings[kind](description)
    return {"kind": kind} | {key: value for key, value in said.items() if value is not None}


def _slide(slide: Description) -> Description:
    across, down = slide["mpp_x"], slide["mpp_y"]
    size = f"{across:g}" if across else "unknown"
    if across != down:
        size = f"{slide['mpp']:g} ({across:g} µm across and {down:g} µm down)"
    said = {key: value for key, value in slide.items() if key not in ("mpp_x", "mpp_y")}
    only_image = dict.fromkeys(["series", "images"] if len(slide["images"]) < 2 else [])
    return said | {"mpp": size} | only_image


def _folder(folder: Description) -> Description:
    by_suffix = defaultdict(list)
    for name in folder["passed_over"]:
        by_suffix[PurePath(name).suffix.lower()].append(name)
    kinds = [
        ", ".join(names) if len(names) <= _NAMES_SHOWN else counted(len(names), f"{suffix} file")
        for suffix, names in by_suffix.items()
    ]
    slides = [each | {"mpp": each["mpp"] and round(each["mpp"], 4)} for each in folder["slides"]]
    unread = sum(bool(each["problem"]) for each in slides)
    return {
        "holds": counted(len(slides), "slide") + (f", {unread} with a problem" if unread else ""),
        "passed over": kinds,
        "slides": _without_empty_columns(slides),
    }


def _model(card: Description) -> Description:
    training, validation = card["training"], card["validation"]
    corrections = {
        "brightens shaded areas": card["corrections"]["darkened_areas"],
        "normalises colour": card["corrections"]["color_target"],
        "segments the glass too": card["keep_glass"],
    }
    said = {
        "finds": card["classes"],
        "works at": f"{card['mpp']:g} µm per pixel",
        "also": [words for words, is_on in corrections.items() if is_on],
        "clean-up": _cleanup(card["cleanup"]),
        "network": _network(card),
    }
    if not training:
        return said | {"trained": "elsewhere, so there is no record of its slides or scores"}
    slides = counted(len(card["training_slides"]), "slide")
    return said | {
        "trained on": slides + (", counting those of its base model" if "from" in training else ""),
        "started from": _origin(training),
        "training": _training(card),
        "validated on": _validation(card),
        "remarks": " ".join(remarks_on(validation)) or None,
        "scores in validation (Dice counts pixels, and the others objects)": _scores(card)
        if validation.get("classes")
        else None,
    }


def _network(card: Description) -> str:
    names = dict.fromkeys(each["architecture"]["name"] for each in card["networks"].values())
    if multires := card["multires"]:
        sizes = ", ".join(f"{factor * card['mpp']:g}" for factor in multires["factors"])
        return f"two stages, with a {next(iter(names))} at each of {sizes} µm per pixel"
    return ", ".join(names).replace("onnx", "an ONNX graph") + (
        ", run in int8 on a CPU" if card["int8"] else ""
    )


def _origin(training: Mapping[str, Any]) -> str:
    if base := training.get("from"):
        return f"the model {str(base)[:12]}"
    weights = training.get("encoder_weights", "none")
    return "random weights" if weights == "none" else f"encoder weights from {weights}"


def _training(card: Description) -> str:
    training = card["training"]
    steps = sum(each.get("steps", 0) for each in training.get("networks", {}).values())
    seconds = training.get("seconds", 0)
    time = f"{seconds} s" if seconds < 120 else f"{seconds / 60:,.0f} min"
    device = "a CPU" if training.get("device") == "cpu" else "a GPU"
    said = f"recipe {card['recipe'].get('name')}, {counted(steps, 'step')} in {time} on {device}"
    return said + (", and interrupted before its end" if training.get("interrupted") else "")


def _validation(card: Description) -> str | None:
    if split := card["validation"].get("split"):
        return f"{counted(len(card['validation_slides']), 'slide')}: {split}"
    return None


def _scores(card: Description) -> list[Description]:
    earlier = card["validation"].get("earlier", {})
    return _without_empty_columns(
        [
            row | {"F1 of the base model": earlier.get(row["class"], {}).get("f1")}
            for row in score_rows(card["validation"]["classes"])
        ]
    )


def _results(results: Description) -> Description:
    settings = dict(results["settings"])
    cleanup = _cleanup(settings.pop("cleanup"))
    flags = [
        f"--{name.replace('_', '-')}" + ("" if value is True else f" {value}")
        for name, value in settings.items()
        if value is not None and value is not False
    ]
    # The first warnings are the flags again, in whole sentences.
    slides = [e | {"warnings": e["warnings"][len(e["flags"]) :]} for e in results["slides"]]
    return {
        "model": f"{results['model']}, at {results['mpp']:g} µm per pixel",
        "finds": results["classes"],
        "clean-up": cleanup,
        "settings": " ".join(flags) or None,
        "slides": _without_empty_columns(slides),
    }


def _cleanup(groups: Sequence[Mapping[str, Any]]) -> str:
    from histobridge.objects.settings import Cleanup

    classes: dict[str, list[str]] = defaultdict(list)
    for group in groups:
        classes[str(msgspec.convert(group["steps"], Cleanup))] += group["classes"]
    lines = [f"{', '.join(names)}: {steps}" for steps, names in classes.items()]
    return "; ".join(lines) or "none"


def _without_empty_columns(rows: Sequence[Description]) -> list[Description]:
    filled = {key for row in rows for key, value in row.items() if value not in (None, [], {})}
    return [{key: value for key, value in row.items() if key in filled} for row in rows]
