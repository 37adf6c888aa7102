"""The commands rasterize and vectorize."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import histobridge
from histobridge.cli import options
from histobridge.cli.printing import print_table

Points = Annotated[
    float | None, Option(metavar="RADIUS", help="Make each dot an object of this radius in µm.")
]


def rasterize_command(
    annotations: Annotated[Path, Argument(help="An annotation file of any format.")],
    slide: Annotated[Path, Option(metavar="FILE", help="The slide that it was drawn on.")],
    out: Annotated[Path, Option(metavar="MASK.ome.tif", help="The mask to write.")],
    series: options.Series = None,
    mpp: options.MaskMpp = None,
    slide_mpp: options.SlideMpp = None,
    renames: options.Renames = None,
    class_from: options.ClassFrom = "auto",
    roi: options.Roi = None,
    ignore: options.Ignore = None,
    background: options.Background = None,
    rank: options.Rank = None,
    points: Points = None,
    plane: options.Plane = None,
    flip_y: options.FlipY = False,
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
        series=series,
        mpp=mpp,
        slide_mpp=slide_mpp,
        renames=options.pairs(renames, "--class"),
        class_from=class_from,
        roi=roi,
        ignore=ignore or (),
        background=background or (),
        rank=rank or (),
        points=points,
        plane=plane,
        flip_y=flip_y,
        force=force,
    )
    values = {0: "(background)", **legend.classes, 255: "(ignored)"}
    print_table([{"value": value, "class": name} for value, name in values.items()])
    print(f"Wrote {out}")


@options.with_groups(cleanup=options.cleanup)
def vectorize_command(
    *,
    mask: Annotated[Path, Argument(help="One of our masks, or an image of values or colours.")],
    out: Annotated[Path, Option(metavar="FILE", help="A .geojson or .xml file.")],
    slide: Annotated[
        Path | None, Option(metavar="FILE", help="Gives the scale of a mask from elsewhere.")
    ] = None,
    series: options.Series = None,
    slide_mpp: options.SlideMpp = None,
    renames: options.Renames = None,
    background: options.Background = None,
    instances: options.Instances = False,
    cleanup: "histobridge.CleanupRequest",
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
        series=series,
        slide_mpp=slide_mpp,
        renames=options.pairs(renames, "--class"),
        background=background or (),
        instances=instances,
        cleanup=cleanup,
        force=force,
        keep=False,
    )
    print_table(
        [{"class": n, "count": int((objects.classes == n).sum())} for n in objects.class_names]
    )
    print(f"Wrote {out}")
