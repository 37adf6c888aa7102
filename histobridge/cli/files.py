"""The commands info and groovy."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import histobridge
from histobridge.cli import options
from histobridge.cli.printing import print_description, print_json
from histobridge.errors import with_flags


def info_command(
    file: Annotated[
        Path,
        Argument(help="A file, or a folder: slides, a project, study, model or results."),
    ],
    slide: Annotated[
        Path | None, Option(metavar="FILE", help="The slide of an annotation file.")
    ] = None,
    series: options.Series = None,
    as_json: options.Json = False,
) -> None:
    """Say what a file is and what it holds.

    \b
    Example:
      histobridge info slide.xml
    """
    description = histobridge.describe(file, slide=slide, series=series)
    for part in (description, *description.get("images", ()), *description.get("slides", ())):
        for key in part.keys() & {"notes", "problem", "error", "warnings"}:
            if said := part[key]:
                part[key] = with_flags(said) if isinstance(said, str) else [*map(with_flags, said)]
    if as_json:
        print_json(description)
    else:
        from histobridge.cli.plain import in_plain_words

        print_description(in_plain_words(description))


def groovy_command(
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the scripts.")] = Path(),
    force: options.Force = False,
) -> None:
    """Write the scripts that import results into QuPath and export its annotations.

    \b
    Example:
      histobridge groovy --out my-project/scripts
    """
    from histobridge.formats.qupath.scripts import copy_groovy_scripts

    for path in copy_groovy_scripts(out, force=force):
        print(f"Wrote {path}")
