from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import histobridge
from histobridge.cli import options
from histobridge.cli.printing import print_table


def command(
    annotations: Annotated[Path, Argument(help="An annotation file of any format.")],
    slide: Annotated[Path, Option(metavar="FILE", help="The slide that it was drawn on.")],
    out: Annotated[Path, Option(metavar="MASK.ome.tif", help="The mask to write.")],
    mpp: options.MaskMpp = None,
    slide_mpp: options.SlideMpp = None,
    renames: options.Renames = None,
    class_from: options.ClassFrom = "auto",
    roi: options.Roi = None,
    ignore: options.Ignore = None,
    rank: options.Rank = None,
    plane: options.Plane = None,
    force: options.Force = False,
) -> None:
    """Turn annotations into a mask. A pixel is inside when its centre is.

    \b
    Example:
      histobridge rasterize slide.xml --slide slide.svs --mpp 2 --out slide.mask.ome.tif
    """
    legend = histobridge.rasterize(
        annotations,
        slide,
        out,
        mpp=mpp,
        slide_mpp=slide_mpp,
        renames=options.pairs(renames, "--class"),
        class_from=class_from,
        roi=roi,
        ignore=ignore or (),
        rank=rank or (),
        plane=plane,
        force=force,
    )
    values = {0: "(background)", **legend.classes, 255: "(ignored)"}
    print_table([{"value": value, "class": name} for value, name in values.items()])
    print(f"Wrote {out}")
