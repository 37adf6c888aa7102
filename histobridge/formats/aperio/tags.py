"""What ImageScope has no field for, kept in the attributes that it lets users add.

A layer or region attribute's value is 'histobridge:' and then words.
"""

from histobridge.formats.marks import MARK_KEY
from histobridge.formats.xml import Element

PREFIX = f"{MARK_KEY}:"
UNCLASSIFIED_TAG = "unclassified"
LINE_TAG = "line"
PART_TAG = "part-of-"
"""Followed by a code that the regions of one object share."""


def tag_value(words: list[str]) -> str:
    return " ".join([PREFIX, *words])


def read_attributes(attributes: Element | None) -> tuple[list[str], list[tuple[str, str]]]:
    """Our words in an `Attributes` element, and the name and value of everything else."""
    words, others = [], []
    for attribute in () if attributes is None else attributes:
        value = attribute.get("Value", "").strip()
        if value.startswith(PREFIX):
            words += value.split()[1:]
        else:
            others.append((attribute.get("Name", "").strip(), value))
    return words, others
