from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import histobridge
from histobridge.cli import options
from histobridge.cli.printing import print_table


def command(
    context: Context,
    mask: Annotated[Path, Argument(help="One of our masks, or a PNG or TIFF of labels.")],
    out: Annotated[Path, Option(metavar="FILE", help="A .geojson or .xml file.")],
    slide: Annotated[
        Path | None, Option(metavar="FILE", help="Gives the scale of a mask from elsewhere.")
    ] = None,
    slide_mpp: options.SlideMpp = None,
    renames: options.Renames = None,
    instances: options.Instances = False,
    preset: options.Preset = None,
    closing: options.Closing = None,
    fill_holes: options.FillHoles = None,
    opening: options.Opening = None,
    min_area: options.MinArea = None,
    split_two: options.SplitTwo = None,
    split_three: options.SplitThree = None,
    cleanup_class: options.CleanupClass = None,
    cleanup_per_class: options.CleanupPerClass = False,
    force: options.Force = False,
) -> None:
    """Turn a mask into polygons. They are exact, unless clean-up flags are given.

    \b
    Examples:
      histobridge vectorize slide.mask.ome.tif --out slide.geojson
      histobridge vectorize slide.mask.ome.tif --cleanup glomeruli --out slide.xml
    """
    objects = histobridge.vectorize(
        mask,
        out,
        slide=slide,
        slide_mpp=slide_mpp,
        renames=options.pairs(renames, "--class"),
        instances=instances,
        cleanup=options.cleanup_request(context.params),
        force=force,
        keep=False,
    )
    print_table(
        [{"class": n, "count": int((objects.classes == n).sum())} for n in objects.class_names]
    )
    print(f"Wrote {out}")
