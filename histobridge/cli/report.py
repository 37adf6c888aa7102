from typer import Context

import histobridge
from histobridge.cli import options


def command(
    context: Context,
    folder: options.ResultsFolder,
    sclerotic: options.Sclerotic = None,
    non_sclerotic: options.NonSclerotic = None,
    independent_sections: options.IndependentSections = False,
    min_glomeruli: options.MinGlomeruli = None,
    slides: options.SlideFolder = None,
) -> None:
    """Write the HTML report on a folder of results.

    \b
    Example:
      histobridge report results --sclerotic Scarred --non-sclerotic Normal
    """
    index = histobridge.write_report(folder, scoring=options.scoring(context.params), slides=slides)
    print(f"Wrote {index}")
