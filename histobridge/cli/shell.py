"""What other systems' shells do to arguments, and those of Windows leave to the program.

Only paths are touched, so a pattern or a class keeps its * and its ~.
"""

import glob
import os
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from histobridge.errors import UsageError

_NAMES_A_PATH = re.compile("FILE|DIR|SLIDE|HERE")


def expanded(arguments: list[str], parameters: list[Any]) -> Iterator[str]:
    """With ~ and wildcards filled in. `parameters` are those of the command."""
    takes_path = {
        flag: "Path" in each.bare_type() or bool(_NAMES_A_PATH.search(each.metavar or ""))
        for each in parameters
        if each.param_type_name == "option" and not each.is_flag
        for flag in each.opts
    }
    words = iter(arguments)
    for word in words:
        flag, is_joined, value = word.partition("=")
        if flag in takes_path:
            yield flag
            for each in [value] if is_joined else islice(words, 1):
                paths = _paths(each) if takes_path[flag] else []
                yield paths[0] if len(paths) == 1 else each
        else:
            yield from [word] if word.startswith("-") else _paths(word)


def _paths(text: str) -> list[str]:
    if '"' in text:
        meant = text.partition('"')[0]
        fix = f'Leave out the last backslash: "{meant}"'
        raise UsageError(f'Windows reads \\" as a quote that is part of the path. {fix}.')
    if re.match(r"~($|[/\\])", text):  # ~name is a file here, such as one that Excel leaves
        text = os.path.expanduser(text)  # noqa: PTH111
    if not re.search(r"[*?]", text.removeprefix("\\\\?\\")):
        return [text]
    # Brackets are part of many names, and no wildcard in Windows.
    return sorted(glob.glob(text.replace("[", "[[]"), recursive=True)) or [text]  # noqa: PTH207
