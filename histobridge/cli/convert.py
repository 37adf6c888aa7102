"""The command convert."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from histobridge.cli import options


def convert_command(
    source: Annotated[
        Path, Argument(metavar="IN", help="An annotation file, a folder or a QuPath project.")
    ],
    target: Annotated[
        Path, Argument(metavar="OUT", help="An .xml, .geojson or .qpproj file, or a folder.")
    ],
    to: Annotated[
        str | None, Option(metavar="xml|geojson|qupath", help="What to fill a folder with.")
    ] = None,
    slide: Annotated[
        Path | None,
        Option(metavar="FILE", help="The slide, unless it has the same name and lies beside IN."),
    ] = None,
    slides: options.SlideFolder = None,
    renames: options.Renames = None,
    class_from: options.ClassFrom = "auto",
    offset: options.Offset = "0,0",
    path_map: options.PathMap = None,
    force: options.Force = False,
) -> None:
    """Convert annotations between ImageScope and QuPath. ASAP, HALO and NDPA are read too.

    \b
    Examples:
      histobridge convert slide.xml slide.geojson
      histobridge convert slides/ qupath/project.qpproj
      histobridge convert qupath/project.qpproj xml/ --slides slides/
    """
    from histobridge.formats.convert import convert
    from histobridge.support.text import counted

    result = convert(
        source,
        target,
        to=to,
        slide=slide,
        slides=slides,
        renames=options.pairs(renames, "--class"),
        class_from=class_from,
        offset=options.offset(offset),
        path_map=options.pairs(path_map, "--path-map"),
        force=force,
    )
    if classes := ", ".join(f"{name or 'none'} ({n:,})" for name, n in result.classes.items()):
        print(f"Classes: {classes}. --class FROM=TO renames one.", file=sys.stderr)
    for path, count in result.written.items():
        verb = "Kept" if path in result.unchanged else "Wrote"
        print(f"{verb} {path} ({counted(count, 'object')})")
    if result.failures:
        print(f"Could not convert {counted(len(result.failures), 'input')}.")
        raise Exit(1)
