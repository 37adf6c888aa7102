from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import histobridge
from histobridge.cli import options
from histobridge.cli.printing import print_description, print_json


def command(
    file: Annotated[
        Path, Argument(help="A slide, mask, annotation file, project, study, model or results.")
    ],
    slide: Annotated[
        Path | None, Option(metavar="FILE", help="The slide of an annotation file.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Say what a file is and what it holds.

    \b
    Example:
      histobridge info slide.xml
    """
    description = histobridge.describe(file, slide=slide)
    (print_json if as_json else print_description)(description)
