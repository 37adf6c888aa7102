"""What a reader must know to believe the validation scores in a model's card."""

from collections.abc import Mapping
from typing import Any

from histobridge.support.text import counted

SLIDE_GROUPS = {"old_slides": "the base model's slides", "new_slides": "the new slides"}
"""After fine-tuning, the card has a table under each key, and the base model's as KEY_earlier."""
_FEW_OBJECTS = 10
_NOT_LEARNED = 0.2


def remarks_on(validation: Mapping[str, Any]) -> list[str]:
    said = []
    if undrawn := validation.get("undrawn"):
        said.append(
            f"The model kept finding objects that nobody drew ({undrawn:,} on the training "
            "slides), so it learned from the surest, and they are not scored as errors. Precision "
            "and F1 are unknown, and Dice is that of the drawn objects. To measure them, draw a "
            "region of interest around parts in which every object is outlined."
        )
    for name, scores in validation.get("classes", {}).items():
        count = scores.get("objects")
        if count == 0:
            said.append(f"'{name}' is not validated: none of it could be held out.")
        elif (scores.get("dice") or 0) < _NOT_LEARNED:
            said.append(
                f"The model hardly finds '{name}' on held-out data (Dice "
                f"{scores.get('dice') or 0:.2f} on {counted(count or 0, 'object')}). Do not rely "
                "on it: train for longer, or draw more."
            )
        elif count and count < _FEW_OBJECTS:
            said.append(
                f"The scores of '{name}' rest on {counted(count, 'object')}, and say little."
            )
    return said + _comparisons(validation)


def _comparisons(validation: Mapping[str, Any]) -> list[str]:
    pairs = {
        f" on {words}": (validation[key], validation[f"{key}_earlier"])
        for key, words in SLIDE_GROUPS.items()
        if key in validation
    }
    if not pairs and "earlier" in validation:
        pairs[""] = validation["classes"], validation["earlier"]
    return [
        f"{model} model is better at '{name}'{where}."
        for where, (own, base) in pairs.items()
        for model, ahead, behind in (("The new", own, base), ("The base", base, own))
        for name in own
        if _is_clearly_ahead(ahead.get(name, {}), behind.get(name, {}))
    ]


def _is_clearly_ahead(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Each Dice lies outside the other's interval."""
    bounds = one.get("dice_low"), other.get("dice_high")
    return None not in bounds and bounds[0] > other["dice"] and one["dice"] > bounds[1]
