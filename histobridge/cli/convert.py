"""The command convert."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from histobridge.cli import options


def convert_command(
    sources: Annotated[
        list[Path],
        Argument(metavar="IN...", help="Annotation files, slides, folders or QuPath projects."),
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
    series: options.Series = None,
    renames: options.Renames = None,
    classes: Annotated[
        Path | None, Option(metavar="FILE.csv", help="The class of each slide's layers.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only write the table of layers, to fill in for --classes.")
    ] = False,
    class_from: options.ClassFrom = "auto",
    offset: options.Offset = "0,0",
    flip_y: options.FlipY = False,
    path_map: options.PathMap = None,
    force: options.Force = False,
) -> None:
    """Convert annotations between ImageScope and QuPath. ASAP, HALO and NDPA are read too.

    Folders below those given are searched too, and an existing project is added to.

    \b
    Examples:
      histobridge convert slide.xml slide.geojson
      histobridge convert slides/ qupath/project.qpproj
      histobridge convert 2025/ 2026/ qupath/project.qpproj
      histobridge convert qupath/project.qpproj xml/ --slides slides/
    """
    from histobridge.formats.convert import convert
    from histobridge.support.text import counted

    result = convert(
        sources,
        target,
        to=to,
        slide=slide,
        slides=slides,
        renames=options.pairs(renames, "--class"),
        series=series,
        classes=classes,
        class_from=class_from,
        flip_y=flip_y,
        dry_run=dry_run,
        offset=options.offset(offset),
        path_map=options.pairs(path_map, "--path-map"),
        force=force,
    )
    if dry_run:
        print(f"Wrote {result.table}. Fill in its class column, then pass it as --classes.")
        return
    if found := ", ".join(f"{name or 'none'} ({n:,})" for name, n in result.classes.items()):
        print(f"Classes: {found}. --class FROM=TO renames one.", file=sys.stderr)
    for path, count in result.written.items():
        verb = "Kept" if path in result.unchanged else "Wrote"
        print(f"{verb} {path} ({counted(count, 'object')})")
    entries = {row.entry for row in result.rows if row.entry is not None}
    if kept := len(entries - set(result.new_entries)):
        print(f"Added {counted(len(result.new_entries), 'slide')}; {kept:,} already there.")
    if result.table:
        print(f"{result.table} lists what came across.", file=sys.stderr)
    if result.failures:
        print(f"Could not convert {counted(len(result.failures), 'input')}.")
        raise Exit(1)
